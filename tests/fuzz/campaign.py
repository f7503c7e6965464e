"""Runs seeded trials. CAFFELITE_FUZZ_ROUNDS=100 makes every fuzz test a hundred times as long."""

import os
import random
from collections import Counter

import pytest

from caffelite import CaffeliteError

ROUNDS = int(os.environ.get("CAFFELITE_FUZZ_ROUNDS", "1"))

# The round is in the test's name, so a crash of the process tells which one to run again.
every_round = pytest.mark.parametrize("round_", range(ROUNDS))

outcomes = Counter()


def run_trials(trial, count, *seed):
    """Call `trial(rng)` many times. It may return or raise one of our errors, and nothing else."""
    here = Counter()
    for number in range(count):
        name = "/".join(map(str, (*seed, number)))
        try:
            trial(random.Random(name))
            here["ran"] += 1
        except CaffeliteError:
            here["refused"] += 1
        except Exception as error:
            raise AssertionError(f"trial {name}: {error!r}") from error
    outcomes.update(here)
    return here


def assert_both_outcomes(counts):
    assert counts["ran"] and counts["refused"], f"the mutations are too mild or harsh: {counts}"
