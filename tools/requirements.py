"""Print the requirements of one of the installed caffelite's extras, for `pip install -r`."""

import sys
from importlib.metadata import requires

from packaging.requirements import Requirement


def requirements(extra: str) -> set[str]:
    found = set()
    for requirement in map(Requirement, requires("caffelite") or ()):
        if requirement.marker and requirement.marker.evaluate({"extra": extra}):
            if requirement.name == "caffelite":
                found.update(*map(requirements, requirement.extras))
            else:
                found.add(f"{requirement.name}{requirement.specifier}")
    return found


if __name__ == "__main__":
    print(*sorted(requirements(sys.argv[1])), sep="\n")
