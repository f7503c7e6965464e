"""Whole nets and solvers with changed definitions. Whatever loads is run."""

import numpy as np
import pytest
from google.protobuf import text_format

import caffelite
from caffelite.net.forks import FORKS
from caffelite.proto.caffe_pb2 import NetParameter
from caffelite.proto.definitions import load_net, load_solver
from tests import small_nets
from tests.data.helpers import picture
from tests.fuzz import feeds
from tests.fuzz.campaign import assert_both_outcomes, every_round
from tests.fuzz.mutations import change_field, with_changed_bytes, with_changed_tokens
from tests.fuzz.samples import SAMPLES
from tests.fuzz.scripts import OddScript, any_kernels
from tests.net import test_forks as forks
from tests.net.random_nets import RandomNet
from tests.proto.test_upgrade import UPGRADES, V0
from tests.solvers import helpers as solvers

OLD_NETS = [old for old, _ in UPGRADES.values()]
UNKNOWN_BLOCK = "layer { a_param { b { c: 'd' } } phase: TEST }"
VENDOR_NET = r"""default_forward_type: FLOAT16 mem_param { exclude_blob: ["a", "b"] }, richness: -1
    input: "x" input_shape { dim: [1, 2, 3, 3, 3] }
    layer { engine: "MKL2017" type: "Pooling" bottom: "x" top: "y" quantization_param { bits: 8 }
            pooling_param { kernel_size: [2, 2, 1] stride: 1 stride: 2 stride: 1 engine: MKLDNN } }
    layer { type: "Selu" bottom: "y" top: "z" any_param { alpha: 2 inner { gamma: [3] } } }
    layer { type: "Data" data_param { source: "a\train" threads: 2 } include { stage: "never" } }"""
CLASHING_NETS = [
    forks.edge_net(pad=3),
    forks.BARE,
    forks.detector([("min_size: [32, 64, 128]", 21), ("min_size: 256", 1)]),
    forks.detector([("min_size: 8.5", 2)]),
]
SOLVER_WORDS = [
    *("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam", "L1", "L2"),
    *("fixed", "step", "multistep", "exp", "inv", "poly", "sigmoid", "plateau", "multifixed"),
]
SOLVERS = [
    solvers.definition(f"{solvers.RESTLESS_SETTINGS} max_iter: 3", solvers.RESTLESS),
    *(
        solvers.definition(f'lr_policy: "{policy}" gamma: 0.5 power: 1 stepsize: 2 max_iter: 3')
        for policy in ("step", "exp", "inv", "poly", "sigmoid")
    ),
    solvers.definition("solver_type: ADAGRAD max_iter: 3 snapshot: 2 display: 1 clip_gradients: 1"),
]


def change_wiring(net, rng):
    """Rename a blob of a layer, copy a layer, drop one, or put a sample of any type in."""
    at = rng.randrange(len(net.layer))
    layer, names = net.layer[at], [name for each in net.layer[: at + 1] for name in each.top]
    match rng.randrange(6):
        case 0 | 1 if names and (ends := rng.choice([layer.bottom, layer.top])):
            ends[rng.randrange(len(ends))] = rng.choice(names)
        case 2:
            net.layer.insert(at, layer)
        case 3 if len(net.layer) > 1:
            del net.layer[at]
        case _ if names:
            case = rng.choice(SAMPLES[rng.choice(sorted(SAMPLES))])
            bottoms = [names[-1], *rng.choices(names, k=3)][: len(case.bottoms)]
            tops = [rng.choice([names[-1], f"new{at}_{index}"]) for index in range(case.tops)]
            new = small_nets.layer(case.type, " ".join(bottoms), " ".join(tops), case.settings, "n")
            net.layer.insert(at + 1, load_net(new).param.layer[0])


def change_role(net, rng):
    """Change what any layer may have, whatever its type."""
    layer = rng.choice(net.layer)
    match rng.randrange(3):
        case 0:
            layer.loss_weight[:] = rng.choices([0, 1, -2], k=len(layer.top))
        case 1:
            layer.propagate_down[:] = rng.choices([False, True], k=len(layer.bottom))
        case 2:
            for each in rng.choices(net.layer, k=6):
                each.param.add(name="shared", lr_mult=rng.randrange(2), share_mode=rng.randrange(2))


