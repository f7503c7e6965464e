"""Lists of two paths a line, as people save them."""

from pathlib import Path

import pytest

from caffelite.data.pair_lists import read_pair_list
from caffelite.errors import DataError

IMAGES = ["a.jpg", "my photos/café 1.jpg", "b", "b 2.jpg"]


def read(text, **options):
    for name in IMAGES:
        Path("root", name).parent.mkdir(parents=True, exist_ok=True)
        Path("root", name).touch()
    Path("list.txt").write_bytes(text.encode())
    return read_pair_list("list.txt", "root/", "label map", **options)


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg a.png\nmy photos/café 1.jpg my maps/café 1.png",
        "\ufeffa.jpg\ta.png\r\nmy photos/café 1.jpg\tmy maps/café 1.png\r\n\r\n",
        '  "a.jpg"   "a.png" \n"my photos/café 1.jpg" "my maps/café 1.png"\n',
        'a.jpg "a.png"\n"my photos/café 1.jpg" my maps/café 1.png\n',
    ],
)
def test_every_spelling_gives_the_same_pairs(text):
    assert read(text) == [
        ("a.jpg", "a.png", 'line 1 of "list.txt"'),
        ("my photos/café 1.jpg", "my maps/café 1.png", 'line 2 of "list.txt"'),
    ]


def test_the_second_path_can_be_optional():
    pairs = read("my photos/café 1.jpg\na.jpg a.png\nmissing.jpg", optional=True)
    assert [pair.image for pair in pairs] == ["my photos/café 1.jpg", "a.jpg", "missing.jpg"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg a.png\n\na.jpg", "line 3 .*names no label map"),
        ("a.jpg,a.png", "line 1 .*not a comma"),
        ("a.jpg; a.png", "line 1 .*not a comma or a semicolon"),
        ("image label\na.jpg a.png", "line 1 .*heading"),
        ("Images\na.jpg a.png", "line 1 .*heading"),
        ("# My list of pairs\na.jpg a.png", "line 1 .*heading"),
        ("a.jpg a.png\na.jpg\tb\tchecked", 'line 2 .*only two paths; remove "checked"'),
        ("no such.jpg a.png", "line 1 .*no such image exists"),
        ("b 2.jpg b.png", 'both "b" and "b 2.jpg" exist; put each path in double quotes'),
    ],
)
def test_a_faulty_line_is_named(text, message):
    with pytest.raises(DataError, match=f"list.txt: .*{message}"):
        read(text)
