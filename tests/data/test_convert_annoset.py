"""convert_annoset, on the three kinds of annotation file."""

import json
from pathlib import Path

import lmdb
import numpy as np
import pytest
from PIL import Image

import caffelite
from caffelite.cli import main
from caffelite.formats.images import decode_image
from caffelite.proto.caffe_pb2 import AnnotatedDatum
from tests.data import helpers

LABEL_MAP = """item { name: "none" label: 0 }
item { name: "dog" label: 1 display_name: "Dog" }  item { name: "18" label: 2 }"""
XML = """<annotation><folder>C:\\bilder\\größe</folder>
<size><width>40</width><height>20</height><depth>3</depth></size>
<object><name>18</name><difficult>0</difficult>
  <part><name>head</name><bndbox><xmin>9</xmin></bndbox></part>
  <bndbox><xmin>4</xmin><ymin>2</ymin><xmax>20</xmax><ymax>15</ymax></bndbox></object>
<object><name> dog </name>
  <bndbox><ymax>20</ymax><xmax>40</xmax><ymin>5.5</ymin><xmin>0</xmin></bndbox>
  <difficult>1</difficult></object>
<object><name>18</name>
  <bndbox><xmin>10</xmin><ymin>10</ymin><xmax>30</xmax><ymax>12</ymax></bndbox></object>
</annotation>"""
ITEMS = [(18, [4, 2, 16, 13], 0), ("dog", [0, 5.5, 40, 14.5], 1), (18, [10, 10, 20, 2], 0)]
JSON = json.dumps(
    {
        "image": {"height": 20, "width": 40},
        "annotation": [{"category_id": c, "bbox": b, "iscrowd": crowd} for c, b, crowd in ITEMS],
    }
)
TXT = "2 4 2 20 15\n\n1\t0 5.5 40 20\n2 10 10 30 12"
FRACTIONS = '{"annotation": [{"category_id": 18, "bbox": [0, 0, 0.5, 1]}]}'
FILES = {"xml": XML, "json": JSON, "txt": TXT}
ROWS = [[2, 0, 0.1, 0.1, 0.5, 0.75, 0], [2, 1, 0.25, 0.5, 0.75, 0.6, 0], [1, 0, 0, 0.275, 1, 1, 1]]


@pytest.fixture(autouse=True)
def files():
    helpers.write_image("set/a b.png", helpers.picture(0, (3, 20, 40)))
    Path("map").write_text(LABEL_MAP)
    Path("list").write_text("a b.png a.ann\n")


def convert(content=XML, flags="", kind="xml"):
    Path("set/a.ann").write_bytes(content if isinstance(content, bytes) else content.encode())
    detection = f"--anno_type=detection --label_type={kind} --label_map_file=map"
    return main(f"convert_annoset {detection} {flags} set/ list db".split())


def stored():
    with lmdb.open("db", readonly=True) as env, env.begin() as txn:
        return {key: AnnotatedDatum.FromString(value) for key, value in txn.cursor()}


def rows_of(record):
    return [
        [group.group_label, each.instance_id, *(value for _, value in each.bbox.ListFields())]
        for group in record.annotation_group
        for each in group.annotation
    ]


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("cp1252"),
    ],
    ids=["clean", "notepad", "ansi"],
)
def test_boxes_are_grouped_by_label_as_fractions(kind, saved, caplog):
    assert convert(saved(FILES[kind]), "--check_label=True --encoded=False", kind) == 0
    ((key, record),) = stored().items()
    expected = np.array(ROWS)
    expected[:, -1] *= kind != "txt"
    np.testing.assert_allclose(rows_of(record), expected, rtol=1e-6)
    assert (key, record.HasField("type")) == (b"00000000_a b.png", True)
    assert record.datum.data == helpers.picture(0, (3, 20, 40)).tobytes()
    assert not [each for each in caplog.records if each.levelname == "WARNING"]


@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        ("-resize_height 7 -resize_width 9 -gray", (7, 9, 1)),
        ("-min_dim 30 -resize_height 7 -resize_width 9", (30, 60, 3)),
        ("-min_dim 30 -max_dim 50", (25, 50, 3)),
        ("-min_dim 10 -max_dim 50", (20, 40, 3)),
    ],
)
def test_resizing_leaves_the_fractions(flags, shape):
    assert convert(TXT, f"-encoded {flags}", "txt") == 0
    (record,) = stored().values()
    assert decode_image(record.datum.data, None).shape == shape
    np.testing.assert_allclose(rows_of(record)[0], ROWS[0], rtol=1e-6)


