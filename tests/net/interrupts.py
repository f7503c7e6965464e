"""Ctrl-C at a chosen moment, the same in every run."""

import itertools
import sys

import numpy as np


def run_until(action, moment):
    """Raise KeyboardInterrupt in caffelite's code at the given call or return, counted from 0.

    Those are the places where Python looks for signals. Returns how many were passed, or None
    if it came to the interrupt.
    """
    counter = itertools.count()

    def profile(frame, event, function):
        is_ours = frame.f_globals.get("__name__", "").startswith("caffelite.")
        # A real signal cannot come between the end of a `with` block and its lock's release.
        is_release = event.startswith("c_") and function.__name__ == "__exit__"
        if is_ours and not is_release and next(counter) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(profile)
        action()
    except KeyboardInterrupt:
        return None
    finally:
        sys.setprofile(None)
    return next(counter)


def interrupted_everywhere(action, prepare, trials):
    """Prepare, run the action until a random moment, and yield; so many times."""
    prepare()
    length, rng, interrupts = run_until(action, -1), np.random.default_rng(0), 0
    for _ in range(trials):
        prepare()
        interrupts += run_until(action, rng.integers(length)) is None
        yield
    assert interrupts > trials // 3
