"""ImageSegData, DenseImageData and ImageLabelmapData."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import caffelite
from caffelite.core import context
from caffelite.errors import CaffeliteError, DataError, FileError, ShapeError
from tests.data.helpers import assert_same, picture, take, write_image, write_mean

TYPES = ["ImageSegData", "DenseImageData", "ImageLabelmapData"]
each_type = pytest.mark.parametrize("type", TYPES)
CLASSES = np.array([[0, 0, 7, 7], [0, 20, 20, 7], [255, 255, 20, 0]], np.uint8)
DEEP = CLASSES.astype(np.uint16)
STENCIL = np.dstack([0 * CLASSES] * 3 + [CLASSES])
COLOURS = np.random.default_rng(0).integers(0, 256, 768).tolist()


def write_pairs(count=1, shape=(6, 7)):
    """Each label map is its image's blue channel, so it shows whether the two stay together."""
    for number in range(count):
        pixels = picture(number, (3, *shape))
        write_image(f"{number}.png", pixels)
        write_image(f"{number}_label.png", pixels[:1])
    Path("list.txt").write_text("".join(f"{n}.png {n}_label.png\n" for n in range(count)))


def write_one(label_map, name="label.png", **options):
    write_image("image.png", picture(0, (3, label_map.height, label_map.width)))
    label_map.save(name, **options)
    Path("list.txt").write_text(f"image.png {name}\n")


def with_palette(indices, palette):
    image = Image.fromarray(indices)
    image.putpalette(palette)
    return image


def make_net(type, options="", transform="", phase=caffelite.TRAIN, batch=1, more=""):
    block = "dense_image_data_param" if type == "DenseImageData" else "image_data_param"
    if type == "ImageSegData" and "label_type" not in options:
        options += " label_type: PIXEL"
    caffelite.set_random_seed(1)
    return caffelite.Net(
        f"""layer {{ name: "feed" type: "{type}" top: "data" top: "label" {more}
            {block} {{ source: "list.txt" batch_size: {batch} {options} }}
            transform_param {{ {transform} }} }}""",
        phase,
    )


def random_net(type, options="", **more):
    if type == "DenseImageData":
        return make_net(type, f"crop_height: 4 crop_width: 4 mirror: true {options}", **more)
    return make_net(type, options, "crop_size: 4 mirror: true", **more)


def label_map(type="DenseImageData", *settings):
    return make_net(type, *settings).forward()["label"][0, 0]


def as_labels(type, grey):
    return grey >= 128 if type == "ImageLabelmapData" else grey


@each_type
def test_the_mean_and_the_scale_touch_only_the_image(type):
    write_pairs(2)
    data, labels = take(make_net(type, transform="mean_value: [1, 2, 3] scale: 0.5", batch=3))
    pixels = np.array([picture(0), picture(1), picture(0)])
    np.testing.assert_array_equal(data, (pixels - np.reshape([1, 2, 3], (3, 1, 1))) / 2)
    np.testing.assert_array_equal(labels, as_labels(type, pixels[:, :1]))


@each_type
def test_crops_and_mirrors_reach_every_place_and_keep_the_pair_together(type):
    write_pairs(shape=(5, 6))
    data, labels = take(random_net(type, batch=100))
    np.testing.assert_array_equal(labels, as_labels(type, data[:, :1]))
    whole = picture(0, (3, 5, 6))
    crops = [whole[:, top : top + 4, left : left + 4] for top, left in np.ndindex(2, 3)]
    possible = {crop[:, :, ::step].tobytes() for crop in crops for step in (1, -1)}
    assert {each.astype(np.uint8).tobytes() for each in data} == possible


@pytest.mark.parametrize("type", ["ImageSegData", "ImageLabelmapData"])
def test_a_test_crop_is_central_and_a_mean_image_is_cropped_with_it(type):
    write_pairs()
    write_mean(mean := picture(9).astype(float))
    data, _ = take(make_net(type, "", 'crop_size: 3 mean_file: "mean.binaryproto"', caffelite.TEST))
    np.testing.assert_array_equal(data[0], (picture(0) - mean)[:, 1:4, 2:5])


def test_segnets_mean_image_has_the_size_of_the_crop():
    write_pairs()
    write_mean(mean := picture(9, (3, 4, 4)).astype(float))
    options = "crop_height: 4 crop_width: 4 mirror: true"
    data, labels = take(make_net("DenseImageData", options, 'mean_file: "mean.binaryproto"'), 5)
    np.testing.assert_array_equal(data[:, :1] + mean[0], labels)


@each_type
def test_resizing_never_blends_classes(type):
    write_one(Image.fromarray(CLASSES))
    resized = label_map(type, "new_height: 5 new_width: 6")
    np.testing.assert_array_equal(
        resized, as_labels(type, CLASSES[[0, 0, 1, 1, 2]][:, [0, 0, 1, 2, 2, 3]])
    )


