"""Times blobFromImage under caffelite.dnn and cv2.dnn, which take turns in one process.

python -m benchmarks.blob_from_image
"""

from __future__ import annotations

from functools import partial

import cv2
import numpy as np

from benchmarks.models_vs_opencv import shortest_times
from caffelite import dnn

CASES = [
    ((480, 640, 3), (300, 300), np.uint8),
    ((1080, 1920, 3), (224, 224), np.uint8),
    ((100, 100, 3), (227, 227), np.uint8),
    ((480, 640), (300, 300), np.uint8),
    ((64, 64), (28, 28), np.uint8),
    ((480, 640, 3), (300, 300), np.float32),
    ((1080, 1920, 3), (224, 224), np.float32),
    ((2160, 3840, 3), (224, 224), np.float32),
]


def main() -> None:
    print(f"| Image | Size | caffelite, us | OpenCV {cv2.__version__}, us | Ratio |")
    print("|---|---|--:|--:|--:|")
    for shape, size, dtype in CASES:
        image = np.random.default_rng(0).uniform(0, 255, shape).astype(dtype)
        calls = [
            partial(m.blobFromImage, image, 0.5, size, (104, 117, 123)) for m in (dnn, cv2.dnn)
        ]
        ours, theirs = (1e3 * ms for ms in shortest_times(calls, rounds=5))
        before, after = (" x ".join(map(str, sides)) for sides in (shape, size))
        times = f"{ours:.3g} | {theirs:.3g} | {ours / theirs:.2f}"
        print(f"| {before}, {image.dtype} | {after} | {times} |")


if __name__ == "__main__":
    main()
