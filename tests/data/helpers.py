"""Small data sets whose pixels tell which record they are, and ways to read them back."""

import os
import signal
import struct
import traceback
from pathlib import Path

import h5py
import lmdb
import numpy as np
import pytest
from PIL import Image

import caffelite
from caffelite.proto.caffe_pb2 import BlobProto, Datum
from tests.systems import needs_leveldb

BACKENDS = ["lmdb", pytest.param("leveldb", marks=needs_leveldb)]
KINDS = [*BACKENDS, "images", "hdf5"]


def picture(number, shape=(3, 6, 7)):
    return np.random.default_rng(number).integers(0, 256, shape, dtype=np.uint8)


def datum(pixels, label=0):
    channels, height, width = pixels.shape
    values = {"data": pixels.tobytes()} if pixels.dtype == np.uint8 else {"float_data": pixels.flat}
    message = Datum(channels=channels, height=height, width=width, label=label, **values)
    return message.SerializeToString()


def idx(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def numbered(count, shape=(3, 6, 7)):
    return [datum(picture(number, shape), number) for number in range(count)]


def open_leveldb(name, **options):
    from caffelite.data.leveldb_backend import plyvel

    return plyvel.DB(name, **options)


def write_database(values, backend="lmdb", name="db"):
    """With the libraries themselves, not with the code under test."""
    records = [(b"%08d" % number, value) for number, value in enumerate(values)]
    if backend == "lmdb":
        with lmdb.open(name, map_size=2**28, sync=False) as env:
            with env.begin(write=True) as txn:
                txn.cursor().putmulti(records)
            used = (env.info()["last_pgno"] + 1) * env.stat()["psize"]
        os.truncate(f"{name}/data.mdb", used)  # On Windows, it is as large as the whole map.
    else:
        with open_leveldb(name, create_if_missing=True, compression="snappy") as database:
            for key, value in records:
                database.put(key, value)
            database.compact_range(start=b"0", stop=b"9")


def read_database(name, backend="lmdb"):
    if backend == "lmdb":
        with lmdb.open(name, readonly=True) as env, env.begin() as txn:
            return {key: Datum.FromString(value) for key, value in txn.cursor()}
    with open_leveldb(name) as database:
        return {key: Datum.FromString(value) for key, value in database}


def write_image(path, pixels):
    """The pixels are grey or BGR, channels first."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels[0] if len(pixels) == 1 else pixels[::-1].transpose(1, 2, 0)).save(path)


def write_images(count, shape=(3, 6, 7)):
    for number in range(count):
        write_image(f"{number}.png", picture(number, shape))
    Path("list.txt").write_text("".join(f"{number}.png {number}\n" for number in range(count)))


def write_hdf5(*row_counts):
    start = 0
    for index, rows in enumerate(row_counts):
        with h5py.File(f"{index}.h5", "w") as file:
            numbers = np.arange(start, start + rows)
            file["data"] = np.reshape([picture(number) for number in numbers], (rows, 3, 6, 7))
            file["label"] = numbers
        start += rows
    Path("h5.txt").write_text("".join(f"{index}.h5\n" for index in range(len(row_counts))))


def write_mean(values, name="mean.binaryproto"):
    blob = BlobProto(shape={"dim": (1, *values.shape)}, data=values.flat)
    Path(name).write_bytes(blob.SerializeToString())


def write_source(kind, count):
    if kind in ("lmdb", "leveldb"):
        write_database(numbered(count), kind)
    elif kind == "images":
        write_images(count)
    else:
        write_hdf5(count // 2, 0, count - count // 2)


def feed(kind, batch, options="", transform="", shuffle=False):
    """The text of a layer that reads what `write_source` wrote."""
    if kind in ("lmdb", "leveldb"):
        options += f" backend: {kind.upper()}" + " cursor: SHUFFLING" * shuffle
    else:
        options += " shuffle: true" * shuffle
    layer_type, block, source = {
        "images": ("ImageData", "image_data_param", "list.txt"),
        "hdf5": ("HDF5Data", "hdf5_data_param", "h5.txt"),
        "windows": ("WindowData", "window_data_param", "windows.txt"),
    }.get(kind, ("Data", "data_param", "db"))
    return f"""layer {{ name: "feed" type: "{layer_type}" top: "data" top: "label"
        {block} {{ source: "{source}" batch_size: {batch} {options} }}
        transform_param {{ {transform} }} }}"""


def make_net(*args, phase=caffelite.TRAIN, seed=1, dtype=np.float32, **kwargs):
    caffelite.set_random_seed(seed)
    return caffelite.Net(feed(*args, **kwargs), phase, dtype=dtype)


def random_net(kind, batch, **kwargs):
    """With all the randomness that this kind of layer has."""
    options, transform = (
        ("", "") if kind == "hdf5" else ("rand_skip: 5", "crop_size: 4 mirror: true")
    )
    return make_net(kind, batch, options, transform, **{"shuffle": True, **kwargs})


def take(net, passes=1):
    """The data and the labels of some passes, end to end."""
    batches = [{name: array.copy() for name, array in net.forward().items()} for _ in range(passes)]
    return tuple(np.concatenate([batch[name] for batch in batches]) for name in ("data", "label"))


def labels(net, passes=1):
    return take(net, passes)[1].tolist()


def assert_same(first, second):
    for one, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def in_forked_child(check):
    """Run a check in a child, and fail if it fails or hangs."""
    pid = os.fork()
    if pid == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            check()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 0
