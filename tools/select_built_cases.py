"""Link the outside cases of CASES/layers into DESTINATION/layers, but those of unbuilt layers.

A case is left out only if caffelite says of a type or setting in it that it is known and not built
in. Any other fault stays in, for the case to fail on.

Usage: select_built_cases.py CASES DESTINATION
"""

import json
import sys
from pathlib import Path

import numpy as np

import caffelite
from caffelite.proto.applicability import UnbuiltError
from caffelite.proto.definitions import load_net


def is_built(case: Path) -> bool:
    with np.load(case) as archive:
        texts = json.loads(archive["case"].tobytes())["texts"]
    try:
        for name, text in texts.items():
            for layer in load_net(text).param.layer if name.endswith(".prototxt") else ():
                caffelite.create_layer(layer)
    except caffelite.CaffeliteError as error:
        return not isinstance(error, UnbuiltError)
    return True


if __name__ == "__main__":
    source, destination = (Path(folder, "layers").resolve() for folder in sys.argv[1:])
    destination.mkdir(parents=True)
    cases = sorted(source.glob("*.npz"))
    for case in (built := list(filter(is_built, cases))):
        (destination / case.name).symlink_to(case)
    print(f"{len(cases) - len(built)} of {len(cases)} cases need layers that are not built in")
