"""Label maps, and the files that give an image's boxes: Pascal VOC's XML, COCO's JSON, or text."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from caffelite.data.lists import NUMBER, Line
from caffelite.errors import DataError, DefinitionError, located, suggestion
from caffelite.formats.files import read_text
from caffelite.limits import MAX_PROTOTXT_BYTES
from caffelite.logs import logger
from caffelite.proto.caffe_pb2 import LabelMap
from caffelite.proto.text import parse_text

_LARGEST = 1e9  # Of any number here. It fits an int32, and a float32 with room to spare.
_FLAGS = {"": False, "0": False, "1": True, "false": False, "true": True, "unspecified": False}
_JSON_MARKS = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\n]')  # A brace in a string does not count.
_NOT_UTF_8 = "\ufffd"  # Stands for such bytes. They do no harm in a <path>, where most of them are.
_LINE = object()  # The key under which a JSON object keeps the line that it starts on.


class Box(NamedTuple):
    place: str  # Such as "line 3".
    label: int
    corners: tuple[float, ...]  # x1, y1, x2 and y2, in pixels.
    is_difficult: bool = False

    def __str__(self) -> str:
        return "{}: the box from ({:g}, {:g}) to ({:g}, {:g})".format(self.place, *self.corners)


class Annotations(NamedTuple):
    boxes: list[Box]
    size: tuple[float, float] | None = None  # The image's height and width, if the file has them.


class Labels:
    """A label map's names and numbers."""

    def __init__(self, path: str, *, strict: bool) -> None:
        """If `strict`, no name or number may come twice."""
        self._path, message = path, LabelMap()
        self._by_name: dict[str, int] = {}
        text = read_text(path, "label map", MAX_PROTOTXT_BYTES)
        with located(file=path):
            try:
                parse_text(text, message)
            except DefinitionError as error:
                example = 'item { name: "dog" label: 1 }'
                raise DefinitionError(f"{error} A label map has blocks like {example}") from None
            self._add_items(message, strict)

    def _add_items(self, message: LabelMap, strict: bool) -> None:
        if not message.item:
            raise DefinitionError("the label map has no item")
        self._numbers: set[int] = set()
        for index, item in enumerate(message.item, 1):
            if not (item.HasField("name") and item.HasField("label")):
                raise DefinitionError(f"item {index} needs both a name and a label")
            item.name = _composed(item.name)
            if strict and (item.name in self._by_name or item.label in self._numbers):
                raise DefinitionError(
                    f'item {index} ("{item.name}", {item.label}) repeats a name or a label'
                )
            if self._by_name.get(item.name, item.label) != item.label:
                logger.warning('%s: "%s" has two labels; the later counts', self._path, item.name)
            self._by_name[item.name] = item.label
            self._numbers.add(item.label)

    def of_name(self, name: str, place: str) -> int:
        if (name := _composed(name)) not in self._by_name:
            advice = " Save the file as UTF-8." if _NOT_UTF_8 in name else ""
            raise DataError(
                f'{place}: the name "{name[:100]}" is not in the label map "{self._path}".'
                + (advice or suggestion(name, self._by_name))
            )
        return self._by_name[name]

    def of_number(self, number: float, place: str) -> int:
        if number not in self._numbers:
            raise DataError(f'{place}: the label {number:g} is not in the label map "{self._path}"')
        return int(number)


def _composed(name: str) -> str:
    """macOS stores an accent as a character of its own, and other systems do not."""
    return unicodedata.normalize("NFC", name)


def read_annotations(path: str, kind: str, labels: Labels) -> Annotations:
    """`kind` is a key of READERS."""
    text = read_text(path, "annotation file", MAX_PROTOTXT_BYTES)
    with located(file=path):
        annotations = READERS[kind](re.sub("[\udc80-\udcff]", _NOT_UTF_8, text), labels)
        _check_corners(annotations.boxes)
    return annotations


def _check_corners(boxes: list[Box]) -> None:
    values = [value for box in boxes for value in box.corners]
    if any(value % 1 for value in values) and max(values) <= 1:
        raise DataError(f"{boxes[0]} is in fractions, as YOLO has them; write it in pixels")
    for box in boxes:
        x1, y1, x2, y2 = box.corners
        if x2 < x1 or y2 < y1:
            raise DataError(f"{box} is turned inside out; the top left corner comes first")


def _number(value: object, name: str, place: str) -> float:
    text = str(value).strip()
    if value is None or not text:
        raise DataError(f"{place}: {name} is missing")
    if not (NUMBER.fullmatch(text) and abs(float(text)) <= _LARGEST):
        raise DataError(f'{place}: {name} is "{text[:40]}", not a number such as 12 or 12.5')
    return float(text)


def _flag(value: object, name: str, place: str) -> bool:
    text = "" if value is None else str(value).strip().lower().removesuffix(".0")
    if text not in _FLAGS:
        raise DataError(f'{place}: {name} is "{text[:40]}", not 0 or 1')
    return _FLAGS[text]


def _size(field: Callable[[str], object], place: str) -> tuple[float, float] | None:
    """Some labelling tools write zeros when they do not know it."""
    height, width = (_number(field(name) or 0, name, place) for name in ("height", "width"))
    return (height, width) if min(height, width) >= 1 else None


