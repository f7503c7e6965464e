"""A made-up detection data set: coloured shapes among clutter, as JPEG and Pascal VOC files."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ["disc", "triangle", "star"]
_RADII = {"disc": [1] * 40, "triangle": [1] * 3, "star": [1, 0.45] * 5}  # Of each corner.
_OBJECT = """  <object>
    <name>{}</name>
    <bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>
  </object>
"""


def write_data_set(folder: Path, counts: dict[str, int], seed: int) -> dict[str, list[Path]]:
    """Also writes a label map, and a list for each part. Returns each part's images."""
    rng, parts = np.random.default_rng(seed), {}
    for part, count in counts.items():
        (folder / part).mkdir(parents=True, exist_ok=True)
        parts[part] = [folder / part / f"{number}.jpg" for number in range(count)]
        for path in parts[part]:
            image, annotation = _scene(rng)
            image.save(path, quality=90)
            path.with_suffix(".xml").write_text(annotation)
        lines = (f"{part}/{number}.jpg {part}/{number}.xml\n" for number in range(count))
        (folder / f"{part}.txt").write_text("".join(lines))
    items = (f'item {{ name: "{name}" label: {n} }}\n' for n, name in enumerate(CLASSES, 1))
    (folder / "labels.prototxt").write_text("".join(items))
    return parts


def _scene(rng: np.random.Generator) -> tuple[Image.Image, str]:
    width, height = size = int(rng.integers(150, 196)), int(rng.integers(120, 166))
    image = Image.fromarray(rng.integers(40, 216, (3, 4, 3), np.uint8)).resize(size)
    pen = ImageDraw.Draw(image)
    for _ in range(6):
        pen.line(
            (rng.random((2, 2)) * size).ravel().tolist(), _colour(rng), int(rng.integers(1, 4))
        )
    text = f"<annotation>\n  <size><width>{width}</width><height>{height}</height></size>\n"
    boxes = np.empty((0, 4))
    for name in rng.choice(CLASSES, rng.integers(1, 6)):
        corners = _outline(rng, name, size)
        box = np.rint([*corners.min(0), *corners.max(0)]).astype(int)
        if not ((box[:2] < boxes[:, 2:]) & (box[2:] > boxes[:, :2])).all(1).any():
            pen.polygon(corners.ravel().tolist(), _colour(rng))
            boxes, text = np.vstack([boxes, box]), text + _OBJECT.format(name, *box)
    return image, text + "</annotation>\n"


def _outline(rng: np.random.Generator, name: str, size: tuple[int, int]) -> np.ndarray:
    """Turned, stretched and placed at random, inside the image."""
    radii = np.array(_RADII[name])[:, None] * rng.uniform(15, 45) * rng.uniform(0.8, 1.2, 2)
    angles = 2 * np.pi * (np.arange(len(radii)) / len(radii) + rng.random())
    corners = radii * np.column_stack([np.cos(angles), np.sin(angles)])
    return corners + rng.uniform(-corners.min(0), size - corners.max(0))


def _colour(rng: np.random.Generator) -> tuple[int, ...]:
    return tuple(rng.integers(256, size=3).tolist())