def change_settings(net, rng):
    layer = rng.choice(net.layer)
    blocks = [value for field, value in layer.ListFields() if field.name.endswith("_param")]
    words = [name for each in net.layer for name in each.top]
    change_field(rng.choice([*blocks * 8, layer, net]), rng, words)


def changed_net(text, rng, changes=(change_wiring, change_role, change_settings, change_settings)):
    net = load_net(text).param
    for change in rng.choices(changes, k=rng.randint(0, 3)):
        if net.layer:
            change(net, rng)
    print(text_format.MessageToString(net, as_one_line=True))  # Shown on failure.
    return net


def run_net(definition, rng):
    with any_kernels(rng):
        net = caffelite.Net(definition, rng.choice([caffelite.TRAIN, caffelite.TEST]))
        if net.layers and net.layers[0].type == "MemoryData":
            net.set_input_arrays(np.array([picture(0), picture(1)]), np.arange(2))
        values = np.random.default_rng(0)
        for blob in (*map(net.blobs.get, net.inputs), *(b for x in net.layers for b in x.blobs)):
            blob.data[...] = values.uniform(0.01, 0.3, blob.shape)
        OddScript(net, rng).run()


def fusing_net_trial(rng):
    text = RandomNet(np.random.default_rng(rng.getrandbits(32)), rng.random() < 0.5).text
    run_net(changed_net(text, rng), rng)


def detector_trial(rng):
    run_net(changed_net(small_nets.ssd(), rng), rng)


def feed_trial(rng):
    text = rng.choice(list(feeds.FEEDS.values()))
    run_net(changed_net(text, rng, [change_settings] * 5 + [change_wiring]), rng)


def text_trial(rng):
    """The faults of typing and of transfer, in every age of the format."""
    text = rng.choice([*OLD_NETS, UNKNOWN_BLOCK, *[solvers.REGRESSION] * 4])
    match rng.randrange(3):
        case 0:
            run_net(with_changed_tokens(text, rng), rng)
        case 1:
            run_net(with_changed_bytes(text.encode(), rng), rng)
        case 2:
            message = text_format.Parse(rng.choice([V0, solvers.REGRESSION]), NetParameter())
            run_net(with_changed_bytes(message.SerializeToString(), rng), rng)


def vendor_text_trial(rng):
    text = with_changed_tokens(VENDOR_NET, rng)
    run_net(load_net(text, lenient=rng.random() < 0.7), rng)


def clashing_net_trial(rng):
    text = rng.choice(CLASHING_NETS)
    run_net(changed_net(f'fork: "{rng.choice(["", *FORKS])}" {text}', rng), rng)


def solver_trial(rng):
    text = rng.choice(SOLVERS)
    param, _ = load_solver(with_changed_tokens(text, rng) if rng.random() < 0.15 else text)
    for _ in range(rng.randint(0, 3)):
        change_field(param, rng, SOLVER_WORDS)
    if param.net_param.layer and rng.random() < 0.3:
        param.net_param.CopyFrom(changed_net(param.net_param, rng))
    # These only ask for more of the same work.
    param.max_iter, param.iter_size = min(param.max_iter, 3), min(param.iter_size, 2)
    param.test_iter[:] = [min(count, 2) for count in param.test_iter]
    param.solver_mode = param.CPU
    print(text_format.MessageToString(param, as_one_line=True))
    with any_kernels(rng):
        solver = caffelite.get_solver(param)
        solver.solve()
        solver.step(2)


@every_round
@pytest.mark.parametrize(
    ("trial", "count"),
    [
        *((fusing_net_trial, 40), (detector_trial, 20), (text_trial, 500)),
        *((vendor_text_trial, 200), (clashing_net_trial, 40)),
    ],
    ids=["fusing", "detector", "text", "vendor", "clashing"],
)
def test_a_changed_net_runs_or_is_refused(trial, count, round_):
    assert_both_outcomes(trial.__name__, trial, count, round_)


@every_round
def test_a_changed_data_layer_runs_or_is_refused(round_):
    feeds.write_files()
    assert_both_outcomes("feeds", feed_trial, 100, round_)


@every_round
def test_a_changed_solver_runs_or_is_refused(round_):
    solvers.write_database()
    assert_both_outcomes("solvers", solver_trial, 80, round_)
