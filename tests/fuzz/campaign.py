"""Runs seeded trials. CAFFELITE_FUZZ_ROUNDS=100 makes every fuzz test a hundred times as long."""

import os
import random
from collections import Counter, defaultdict

import pytest

from caffelite import CaffeliteError

ROUNDS = int(os.environ.get("CAFFELITE_FUZZ_ROUNDS", "1"))

# The round is in the test's name, so a crash of the process tells which one to run again.
every_round = pytest.mark.parametrize("round_", range(ROUNDS))

outcomes = defaultdict(Counter)


def run_trials(name, trial, count, round_):
    """Call `trial(rng)` many times. It may return or raise one of our errors, and nothing else.

    Returns the counts of both outcomes for this name, in all rounds so far.
    """
    for number in range(count):
        seed = f"{name}/{round_}/{number}"
        try:
            trial(random.Random(seed))
            outcomes[name]["ran"] += 1
        except CaffeliteError:
            outcomes[name]["refused"] += 1
        except Exception as error:
            raise AssertionError(f"trial {seed}: {error!r}") from error
    return outcomes[name]


def assert_both_outcomes(name, trial, count, round_):
    counts = run_trials(name, trial, count, round_)
    assert counts["ran"] and counts["refused"], f"the mutations are too mild or harsh: {counts}"
