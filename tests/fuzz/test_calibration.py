"""Damaged calibration files. Whatever loads is run."""

import json
from pathlib import Path

from caffelite.narrow import cost
from tests.fuzz.campaign import assert_both_outcomes, every_round
from tests.fuzz.mutations import FLOATS, ODD_STRINGS, with_changed_bytes, with_changed_tokens
from tests.narrow.nets import BRANCHES, batches_for, output
from tests.net.prototxt import make_net

ODD_VALUES = [*FLOATS, *ODD_STRINGS[:3], -3e38, -1e-300, 1e-300, 10**400, None, True, [], [[0]], {}]


def places(parent):
    """Of every field of a document. Of a list, only the first and the last element."""
    for key in parent if isinstance(parent, dict) else (0, -1):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from places(parent[key])


def with_changed_values(text, rng):
    document = json.loads(text)
    parent, key = rng.choice(list(places(document)))
    if rng.random() < 0.2:
        del parent[key]
    else:
        parent[key] = rng.choice(ODD_VALUES)
    return json.dumps(document).encode()


@every_round
def test_damaged_calibrations(round_, monkeypatch):
    monkeypatch.setattr(cost, "pays", lambda *arguments, **keywords: True)
    net, path = make_net(BRANCHES), Path("calibration")
    (batch,) = batches_for(net, 1)
    shape = output(net, batch).shape
    net.calibrate(batch).save(path)
    text = path.read_text()

    def trial(rng):
        if rng.random() < 0.2:
            path.write_bytes(with_changed_bytes(text.encode(), rng))
        else:
            path.write_bytes(
                rng.choice([with_changed_tokens, *[with_changed_values] * 3])(text, rng)
            )
        net.set_precision("int8", path)
        assert output(net, batch).shape == shape

    assert_both_outcomes("calibrations", trial, 150, round_)
