"""Damaged files give a result or one of caffelite's exceptions. Raise MUTATIONS for a long run."""

import os
import random
import re

import numpy as np
import pytest

from caffelite.core.blob import Blob
from caffelite.errors import CaffeliteError
from caffelite.images import decode_image, encode_image
from caffelite.net.weights import load_weights, save_weights
from caffelite.proto.caffe_pb2 import NetParameter
from caffelite.proto.definitions import load_net, load_solver
from tests.proto.test_upgrade import UPGRADES, V0, parsed

MUTATIONS = int(os.environ.get("MUTATIONS", "300"))
ODD_TOKENS = [*"{}<>[]:,-#'\"\\\n\0é", "1e99", "-1", "9" * 5000, "nan", "x_param", '"\\xff"', "0x"]
TEXTS = [old for old, _ in UPGRADES.values()] + ["layer { a_param { b { c: 'd' } } phase: TEST }"]


def with_changed_tokens(text, rng):
    tokens = re.findall(r'"[^"]*"|[\w.]+|\S', text)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(tokens))
        tokens[at : at + rng.randint(0, 1)] = rng.sample(rng.choice([tokens, ODD_TOKENS]), 1)
    return " ".join(tokens).encode()


def with_changed_bytes(content, rng):
    changed = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(changed))
        changed[at : at + rng.choice([0, 1, 1, 1, 4])] = rng.randbytes(1)
    return bytes(changed[: rng.choice([None, None, None, rng.randrange(len(changed))])])


def survives(load, mutate, samples):
    rng, refused = random.Random(0), 0
    for _ in range(MUTATIONS):
        try:
            load(mutate(rng.choice(samples), rng))
        except CaffeliteError:
            refused += 1
    assert 0 < refused < MUTATIONS, "the mutations should reach both outcomes"


def test_net_definitions():
    survives(load_net, with_changed_tokens, TEXTS)
    survives(load_net, with_changed_bytes, [text.encode() for text in TEXTS])
    survives(load_net, with_changed_bytes, [parsed(V0).SerializeToString()])


def test_solver_definitions():
    text = f"solver_type: ADAM base_lr: 0.1 test_iter: [1, 2] net_param {{ {V0} }}"
    survives(load_solver, with_changed_tokens, [text])


def test_weights(tmp_path):
    layers = [("a", [Blob((2, 3)), Blob((2,))]), ("b", [Blob((), np.float64)])]
    save_weights(tmp_path / "m", NetParameter(name="n"), layers)
    content = (tmp_path / "m").read_bytes()
    survives(lambda changed: load_weights(changed, layers), with_changed_bytes, [content])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_images():
    pixels = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)
    samples = [encode_image(pixels, kind) for kind in ("png", "jpg", "bmp")]
    survives(decode_image, with_changed_bytes, samples)
