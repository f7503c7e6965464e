"""Compare the solver's three kinds of average precision with results recorded from the SSD fork.

Usage: check_average_precision.py FILE.json
"""

import json
import sys
from pathlib import Path

import numpy as np

from caffelite.solvers.detection import average_precision

TOLERANCE = 1e-6  # The fork adds up in float32, and the file has seven digits.


def faults_of(case: dict) -> list[str]:
    rows = np.array(case["scores"]), np.array(case["true_positive"])
    return [
        f"{version} is {found:.7f}, not {expected}"
        for version, expected in case["ap"].items()
        for found in [average_precision(*rows, case["truth_count"], version)]
        if not abs(found - expected) <= TOLERANCE
    ]


if __name__ == "__main__":
    cases = json.loads(Path(sys.argv[1]).read_text())["cases"]
    failed = {number: faults for number, case in enumerate(cases) if (faults := faults_of(case))}
    for number, faults in failed.items():
        print(f"FAIL case {number}: {'; '.join(faults)}")
    print(f"{len(cases) - len(failed)} passed, {len(failed)} failed")
    sys.exit(bool(failed or not cases))
