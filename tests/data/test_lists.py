from pathlib import Path

import numpy as np
import pytest

from caffelite.data.lists import read_image_list, read_path_list
from caffelite.errors import CaffeliteError, DefinitionError
from tests.data.helpers import make_net, picture, take, write_image, write_images

PATHS = ["a.png", "summer trip/at  the lake.png", "crème brûlée.png"]


def read(content, files=()):
    Path("list.txt").write_bytes(content.encode() if isinstance(content, str) else content)
    for name in files:
        Path(name).touch()
    images = read_image_list("list.txt", "")
    return images.paths, images.labels.tolist()


@pytest.mark.parametrize("start", ["", "\ufeff", "\n \r\n"])
@pytest.mark.parametrize(
    "form",
    [
        "{} {}\n",
        "{} {}\r\n",
        "{} {}\r",
        "{}\t{}\t\t\n",
        "  {}   {}  \n\n",
        "{}\xa0{}\n",
        '"{}" {}\n',
        '"{}"\t"{}"\n',
        "{} +{}.0e0\n",
    ],
)
def test_lists_as_people_save_them(start, form):
    content = start + "".join(form.format(path, number) for number, path in enumerate(PATHS))
    assert read(content) == read(content.rstrip()) == (PATHS, [[0], [1], [2]])


def test_the_disk_decides_whether_a_number_is_part_of_the_path():
    assert read("scan 12 3\nb.png 4", ["scan 12"]) == (["scan 12", "b.png"], [[3], [4]])
    assert read("scan 12 3\nscan 13 4", ["scan 13"]) == (["scan 12", "scan 13"], [[3], [4]])
    assert read("5 6 7\n8 9 10", ["5"]) == (["5", "8"], [[6, 7], [9, 10]])
    assert read('"scan 12" 3', ["scan"]) == (["scan 12"], [[3]])


def test_a_list_without_labels_gives_zeros_and_a_warning(caplog):
    assert read("a b.png\nc.png\n", ["a b.png"]) == (["a b.png", "c.png"], [[0], [0]])
    assert "has no labels" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.png 1\n\nb.png cat", 'line 3.*"cat" is not a number'),
        ("a.png cat\nb.png dog", 'line 1.*"cat" is not a number'),
        ("a.png nan", "line 1.*not a number"),
        ("a.png 1_0", "line 1.*not a number"),
        ("a.png 1e99", "line 1.*too large"),
        ("file label\na.png 1", "line 1.*heading"),
        ("a.png 1\nb.png", "line 2.*no label"),
        ("a.png,1", "line 1.*comma"),
        ("a.png, 1", "line 1.*comma"),
        ("a.png;1", "line 1.*semicolon"),
        ("a.png 0,5", "line 1.*decimal point"),
        ("a.png 0.5, 2", "line 1.*comma"),
        ("a.png 1\nb.png 1 2", "line 2.*2 label.*1"),
        ("a.png 1 2\nb.png 1 2\nc.png 1", "line 3.*1 label.*2"),
        ("x 1 2", 'line 1.*both "x 1" and "x" exist'),
        (" \r\n", "empty"),
        ("a.png 1".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_faulty_list_is_refused_with_line_and_cause(content, message):
    with pytest.raises(CaffeliteError, match=f"list.txt: .*{message}"):
        read(content, ["a.png", "x", "x 1"])


def test_path_lists_may_have_spaces_or_several_paths_on_a_line():
    for name in ("a", "b", "c d"):
        Path(name).touch()
    Path("list.txt").write_text("\ufeffa b\r\n\r\nc d \n", encoding="utf-8")
    assert [path for _, path in read_path_list("list.txt", "list")] == ["a", "b", "c d"]


def test_image_data_gives_several_float_labels_and_resizes():
    write_image("pictures/a b.png", np.full((1, 9, 5), 77, np.uint8))
    Path("list.txt").write_text("a b.png 0.5 -2 3e2\n")
    net = make_net("images", 2, 'root_folder: "pictures/" new_height: 3 new_width: 4')
    data, labels = take(net)
    np.testing.assert_array_equal(data, np.full((2, 3, 3, 4), 77, np.float32), strict=True)
    assert labels.tolist() == [[0.5, -2, 300]] * 2


def test_image_data_in_grey():
    write_images(1, (1, 4, 4))
    data, _ = take(make_net("images", 1, "is_color: false"))
    np.testing.assert_array_equal(data, [picture(0, (1, 4, 4))])


def test_image_data_needs_both_sides_to_resize():
    with pytest.raises(DefinitionError, match="set both"):
        make_net("images", 1, "new_height: 3")


def test_joined_lists_may_each_have_a_byte_order_mark():
    assert read("\ufeffa.png 1\n\ufeffb.png 2\n") == (["a.png", "b.png"], [[1], [2]])


def test_force_gray_is_reported_as_idle_on_a_list_of_images(caplog):
    write_images(1)
    assert make_net("images", 1, transform="force_gray: true").blobs["data"].channels == 3
    assert "set is_color" in caplog.text
