"""AnnotatedData. The pictures show their boxes, so pixels and labels check each other."""

import cv2
import numpy as np
import pytest
from google.protobuf import text_format

import caffelite
from caffelite._kernels.boxes import areas, intersections, overlaps
from caffelite.core import context
from caffelite.data.augmentation.windows import Samplers
from caffelite.proto.caffe_pb2 import AnnotatedDataParameter, AnnotatedDatum, Datum
from tests.data import helpers

BOXES = {1: (0.1, 0.2, 0.4, 0.7), 2: (0.5, 0.1, 0.9, 0.5)}  # A label is the channel that is lit.
SAMPLER = """batch_sampler { max_sample: 1 sample_constraint { min_jaccard_overlap: 0.1 }
    sampler { min_scale: 0.3 min_aspect_ratio: 0.5 max_aspect_ratio: 2 } }"""
RESIZE = "resize_param { height: 48 width: 64 interp_mode: [LINEAR, AREA, NEAREST, CUBIC] }"
EXPAND = "expand_param { prob: 0.5 max_expand_ratio: 2 }"


def record(boxes=BOXES, encoded=True, grey=False):
    image, message = np.zeros((60, 80, 3), np.uint8), AnnotatedDatum(type=AnnotatedDatum.BBOX)
    for label, (x1, y1, x2, y2) in boxes.items():
        image[round(y1 * 60) : round(y2 * 60), round(x1 * 80) : round(x2 * 80), label] = 255
        bbox = {"xmin": x1, "ymin": y1, "xmax": x2, "ymax": y2, "difficult": label == 2}
        group = message.annotation_group.add(group_label=label)
        group.annotation.add(instance_id=label + 5, bbox=bbox)
    if encoded:
        content = cv2.imencode(".png", image.max(2) if grey else image)[1].tobytes()
        message.datum.CopyFrom(Datum(data=content, encoded=True))
    else:
        message.datum.ParseFromString(helpers.datum(image.transpose(2, 0, 1)))
    return message.SerializeToString()


def feed(batch, transform="", settings=""):
    return f"""layer {{ name: "feed" type: "AnnotatedData" top: "data" top: "label"
        data_param {{ source: "db" backend: LMDB batch_size: {batch} }}
        transform_param {{ {transform} }} annotated_data_param {{ {settings} }} }}"""


def make_net(*args):
    caffelite.set_random_seed(1)
    return caffelite.Net(feed(*args), caffelite.TRAIN)


def batch_of(net):
    tops = net.forward()
    return tops["data"].copy(), tops["label"][0, 0].copy()


def test_rows_follow_the_batch_and_an_empty_batch_has_one_of_minus_one():
    helpers.write_database([record({}), record(), record({}), record({})])
    net = make_net(2)
    assert net.blobs["label"].shape == (1, 1, 1, 8)
    expected = [[1, 1, 6, *BOXES[1], 0], [1, 2, 7, *BOXES[2], 1]]
    np.testing.assert_allclose(batch_of(net)[1], expected, rtol=1e-6)
    assert batch_of(net)[1].tolist() == [[-1] * 8]


@pytest.mark.parametrize("encoded", [True, False])
@pytest.mark.parametrize(
    ("transform", "settings"),
    [
        (f"{RESIZE} mirror: true {EXPAND}", SAMPLER),
        ("crop_h: 30 crop_w: 44 mirror: true", ""),
        (
            "resize_param { height: 70 width: 50 resize_mode: FIT_LARGE_SIZE_AND_PAD } "
            "crop_size: 40",
            SAMPLER,
        ),
    ],
)
def test_boxes_stay_on_their_pixels(transform, settings, encoded):
    helpers.write_database([record(encoded=encoded)])
    data, rows = batch_of(make_net(40, transform, settings))
    height, width = data.shape[2:]
    assert len(np.unique(rows[:, 3:7], axis=0)) > 15
    for image, label in np.ndindex(40, 3):
        own = rows[(rows[:, 0] == image) & (rows[:, 1] == label), 3:7] * ([width, height] * 2)
        y, x = np.nonzero(data[image, label] > 127)
        if len(x) and min(np.ptp(x), np.ptp(y)) > 1:
            seen = [[x.min(), y.min(), x.max() + 1, y.max() + 1]]
            np.testing.assert_allclose(own, seen, atol=1.5)  # Blurred edges and corners.
        else:
            assert (own[:, 2:] - own[:, :2]).min(initial=0) < 3