def test_deeplab_scales_and_then_pads_with_the_mean_and_the_ignored_label():
    write_one(Image.fromarray(CLASSES))
    write_image("image.png", np.full((3, 3, 4), 10, np.uint8))
    transform = "mean_value: 4 crop_height: 7 crop_width: 9 scale_factors: [0.7, 2]"
    net = make_net("ImageSegData", "ignore_label: -1", transform, batch=12, more='top: "size"')
    tops = net.forward()

    expected = np.full((2, 7, 9), -1)
    expected[0, :6, :8] = CLASSES.repeat(2, 0).repeat(2, 1)
    expected[1, :2, :2] = CLASSES[:2, ::2]
    np.testing.assert_array_equal(np.unique(tops["label"][:, 0], axis=0), expected)
    assert (tops["data"] == np.where(tops["label"] < 0, 0, 6)).all()
    assert tops["size"].tolist() == [[[[3, 4]]]] * 12


@pytest.mark.parametrize(
    ("kind", "line", "fill"),
    [("IMAGE", "0.png 5", 5), ("NONE", "0.png", 255), ("NONE", "0.png unread.png", 255)],
)
def test_deeplab_fills_the_labels_if_it_has_no_map(kind, line, fill):
    write_pairs()
    Path("list.txt").write_text(line)
    assert label_map("ImageSegData", f"label_type: {kind}").tolist() == [[fill] * 7] * 6


def test_enet_shrinks_the_labels():
    write_pairs(shape=(6, 8))
    data, labels = take(make_net("DenseImageData", "label_divide_factor: 2"))
    np.testing.assert_array_equal(labels, data[:, :1, ::2, ::2])


@each_type
def test_the_tops_follow_each_images_size_but_a_batch_needs_one(type):
    write_pairs(2)
    for name in ("1.png", "1_label.png"):
        write_image(name, picture(1, (1, 3, 2)))
    net = make_net(type)
    assert [net.forward()["label"].shape for _ in range(2)] == [(1, 1, 6, 7), (1, 1, 3, 2)]
    with pytest.raises(ShapeError, match=r'"1.png" \(line 2 of "list.txt"\) is 3 x 3 x 2, but "0'):
        make_net(type, batch=2).forward()


@each_type
def test_a_resumed_run_and_two_ranks_get_the_batches_of_one_unbroken_process(type, monkeypatch):
    write_pairs(5)
    whole = take(random_net(type, "shuffle: true rand_skip: 3", batch=4), 3)

    resumed = random_net(type, "shuffle: true rand_skip: 3", batch=4)
    resumed.layers[0].restore_state({"position": np.array(4)})
    assert_same(take(resumed, 2), [each[4:] for each in whole])

    second_rank = random_net(type, "shuffle: true rand_skip: 3", batch=2)
    monkeypatch.setattr(context, "rank", 1)
    monkeypatch.setattr(context, "rank_count", 2)
    assert_same(take(second_rank, 3), [each[1::2] for each in whole])


@pytest.mark.parametrize(
    ("image", "name", "options"),
    [
        (with_palette(CLASSES, COLOURS), "label.png", {}),
        (with_palette(CLASSES, COLOURS), "label.png", {"transparency": 0}),
        (with_palette(CLASSES, COLOURS), "label.gif", {"optimize": False}),
        (with_palette(CLASSES, COLOURS), "label.bmp", {}),
        *((Image.fromarray(CLASSES).convert(mode), "label.png", {}) for mode in ("LA", "RGBA")),
        (Image.fromarray(DEEP), "label.png", {}),
        (Image.fromarray(CLASSES.astype(np.int32)), "label.tif", {}),
        (Image.fromarray(CLASSES), "label.pgm", {}),
    ],
    ids=lambda value: getattr(value, "mode", None),
)
def test_a_label_map_gives_the_numbers_that_it_stores(image, name, options, caplog):
    write_one(image, name, **options)
    np.testing.assert_array_equal(label_map(), CLASSES)
    assert "The label map" not in caplog.text


def test_a_label_map_may_have_16_bits_or_one():
    write_one(Image.fromarray(DEEP * 200))
    np.testing.assert_array_equal(label_map(), CLASSES * 200.0)
    write_one(Image.fromarray(CLASSES > 0))
    np.testing.assert_array_equal(label_map(), CLASSES > 0)


@pytest.mark.parametrize(("name", "channels"), [("a.png", 3), ("a.png", 4), ("a.tif", 3)])
def test_several_channels_of_16_bits_do_not_pass_for_background(name, channels):
    write_one(Image.fromarray(DEEP), name)
    cv2.imwrite(name, np.dstack([DEEP] * channels))
    with pytest.raises(DataError, match=r"several channels of 16 bits.*line 1"):
        label_map()


