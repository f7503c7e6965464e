"""Draws a box around each face that an SSD detector finds in a photo.

    python examples/detect_faces.py deploy.prototxt faces.caffemodel photo.jpg marked.jpg

The defaults suit res10_300x300_ssd, the detector of OpenCV's samples.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from caffelite import CaffeliteError, dnn


def find_faces(
    net: dnn.Net, photo: Image.Image, size: Sequence[int], mean: Sequence[float]
) -> Iterator[tuple[float, list[int]]]:
    """The score and the corners, in pixels, of each detection."""
    bgr = np.asarray(photo)[:, :, ::-1]
    net.setInput(dnn.blobFromImage(bgr, size=size, mean=mean))
    detections = net.forward()
    if detections.shape[:2] + detections.shape[3:] != (1, 1, 7):
        raise SystemExit(f"The model is no SSD: its output has shape {detections.shape}.")
    for _image, _label, score, *corners in detections[0, 0]:
        yield score, np.rint(np.clip(corners, 0, 1) * (photo.size * 2)).astype(int).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("prototxt", "caffemodel", "photo", "output"):
        parser.add_argument(name)
    parser.add_argument("--size", type=int, nargs=2, default=(300, 300), metavar=("W", "H"))
    parser.add_argument(
        "--mean", type=float, nargs=3, default=(104, 177, 123), metavar=tuple("BGR")
    )
    parser.add_argument("--threshold", type=float, default=0.5, help="the score to exceed")
    args = parser.parse_args()

    net = dnn.readNetFromCaffe(args.prototxt, args.caffemodel)
    photo = ImageOps.exif_transpose(Image.open(args.photo)).convert("RGB")
    pen = ImageDraw.Draw(photo)
    for score, box in find_faces(net, photo, args.size, args.mean):
        if score > args.threshold:
            print(f"{score:.2f} at {box}")
            pen.rectangle(box, outline="lime", width=max(photo.width // 300, 1))
    photo.save(args.output)


if __name__ == "__main__":
    try:
        main()
    except (CaffeliteError, OSError) as error:
        raise SystemExit(error) from None
