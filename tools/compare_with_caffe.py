"""Compare caffelite with real Caffe on seeded random layers and small nets, in both directions.

    python tools/compare_with_caffe.py PYTHON

PYTHON is an interpreter that can import BVLC Caffe 1.0. Every blob and parameter is compared,
data and diff. Layers that read or write files, Python layers, random draws, and what Caffe 1.0
lacks on a CPU (Clip, Swish, round_mode, stochastic pooling) are left out. The exit status is 1 if
the two differ, or if caffelite refuses something that Caffe runs.
"""

import argparse
import collections
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from caffe_comparison import player
from caffe_comparison.random_layers import BUILDERS
from caffe_comparison.random_nets import RandomNet
from caffe_comparison.trial import Trial

import caffelite

TOLERANCE = 1e-4  # Of an array's largest value. Float32 sums in another order stay within it.
AGREE, BOTH_REFUSE, ONLY_CAFFE_REFUSES = "agree", "refused by both", "refused by Caffe alone"


def make_trials(per_type, nets, seed):
    for number, (kind, build) in enumerate(sorted(BUILDERS.items())):
        for index in range(per_type):
            trial = Trial(f"{kind}-{index}", [seed, 0, number, index])
            build(trial, kind)
            yield trial
    for index in range(nets):
        trial = Trial(f"net-{index}", [seed, 1, index])
        RandomNet(trial).grow()
        yield trial


def run_caffe(python, folders):
    """Leave caffe.npz in each folder, or caffe.log where Caffe aborts; a new child then goes on."""
    subprocess.run([python, "-c", "import caffe"], check=True)
    environment = {**os.environ, "GLOG_minloglevel": "2"}
    while folders:
        child = subprocess.run(
            [python, player.__file__, *folders], env=environment, capture_output=True, check=False
        )
        folders = [folder for folder in folders if not (folder / "caffe.npz").exists()]
        if folders:
            (folders.pop(0) / "caffe.log").write_bytes(child.stderr)


def judge(trial, folder):
    """One of the three harmless outcomes, or a description of the first difference."""
    caffe_ran = (folder / "caffe.npz").exists()
    try:
        ours = player.play(caffelite, folder)
    except caffelite.CaffeliteError as error:
        return f"refused by caffelite alone: {error}" if caffe_ran else BOTH_REFUSE
    if not caffe_ran:
        return ONLY_CAFFE_REFUSES
    with np.load(folder / "caffe.npz") as theirs:
        if set(theirs) != set(ours):
            return f"names differ: {sorted(set(theirs) ^ set(ours))}"
        for name, values in ours.items():
            if name not in trial.uncompared and (problem := difference(name, values, theirs[name])):
                return f"{name}: {problem}"
    return AGREE


def difference(name, ours, theirs):
    if ours.shape != theirs.shape:
        return f"shape {ours.shape}, but {theirs.shape} in Caffe"
    error, largest = abs(ours - theirs).max(initial=0), abs(theirs).max(initial=0)
    # A parameter's diff sums many terms that may cancel, as for a bias under BatchNorm.
    scale = max(largest, 1 if name.startswith("param diff") else 0.01)
    if not error <= TOLERANCE * scale:  # This way round, a NaN is a difference.
        return f"off by {error:.3g} where Caffe's largest value is {largest:.3g}"
    return None


def compare(trials, python, root):
    """Print each difference and the counts; return the number of differences."""
    folders = [root / trial.name for trial in trials]
    for trial, folder in zip(trials, folders, strict=True):
        trial.save(folder)
    run_caffe(python, folders)
    counts = collections.Counter()
    for trial, folder in zip(trials, folders, strict=True):
        outcome = judge(trial, folder)
        if outcome not in (AGREE, BOTH_REFUSE):
            print(f"{trial.name}: {outcome}", flush=True)
        counts[outcome if outcome in (AGREE, BOTH_REFUSE, ONLY_CAFFE_REFUSES) else "differ"] += 1
    outcomes = (AGREE, BOTH_REFUSE, ONLY_CAFFE_REFUSES, "differ")
    print(f"{len(trials)} trials:", ", ".join(f"{counts[name]} {name}" for name in outcomes))
    return counts["differ"]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("python", metavar="PYTHON")
    parser.add_argument("--per-type", type=int, default=12, help="layers of each type (12)")
    parser.add_argument("--nets", type=int, default=100, help="random nets (100)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-k", default="", help="only the trials whose names contain this")
    parser.add_argument("--keep", type=Path, help="a new folder for the nets and Caffe's results")
    options = parser.parse_args()
    trials = make_trials(options.per_type, options.nets, options.seed)
    chosen = [trial for trial in trials if options.k in trial.name]
    with tempfile.TemporaryDirectory() as scratch:
        return 1 if compare(chosen, options.python, options.keep or Path(scratch)) else 0


if __name__ == "__main__":
    sys.exit(main())
