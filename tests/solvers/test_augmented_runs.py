"""Whole runs of a small SSD with every kind of augmentation: resumed, and on two ranks."""

import numpy as np
import pytest

from tests.data.helpers import write_database
from tests.data.test_annotated_data import EXPAND, RESIZE, SAMPLER, feed, record
from tests.solvers.helpers import make_solver, run, weights_in, weights_of, write_solver
from tests.solvers.test_mpi import mpiexec, script

CHANGES = f"""{RESIZE} {EXPAND} mirror: true scale: 0.004
    distort_param {{ brightness_prob: 0.5 brightness_delta: 32 hue_prob: 0.5 hue_delta: 18 }}
    noise_param {{ saltpepper: true saltpepper_param {{ fraction: 0.05 value: 255 }} }}"""
SMALL_SSD = f"""
{feed("<batch>", CHANGES, SAMPLER)}
layer {{ name: "loc" type: "Convolution" bottom: "data" top: "loc"
  convolution_param {{ num_output: 4 kernel_size: 16 stride: 16 }} }}
layer {{ name: "conf" type: "Convolution" bottom: "data" top: "conf"
  convolution_param {{ num_output: 3 kernel_size: 16 stride: 16 }} }}
layer {{ type: "Permute" bottom: "loc" top: "offsets" permute_param {{ order: [0, 2, 3, 1] }} }}
layer {{ type: "Permute" bottom: "conf" top: "scores" permute_param {{ order: [0, 2, 3, 1] }} }}
layer {{ type: "PriorBox" bottom: "loc" bottom: "data" top: "priors"
  prior_box_param {{ min_size: 24 }} }}
layer {{ type: "MultiBoxLoss" bottom: ["offsets", "scores", "priors", "label"] top: "loss"
  multibox_loss_param {{ num_classes: 3 }} loss_param {{ normalization: BATCH_SIZE }} }}
"""
TRAINING = "base_lr: 1e-4 momentum: 0.9 max_iter: 6 snapshot: 3"


def test_a_resumed_run_with_augmentation_ends_on_the_same_bits():
    write_database([record()] * 3)
    net = SMALL_SSD.replace("<batch>", "4")
    whole, resumed = make_solver(TRAINING, net), make_solver(TRAINING, net)
    whole.solve()
    resumed.solve("m_iter_3.solverstate")
    assert (weights_of(whole.net) != weights_in("m_iter_3.caffemodel")).any()
    np.testing.assert_array_equal(weights_of(resumed.net), weights_of(whole.net))


@pytest.mark.posix("MPICH")
def test_two_ranks_augment_as_one_process_with_twice_the_batch():
    """All records are equal, so ranks that shared their draws would learn something else."""
    write_database([record()] * 3)
    write_solver(TRAINING, SMALL_SSD.replace("<batch>", "2"))
    run(mpiexec(2, script(' caffelite.get_solver("solver.prototxt", np.float64).solve()')))
    together = weights_in("m_iter_6.caffemodel")
    alone = make_solver(TRAINING, SMALL_SSD.replace("<batch>", "4"), dtype=np.float64)
    alone.step(6)
    assert abs(together).max() > 1e-3
    np.testing.assert_allclose(together, weights_of(alone.net), rtol=0, atol=1e-12)