@pytest.mark.parametrize("encoded", [True, False])
def test_the_canvas_has_the_mean_colour_and_is_not_distorted(encoded):
    helpers.write_database([record({1: (0, 0, 1, 1)}, encoded)])
    text = """mean_value: [10, 20, 30] expand_param { max_expand_ratio: 3 }
        distort_param { contrast_prob: 1 contrast_lower: 0.4 contrast_upper: 0.4 }"""
    net, widths = make_net(1, text), set()
    for _ in range(20):
        (data,), (row,) = batch_of(net)
        x1, y1, x2, y2 = np.rint(row[3:7] * np.tile(data.shape[:0:-1], 2)).astype(int)
        expected = np.zeros_like(data)
        expected[:, y1:y2, x1:x2] = np.reshape([-10, 102 - 20, -30], (3, 1, 1))
        assert (x2 - x1, y2 - y1) == (80, 60)
        np.testing.assert_array_equal(data, expected)
        widths.add(data.shape[2])
    assert 80 <= min(widths) < 120 < 200 < max(widths) <= 240


@pytest.mark.parametrize(
    ("constraint", "labels"),
    [
        ("", [1, 2]),
        ("emit_constraint { emit_type: CENTER }", [2]),
        ("emit_constraint { emit_type: MIN_OVERLAP emit_overlap: 0.3 }", [1, 2]),
        ("emit_constraint { emit_type: MIN_OVERLAP emit_overlap: 0.5 }", [2]),
        ("emit_constraint { emit_type: MIN_OVERLAP emit_overlap: 0.6 }", []),
    ],
)
def test_emit_constraint(constraint, labels):
    """The crop spans 0.275 to 0.725: it holds 5/12 of the first box and 9/16 of the second."""
    helpers.write_database([record()])
    net = caffelite.Net(feed(1, f"crop_h: 60 crop_w: 36 {constraint}"), caffelite.TEST)
    assert [row[1] for row in batch_of(net)[1] if row[0] >= 0] == labels


def sampled(text, truths, count=150):
    samplers = Samplers(text_format.Parse(text, AnnotatedDataParameter()).batch_sampler)
    generator = np.random.default_rng(0)
    return np.array([samplers.window(np.reshape(truths, (-1, 4)), generator) for _ in range(count)])


SHAPES = "sampler { min_scale: 0.3 max_scale: 0.9 min_aspect_ratio: 0.5 max_aspect_ratio: 2 }"


def test_windows_have_the_stated_scales_and_ratios():
    windows = sampled(f"batch_sampler {{ {SHAPES} }}", [], 500)
    width, height = (windows[:, 2:] - windows[:, :2]).T
    assert windows.min() >= 0
    assert windows.max() <= 1
    for values, low, high in (np.sqrt(width * height), 0.3, 0.9), (width / height, 0.5, 2):
        np.testing.assert_allclose([values.min(), values.max()], [low, high], rtol=0.03)


@pytest.mark.parametrize(
    ("name", "measure"),
    [
        ("jaccard_overlap", overlaps),
        ("sample_coverage", lambda w, t: intersections(w, t) / areas(w)[:, None]),
        ("object_coverage", lambda w, t: intersections(w, t) / areas(t)),
    ],
)
def test_one_box_within_the_limits_makes_a_hit(name, measure):
    ignored = "" if name == "object_coverage" else "min_object_coverage: 2"
    limits = f"sample_constraint {{ min_{name}: 0.3 max_{name}: 0.4 {ignored} }}"
    truths = [*BOXES.values()]
    values = measure(sampled(f"batch_sampler {{ {SHAPES} {limits} }}", truths), truths)
    fits = (values >= 0.3) & (values <= 0.4)
    assert fits.any(1).all()
    assert fits.any(0).all()


def test_each_hit_is_as_likely_as_another_and_no_hit_leaves_the_image_whole():
    halves = "batch_sampler { sampler { min_scale: 0.5 max_scale: 0.5 } %s }"
    text = "batch_sampler { max_sample: 1 }" + halves % "max_sample: 3"
    assert 0.2 < (areas(sampled(text, [], 600)) == 1).mean() < 0.3
    for idle in "use_original_image: false", "sample_constraint { max_jaccard_overlap: 1 }":
        assert sampled(halves % idle, [], 1).tolist() == [[0, 0, 1, 1]]