@pytest.mark.parametrize(
    "image",
    [
        Image.fromarray(np.array([[0, 127, 128, 255]], np.uint8)).convert("RGB"),
        Image.fromarray(np.array([[0, 32767, 32768, 65535]], np.uint16)),
        Image.fromarray(np.array([[False, False, True, True]])),
        with_palette(np.array([[1, 1, 0, 0]], np.uint8), [255, 255, 255, 0, 0, 0]),
        with_palette(np.array([[0, 0, 1, 2]], np.uint8), [0, 0, 0, 128, 0, 0, 0, 0, 128]),
    ],
    ids=["grey", "16 bits", "one bit", "grey palette", "palette of colours"],
)
def test_what_counts_as_an_edge(image):
    write_one(image)
    assert label_map("ImageLabelmapData").tolist() == [[0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("type", "image", "name", "doubt"),
    [
        ("ImageSegData", Image.fromarray(CLASSES), "label.jpg", "is a JPEG"),
        ("ImageSegData", with_palette(CLASSES % 2, [0, 0, 0, 9, 9, 9]), "a.png", "has a grey pal"),
        ("ImageLabelmapData", Image.fromarray(CLASSES % 2), "a.png", "goes up to 1, but an edge"),
        (
            "ImageLabelmapData",
            Image.fromarray(DEEP),
            "a.png",
            "goes up to 255, but an edge needs 32768",
        ),
        *(
            (type, Image.fromarray(STENCIL), "a.png", "has its marks only in the alpha")
            for type in TYPES
        ),
    ],
)
def test_a_doubtful_label_map_gets_one_warning(type, image, name, doubt, caplog):
    write_one(image, name)
    take(make_net(type), 2)
    assert caplog.text.count(f'"{name}" (line 1 of "list.txt") {doubt}') == 1


@each_type
def test_a_label_map_of_another_size_costs_only_its_batch(type, caplog):
    write_pairs(3)
    write_image("1_label.png", picture(1, (1, 7, 6)))
    net = make_net(type)
    net.forward()
    misfit = 'is 7 x 6, but its image "1.png" is 6 x 7'
    with pytest.raises(ShapeError, match=rf'1_label.png: .*"feed".*{misfit}.*line 2 of "list.txt"'):
        net.forward()
    np.testing.assert_array_equal(net.forward()["data"][0], picture(2))

    take(make_net(type, "new_height: 4 new_width: 4"), 2)
    assert f'(line 2 of "list.txt") {misfit}. Both are resized to 4 x 4' in caplog.text


def test_a_label_map_in_colours_or_damaged_or_missing_is_named():
    write_one(with_palette(CLASSES, [0, 0, 0] * 7 + [128, 0, 0] * 249).convert("RGB"))
    with pytest.raises(DataError, match=r"label.png: .*\(128, 0, 0\) in row 0, column 2.*line 1 "):
        label_map()
    write_one(with_palette(picture(0, (40, 40)), COLOURS))
    Path("label.png").write_bytes(Path("label.png").read_bytes()[:-200])
    with pytest.raises(DataError, match=r"label.png: .*line 1 of"):
        label_map()
    Path("label.png").unlink()
    with pytest.raises(FileError, match=r"label.png: .*label map.*line 1 of"):
        label_map()


@pytest.mark.parametrize(
    ("type", "options", "transform", "message"),
    [
        ("DenseImageData", "", "mirror: true", "Put mirror, crop_height and crop_width in dense"),
        ("DenseImageData", "crop_height: 4", "", "crop_height is 4 and crop_width is 0"),
        ("DenseImageData", "crop_height: 7 crop_width: 7", "", "6 x 7, but the crop is 7 x 7"),
        ("DenseImageData", "label_divide_factor: 0", "", "label_divide_factor must be a positive"),
        ("DenseImageData", "label_divide_factor: 7", "", "cannot resize .* to 0 x 1"),
        ("ImageSegData", "new_width: 4", "", "new_height is 0 and new_width is 4"),
        ("ImageSegData", "", "scale_factors: [1, 0]", "scale_factors must be a positive"),
        ("ImageSegData", "", "scale_factors: 3e38", "limit"),
        ("ImageSegData", "", "crop_size: 4000000000", "limit"),
        ("ImageSegData", "", "crop_size: 2 crop_height: 2 crop_width: 2", "but not both"),
        ("ImageSegData", "", "mean_value: [1, 2]", "is for 2 channel"),
        ("ImageSegData", "", "distort_param { hue_prob: 1 }", "distort_param comes from a fork"),
        ("ImageSegData", "label_type: IMAGE", "", "not a number.*label_type: PIXEL"),
        ("ImageLabelmapData", "", "scale: inf", "scale must be a finite number"),
    ],
)
def test_bad_settings_are_named(type, options, transform, message):
    write_pairs()
    with pytest.raises(CaffeliteError, match=message):
        make_net(type, options, transform)
