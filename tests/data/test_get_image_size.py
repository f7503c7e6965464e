"""get_image_size, which writes DetectionEvaluate's name_size_file."""

from pathlib import Path

import pytest

from caffelite.cli import main
from tests.data import helpers


@pytest.fixture(autouse=True)
def files():
    helpers.write_image("set/x/a b.png", helpers.picture(0, (3, 20, 40)))
    helpers.write_image("set/c.1.png", helpers.picture(0, (3, 7, 5)))
    Path("list").write_text("x/a b.png a.xml\nc.1.png c.xml\n")


@pytest.mark.parametrize("root", ["set", "set/"])
@pytest.mark.parametrize("rest", [" a.xml", " 3", ""])
def test_names_heights_and_widths(root, rest):
    Path("list").write_bytes(f"x/a b.png{rest}\r\n\r\nc.1.png{rest}".encode("utf-8-sig"))
    assert main(["get_image_size", root, "list", "sizes"]) == 0
    assert Path("sizes").read_text() == "a b 20 40\nc.1 7 5\n"


def test_numbers_in_place_of_names():
    Path("ids").write_text("c.1 9\nunused 1\na b\t12\n")
    assert main(["get_image_size", "--name_id_file=ids", "set", "list", "sizes"]) == 0
    assert Path("sizes").read_text() == "12 20 40\n9 7 5\n"


def test_an_unreadable_image_is_left_out_as_it_is_of_a_database(caplog):
    Path("set/x/a b.png").write_text("no image")
    assert main(["get_image_size", "set", "list", "sizes"]) == 0
    assert Path("sizes").read_text() == "c.1 7 5\n"
    assert 'Skipping line 1 of "list"' in caplog.text


@pytest.mark.parametrize(
    ("line", "ids", "message"),
    [
        ("set list list", "", "would replace the list"),
        ("set/x plain sizes", "", 'none of the 1 images in "plain"'),
        ("-name_id_file ids set list sizes", "a b 1", 'no number for "c.1" (line 2 of "list")'),
        ("-name_id_file ids set list sizes", "a b 1\nc.1,2", 'ids: line 2 ("c.1,2")'),
        ("-name_id_file ids set list sizes", "a b 1\na b 2", "another number"),
    ],
)
def test_a_fault_leaves_the_files_as_they_were(line, ids, message, caplog):
    Path("ids").write_text(ids)
    Path("plain").write_text("c.1.png c.xml")
    Path("sizes").write_text("old")
    assert main(["get_image_size", *line.split()]) == 1
    assert message in caplog.text
    assert Path("sizes").read_text() == "old"
    assert Path("list").read_text().startswith("x/a b.png")
