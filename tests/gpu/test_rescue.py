import numpy as np
import pytest

from tests.solvers.helpers import (
    RESTLESS,
    RESTLESS_SETTINGS,
    make_solver,
    weights_of,
    write_database,
)


@pytest.mark.parametrize("rate_policy", ["fixed", "plateau"])
def test_a_run_that_fails_on_a_gpu_resumes_exactly(rate_policy, in_tmp_path):
    """With a fixed rate, losses still wait on the device; the statistics are always there."""
    write_database()
    settings = f"{RESTLESS_SETTINGS} max_iter: 5".replace('"plateau"', f'"{rate_policy}"')
    unbroken = make_solver(settings, RESTLESS)
    unbroken.solve()
    state = (in_tmp_path / "m_iter_5.solverstate").read_bytes()
    broken = make_solver(settings, RESTLESS)
    broken.add_callback(int, lambda: 1 / (broken.iter - 3))
    with pytest.raises(ZeroDivisionError):
        broken.solve()
    resumed = make_solver(settings, RESTLESS)
    resumed.solve("m_iter_3.solverstate")
    np.testing.assert_array_equal(weights_of(resumed.net), weights_of(unbroken.net))
    assert (in_tmp_path / "m_iter_5.solverstate").read_bytes() == state
