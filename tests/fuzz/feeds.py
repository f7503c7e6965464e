"""A small valid net for each layer type that reads or writes files, and those files."""

from pathlib import Path

from tests.data import helpers
from tests.data import test_annotated_data as annotated
from tests.data.test_augmentation import RANDOM
from tests.small_nets import layer
from tests.systems import HAS_LEVELDB

_CROP = "crop_size: 4 mirror: true"
_MEMORY = "memory_data_param { batch_size: 2 channels: 3 height: 6 width: 7 }"


def _pairs(kind, block, options, transform=""):
    settings = f'{block} {{ source: "pairs.txt" batch_size: 2 {options} }}'
    return layer(kind, "", "data label", f"{settings} transform_param {{ {transform} }}")


FEEDS = {
    "lmdb": helpers.feed("lmdb", 3, "rand_skip: 2", f'{_CROP} mean_file: "mean.binaryproto"'),
    "leveldb": helpers.feed("leveldb", 3, "", "mean_value: [1, 2, 3]").replace('"db"', '"level"'),
    "images": helpers.feed("images", 2, "new_height: 5 new_width: 9", _CROP, shuffle=True),
    "augmented": helpers.feed("lmdb", 2, "", RANDOM),
    "annotated": annotated.feed(
        2, f"{RANDOM} {annotated.EXPAND} emit_constraint {{ }}", annotated.SAMPLER
    ).replace('"db"', '"boxes"'),
    "segments": _pairs("ImageSegData", "image_data_param", "label_type: PIXEL", _CROP),
    "dense": _pairs("DenseImageData", "dense_image_data_param", "crop_height: 4 crop_width: 4"),
    "edges": _pairs("ImageLabelmapData", "image_data_param", "shuffle: true"),
    "windows": helpers.feed("windows", 4, "context_pad: 1 fg_fraction: 0.5", _CROP),
    "hdf5": helpers.feed("hdf5", 3, shuffle=True),
    "memory": layer("MemoryData", "", "data label", _MEMORY)
    + layer("HDF5Output", "data label", "", 'hdf5_output_param { file_name: "out.h5" }', "save"),
}
if not HAS_LEVELDB:
    del FEEDS["leveldb"]

FILES = {
    "lmdb": ["db/data.mdb", "mean.binaryproto"],
    "images": ["list.txt", "0.png"],
    "annotated": ["boxes/data.mdb"],
    "segments": ["pairs.txt", "classes.png"],
    "edges": ["pairs.txt", "classes.png"],
    "windows": ["windows.txt"],
    "hdf5": ["h5.txt", "0.h5"],
}


def write_files():
    helpers.write_database(helpers.numbered(5))
    if HAS_LEVELDB:
        helpers.write_database(helpers.numbered(5), "leveldb", "level")
    helpers.write_database([annotated.record(), annotated.record(encoded=False)], name="boxes")
    helpers.write_mean(helpers.picture(9).astype(float))
    helpers.write_images(3)
    helpers.write_image("classes.png", helpers.picture(0)[:1])
    Path("pairs.txt").write_text("0.png classes.png\n1.png classes.png\n")
    helpers.write_hdf5(2, 3)
    Path("windows.txt").write_text("# 0\n0.png\n3\n6\n7\n2\n1 0.9 1 1 4 4\n2 0.1 0 2 6 5\n")