# Pascal VOC


def _read_xml(text: str, labels: Labels) -> Annotations:
    root, places = _parse_xml(text)
    if root.tag != "annotation":
        raise DataError(
            f"{places[root]}: Pascal VOC's XML starts with <annotation>, not <{root.tag}>"
        )
    for other in (child for child in root if child.tag != "object"):
        if (stray := next(other.iter("bndbox"), None)) is not None:
            raise DataError(
                f"{places[stray]}: this <bndbox> would be lost; it must be in an <object> that is "
                "directly in <annotation>"
            )
    size = root.find("size")
    return Annotations(
        [box for each in root.iterfind("object") for box in _xml_boxes(each, places, labels)],
        None if size is None else _size(size.findtext, places[size]),
    )


def _parse_xml(text: str) -> tuple[Element, dict[Element, str]]:
    """The tree, and each element's line, which ElementTree's own parser does not keep."""
    parser, builder = expat.ParserCreate("utf-8"), TreeBuilder()
    places: dict[Element, str] = {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        places[builder.start(tag, attributes)] = f"line {parser.CurrentLineNumber}"

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(text.encode(), True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise DataError(f"line {error.lineno}: this is not XML: {reason}") from None
    return builder.close(), places


def _xml_boxes(item: Element, places: dict[Element, str], labels: Labels) -> Iterator[Box]:
    """Only the object's own boxes: a person's <part> has others."""
    name, frames = item.find("name"), item.findall("bndbox")
    if name is None or not frames:
        raise DataError(f"{places[item]}: an <object> needs a <name> and a <bndbox>")
    label = labels.of_name((name.text or "").strip(), places[name])
    is_difficult = _flag(item.findtext("difficult"), "difficult", places[item])
    for frame in frames:
        tags, place = ("xmin", "ymin", "xmax", "ymax"), places[frame]
        corners = tuple(_number(frame.findtext(tag), tag, place) for tag in tags)
        yield Box(place, label, corners, is_difficult)


# COCO, split into a file for each image


def _read_json(text: str, labels: Labels) -> Annotations:
    lines = _lines_of_objects(text)
    try:
        content = json.loads(text, object_hook=lambda fields: fields | {_LINE: next(lines)})
    except (ValueError, RecursionError) as error:
        raise DataError(f"this is not JSON: {error}") from None
    fields = content if isinstance(content, dict) else {}
    items, image = fields.get("annotation", []), fields.get("image", {})
    is_known = fields.keys() & {"annotation", "image"} and "annotations" not in fields
    if not (is_known and isinstance(items, list) and isinstance(image, dict)):
        raise DataError(
            'each image needs a file of its own, of the form {"image": {"height": 9, "width": 9}, '
            '"annotation": [{"category_id": 1, "bbox": [x, y, width, height]}]}'
        )
    boxes = [
        _json_box(item, _json_place(item, f"annotation {number}"), labels)
        for number, item in enumerate(items, 1)
    ]
    return Annotations(boxes, _size(image.get, _json_place(image, "image")))


def _lines_of_objects(text: str) -> Iterator[int]:
    """Where each object starts, in the order in which they end, as the parser hands them over."""
    line, starts = 1, []
    for mark in _JSON_MARKS.finditer(text):
        if mark[0] == "\n":
            line += 1
        elif mark[0] == "{":
            starts.append(line)
        elif mark[0] == "}":
            yield starts.pop()


def _json_place(item: Any, name: str) -> str:
    """A whole file may be one line, so the name is needed too."""
    return f"line {item[_LINE]}, {name}" if isinstance(item, dict) and _LINE in item else name


def _json_box(item: Any, place: str, labels: Labels) -> Box:
    bbox = item.get("bbox") if isinstance(item, dict) and "category_id" in item else None
    if not (isinstance(bbox, list) and len(bbox) == 4):
        raise DataError(f'{place}: it needs a "category_id", and a "bbox" of four numbers')
    x, y, width, height = (_number(value, "a value of bbox", place) for value in bbox)
    name = str(item["category_id"])
    if isinstance(item["category_id"], float):  # A table's column of numbers is often saved so.
        name = name.removesuffix(".0")
    label = labels.of_name(name, place)
    is_crowd = _flag(item.get("iscrowd"), "iscrowd", place)
    return Box(place, label, (x, y, x + width, y + height), is_crowd)


# Text


def _read_txt(text: str, labels: Labels) -> Annotations:
    lines = (Line(number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    return Annotations([_txt_box(line, labels) for line in lines if line.text])


def _txt_box(line: Line, labels: Labels) -> Box:
    words, place = line.text.split(), f"line {line.number}"
    if len(words) != 5 or not all(map(NUMBER.fullmatch, words)):
        raise line.fault("write five numbers with spaces between them: label x1 y1 x2 y2")
    label, *corners = (_number(word, "a value", place) for word in words)
    return Box(place, labels.of_number(label, place), tuple(corners))


READERS: dict[str, Callable[[str, Labels], Annotations]] = {
    "xml": _read_xml,
    "json": _read_json,
    "txt": _read_txt,
}