@pytest.mark.parametrize("backend", helpers.BACKENDS)
def test_shuffled_images_keep_their_boxes_on_the_way_to_a_net(backend):
    for n in range(12):
        helpers.write_image(f"set/{n}.png", np.full((3, 20, 40), n, np.uint8))
        Path(f"set/{n}.txt").write_text(f"1 {n} 0 40 20")
    Path("list").write_text("".join(f"{n}.png {n}.txt\n" for n in range(12)))
    assert convert("", f"-shuffle -backend {backend}", "txt") == 0
    text = f"""layer {{ type: "AnnotatedData" top: "data" top: "label"
        data_param {{ source: "db" batch_size: 12 backend: {backend.upper()} }} }}"""
    tops = caffelite.Net(text, caffelite.TEST).forward()
    numbers = tops["data"][:, 0, 0, 0].tolist()
    assert sorted(numbers) == list(range(12)) != numbers
    np.testing.assert_allclose(tops["label"][0, 0, :, 3] * 40, numbers, atol=1e-5)


@pytest.mark.parametrize("flags", ["", "-encoded", "-encoded -min_dim 40"])
def test_boxes_are_those_of_the_upright_photograph(flags):
    upright, exif = np.zeros((20, 40, 3), np.uint8), Image.Exif()
    upright[:10, :10], exif[0x112] = 255, 6  # To be shown turned to the right.
    Image.fromarray(np.rot90(upright)).save("set/turned.jpg", exif=exif, quality=100)
    Path("list").write_text("turned.jpg a.ann")
    assert convert("1 0 0 10 10", flags, "txt") == 0
    text = """layer { type: "AnnotatedData" top: "data" top: "label"
        transform_param { resize_param { height: 20 width: 40 } }
        data_param { source: "db" backend: LMDB batch_size: 1 } }"""
    tops = caffelite.Net(text, caffelite.TEST).forward()
    np.testing.assert_array_equal(tops["data"][0, 0] > 128, upright[:, :, 0] > 128)
    assert tops["label"][0, 0, 0, 3:7].tolist() == [0, 0, 0.25, 0.5]


def test_classification_is_the_default():
    Path("list").write_text("a b.png 7")
    assert main(["convert_annoset", "set/", "list", "db"]) == 0
    (record,) = stored().values()
    assert (record.datum.label, record.HasField("type")) == (7, False)


@pytest.mark.parametrize(
    ("old", "new", "warning", "first"),
    [
        (
            ">20</xmax",
            ">44</xmax",
            "a.ann: line 5: the box from (4, 2) to (44, 15) reaches out",
            1.1,
        ),
        (">20</xmax", ">4</xmax", "a.ann: line 5: the box from (4, 2) to (4, 15) has no area", 0.1),
        ("<width>40", "<width>80", "80 wide and 20 high, but that is 40 wide", 0.25),
        (">40</width><height>20", ">20</width><height>40", "EXIF", 1),
        ("<width>40", "<width>0", "", 0.5),
    ],
)
def test_doubtful_boxes_are_stored_with_a_warning(old, new, warning, first, caplog):
    assert convert(XML.replace(old, new)) == 0
    (record,) = stored().values()
    assert len(rows_of(record)) == 3
    assert rows_of(record)[0][4] == pytest.approx(first)
    assert warning in caplog.text


def test_missing_files(caplog):
    Path("list").write_text('"a b.png" a.ann\ngone.png a.ann\n"a b.png" gone.ann')
    assert convert() == 0
    counts = {key[:8]: len(rows_of(record)) for key, record in stored().items()}
    assert counts == {b"00000000": 3, b"00000002": 0}
    assert 'line 3 of "list": "set/gone.ann" does not exist' in caplog.text
    assert 'Skipping line 2 of "list"' in caplog.text


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("xml", "dog", "Dog", 'line 6: the name "Dog" is not in the label map "map". Did you mean'),
        ("xml", ">30<", ">3<", "line 10: the box from (10, 10) to (3, 12) is turned inside out"),
        ("xml", "5.5", "5,5", 'line 7: ymin is "5,5", not a number'),
        ("xml", "<xmin>0</xmin>", "", "line 7: xmin is missing"),
        ("xml", "<name> dog </name>", "", "line 6: an <object> needs a <name>"),
        ("xml", "<difficult>1", "<difficult>hard", 'line 6: difficult is "hard"'),
        ("xml", "head", "R&D", "line 4: this is not XML"),
        ("xml", "annotation>", "annotations>", "line 1: Pascal VOC's XML starts with <annotation>"),
        ("xml", XML, JSON, "line 1: this is not XML"),
        ("json", '"dog"', "19", 'line 1, annotation 2: the name "19" is not in the label map'),
        ("json", "20, 2]", "-20, 2]", "line 1, annotation 3: the box from (10, 10) to (-10, 12)"),
        ("json", "14.5", "NaN", 'line 1, annotation 2: a value of bbox is "nan"'),
        ("json", ", 13]", "]", 'line 1, annotation 1: it needs a "category_id", and a "bbox"'),
        ("json", '"annotation"', '"annotations"', "each image needs a file of its own"),
        ("json", "}]}", "}]", "this is not JSON"),
        ("txt", "1\t", "3\t", 'line 3: the label 3 is not in the label map "map"'),
        ("txt", "2 4 2", "2,4,2", 'line 1 ("2,4,2 20 15"): write five numbers'),
        (
            "txt",
            TXT,
            "2 .5 .5 .2 .4",
            "line 1: the box from (0.5, 0.5) to (0.2, 0.4) is in fractions",
        ),
        (
            "json",
            JSON,
            FRACTIONS,
            "line 1, annotation 1: the box from (0, 0) to (0.5, 1) is in frac",
        ),
        ("xml", "object>", "Object>", "line 4: this <bndbox> would be lost"),
        ("xml", "</size>", "</size><bndbox/>", "line 2: this <bndbox> would be lost"),
    ],
)
def test_a_fault_names_its_file_and_place_and_no_database_is_made(kind, old, new, message, caplog):
    assert convert(FILES[kind].replace(old, new), kind=kind) == 1
    assert f"set/a.ann: {message}" in caplog.text
    assert sorted(path.name for path in Path().iterdir()) == ["list", "map", "set"]


