"""The comparison that most tests use. It imports numpy alone, so kernel tests may use it too."""

import numpy as np


def assert_close(actual, expected, tolerance=1e-5, *, floor=0.0, what=""):
    """Within a share of the largest value: a sum's rounding follows its terms, not its result."""
    assert np.shape(actual) == np.shape(expected), what
    limit = tolerance * np.abs(expected).max(initial=0) + floor
    np.testing.assert_allclose(actual, expected, rtol=0, atol=limit, equal_nan=False, err_msg=what)
