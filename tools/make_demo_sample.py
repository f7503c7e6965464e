"""Make the sample that `caffelite demo` bundles, from Debian's dataset-fashion-mnist."""

from pathlib import Path

import numpy as np

from caffelite.data.idx import read_idx

SOURCE = Path("/usr/share/datasets/fashion-mnist")
TARGET = Path(__file__).parents[1] / "caffelite/cli/demo/fashion-mnist.npz"
PARTS = {"train": ("train", 3400), "test": ("t10k", 1000)}  # As many as fit into 2 MB.

if __name__ == "__main__":
    arrays = {
        f"{part}_{kind}s": read_idx(SOURCE / f"{stem}-{kind}s-idx{axes}-ubyte.gz", kind)[:count]
        for part, (stem, count) in PARTS.items()
        for kind, axes in (("image", 3), ("label", 1))
    }
    np.savez_compressed(TARGET, **arrays)
    print(f"{TARGET}: {TARGET.stat().st_size:,} bytes")