def test_resuming_and_dealing_to_ranks_change_nothing(monkeypatch):
    helpers.write_database([record()] * 3)
    settings = f"{RESIZE} {EXPAND} mirror: true", SAMPLER
    net = make_net(4, *settings)
    first, state, second = batch_of(net), net.layers[0].snapshot_state(), batch_of(net)
    assert len({image.tobytes() for image in (*first[0], *second[0])}) == 8
    resumed = make_net(4, *settings)
    resumed.layers[0].restore_state(state)
    helpers.assert_same(batch_of(resumed), second)
    monkeypatch.setattr(context, "rank_count", 2)
    monkeypatch.setattr(context, "rank", 1)
    np.testing.assert_array_equal(batch_of(make_net(2, *settings))[0], first[0][1::2])


def test_grey_files_among_colour_ones():
    helpers.write_database([record(grey=True), record()])
    assert batch_of(make_net(2, "mean_value: [1, 2, 3]"))[0].shape == (2, 3, 60, 80)
    assert batch_of(make_net(2, "force_color: true"))[0].shape == (2, 3, 60, 80)
    assert batch_of(make_net(2, "force_gray: true"))[0].shape == (2, 1, 60, 80)
    with pytest.raises(caffelite.CaffeliteError, match="in colour, but the first record is grey"):
        make_net(2).forward()


def test_a_grey_data_set_has_one_channel():
    helpers.write_database([record(grey=True)] * 2)
    images = batch_of(make_net(2, f"{RESIZE} {EXPAND}", SAMPLER))[0]
    assert (images.shape, images.max()) == ((2, 1, 48, 64), 255)


def test_records_for_classification_give_plain_labels():
    datums = [Datum.FromString(value) for value in helpers.numbered(2)]
    helpers.write_database(
        [AnnotatedDatum(datum=d).SerializeToString() for d in datums] + [record()]
    )
    assert make_net(2).forward()["label"].tolist() == [[[[0]]], [[[1]]]]
    assert batch_of(make_net(2, "", "anno_type: BBOX"))[1].tolist() == [[-1] * 8]
    with pytest.raises(caffelite.CaffeliteError, match=r"00000002.*Set anno_type: BBOX"):
        make_net(3).forward()


def test_a_stored_box_without_area_is_left_out_with_one_warning(caplog):
    helpers.write_database([record({1: (0.6, 0.2, 0.4, 0.7), 2: (0.5, 0.1, 1.25, 0.5)})])
    np.testing.assert_allclose(batch_of(make_net(1))[1], [[0, 2, 7, 0.5, 0.1, 1, 0.5, 1]])
    assert caplog.text.count('record "00000000" of "db": the box (0.6, 0.2, 0.4, 0.7)') == 1


def test_the_wrong_kind_of_database_is_named():
    helpers.write_database([record()], name="boxes")
    helpers.write_database(helpers.numbered(1))
    with pytest.raises(caffelite.CaffeliteError, match=r"not an AnnotatedDatum.*convert_annoset"):
        make_net(1)
    with pytest.raises(caffelite.CaffeliteError, match="read it with an AnnotatedData layer"):
        caffelite.Net(helpers.feed("lmdb", 1).replace('"db"', '"boxes"'), caffelite.TEST)


@pytest.mark.parametrize(
    ("transform", "settings", "message"),
    [
        ("", "batch_sampler { sampler { max_scale: 2 } }", "max_scale is 2"),
        ("", "batch_sampler { max_trials: 4000000000 }", "max_trials <= 10000"),
        ("expand_param { max_expand_ratio: 0.5 }", "", "max_expand_ratio is 0.5"),
        ("", "yolo_data_type: 1", "MobileNet-YOLO"),
        ("", SAMPLER, "set resize_param"),
    ],
)
def test_bad_settings(transform, settings, message):
    helpers.write_database([record()])
    with pytest.raises(caffelite.CaffeliteError, match=f'"feed".*{message}'):
        make_net(4, transform, settings).forward()
