"""A sheet of test images, each with what the net takes it for."""

from __future__ import annotations

from PIL import Image, ImageDraw, ImageFont

from caffelite.core.storage import Array
from caffelite.formats.files import atomic_write

_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
_COLUMNS, _ROWS = 8, 4
_SIDE, _MARGIN, _LINE = 112, 16, 18  # In pixels.
_RIGHT, _WRONG = "#14632e", "#c01c28"


def draw(path: str, images: Array, labels: Array, probabilities: Array) -> None:
    """The first images, as they come. A wrong prediction is red, with the true class under it."""
    width, height = _SIDE + _MARGIN, _SIDE + 2 * _LINE + _MARGIN
    sheet = Image.new("RGB", (_COLUMNS * width + _MARGIN, _ROWS * height + _MARGIN), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for index, image in enumerate(images[: _COLUMNS * _ROWS]):
        left, top = _MARGIN + index % _COLUMNS * width, _MARGIN + index // _COLUMNS * height
        enlarged = Image.fromarray(image).resize((_SIDE, _SIDE), Image.Resampling.NEAREST)
        sheet.paste(enlarged, (left, top))
        guess, truth = int(probabilities[index].argmax()), int(labels[index])
        caption = f"{_CLASSES[guess]} {probabilities[index, guess]:.0%}"
        pen.text((left, top + _SIDE + 2), caption, _RIGHT if guess == truth else _WRONG, font)
        if guess != truth:
            pen.text((left, top + _SIDE + 2 + _LINE), f"label: {_CLASSES[truth]}", "black", font)
    with atomic_write(path) as temporary:
        sheet.save(temporary, "PNG")