@pytest.mark.parametrize(
    ("listed", "written"), [("caf\xe9", "cafe\u0301"), ("cafe\u0301", "caf\xe9"), ("7", 7.0)]
)
def test_a_name_in_another_spelling(listed, written):
    Path("map").write_text(LABEL_MAP.replace("dog", listed), "utf-8")
    assert convert(JSON.replace('"dog"', json.dumps(written)), kind="json") == 0
    (record,) = stored().values()
    np.testing.assert_allclose(rows_of(record), ROWS, rtol=1e-6)


def test_the_line_of_a_fault_in_json_that_has_braces_in_its_strings(caplog):
    text = r"""{"annotation": [
        {"category_id": 18, "bbox": [1, 1, 2, 2], "note": "}\"{{\\", "mask": {"size": {}}},
        {"mask":
           {"counts": "}"},
         "category_id": 19, "bbox": [1, 1, 2, 2]}]}"""
    assert convert(text, kind="json") == 1
    assert 'set/a.ann: line 3, annotation 2: the name "19"' in caplog.text


def test_all_faulty_files_are_listed_at_once(caplog):
    Path("set/b.ann").write_text(XML.replace("dog", "cat"))
    Path("set/c.ann").write_text(XML)
    Path("list").write_text("".join(f"a b.png {name}.ann\n" for name in "abc"))
    assert convert("") == 1
    starts = [message.split(":")[0].split(" annotation")[0] for message in caplog.messages]
    assert starts == ["set/a.ann", "set/b.ann", "2 of 3"]  # The log would escape a line break.


@pytest.mark.parametrize("kind", ["xml", "json"])
def test_a_name_in_another_encoding_is_not_taken_for_a_misspelling(kind, caplog):
    Path("map").write_text(LABEL_MAP.replace("dog", "bär"), "utf-8")
    assert convert(FILES[kind].replace("dog", "bär").encode("cp1252"), kind=kind) == 1
    assert 'is not in the label map "map". Save the file as UTF-8.' in caplog.text


def test_a_table_saves_its_flags_as_floats():
    assert convert(JSON.replace("0}", "0.0}").replace("1}", "1.0}"), kind="json") == 0
    (record,) = stored().values()
    np.testing.assert_allclose(rows_of(record), ROWS, rtol=1e-6)


def test_boxes_under_another_key_do_not_vanish_unnoticed(caplog):
    assert convert(JSON.replace('"annotation"', '"objects"'), kind="json") == 0
    assert "No annotation file has a box" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dog\ncat", "A label map has blocks like item {"),
        ('item { name: "dog" id: 1 }', '"id"'),
        ('item { name: "dog" }', "map: item 1 needs both a name and a label"),
        (LABEL_MAP + 'item { name: "cat" label: 1 }', 'item 4 ("cat", 1) repeats'),
        ('item { name: "\\344" label: 1 }', "map: "),
        ("# nothing", "has no item"),
    ],
)
def test_a_bad_label_map(text, message, caplog):
    Path("map").write_text(text)
    assert convert(flags="-check_label") == 1
    assert message in caplog.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-anno_type detection set/", "needs -label_map_file"),
        ("-label_map_file map set/", "add -anno_type detection"),
        ("-label_map_file map -anno_type detection set/", "none of the annotation files exists"),
    ],
)
def test_flags_that_do_not_fit(line, message, caplog):
    assert main(f"convert_annoset {line} list db".split()) == 1
    assert message in caplog.text
