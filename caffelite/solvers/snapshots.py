"""Snapshots on disk: their names, and writing each pair of files so that it is whole or absent."""

from __future__ import annotations

import filecmp
import ntpath
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from caffelite import system
from caffelite.core.blob import Blob
from caffelite.errors import CaffeliteError, FileError, located
from caffelite.formats.files import atomic_write, file_name
from caffelite.logs import logger
from caffelite.net import Net
from caffelite.net.net import engine_of
from caffelite.net.weights import save_weights, save_weights_hdf5
from caffelite.proto.caffe_pb2 import NetParameter, SolverParameter, SolverState
from caffelite.solvers.state_files import encode_binary, encode_hdf5

_LONGEST_ENDING = f"_iter_{2**31}.solverstate.h5"


class Snapshot(NamedTuple):
    """What a pair of files is written from."""

    param: SolverParameter
    net: Net
    header: SolverState
    history: Sequence[Blob]

    @property
    def is_hdf5(self) -> bool:
        return self.param.snapshot_format == SolverParameter.HDF5

    def file_names(self, prefix: str) -> tuple[str, str]:
        """Of the weights, and of the state."""
        stem, ending = f"{prefix}_iter_{self.header.iter}", ".h5" if self.is_hdf5 else ""
        return f"{stem}.caffemodel{ending}", f"{stem}.solverstate{ending}"


def is_wanted(param: SolverParameter, solver_file: str | None) -> bool:
    """Whether the definition gives a place for snapshots, or asks for any under its file's name."""
    has_last = bool(solver_file) and param.snapshot_after_train
    return bool(param.snapshot_prefix or param.snapshot or param.monitor or has_last)


def prefix_of(param: SolverParameter, solver_file: str | None) -> str:
    """With no prefix, or a folder for one, snapshots take the name of the solver's file."""
    prefix, named = param.snapshot_prefix, os.path.splitext(solver_file or "solver")[0]
    if prefix.endswith(("/", os.sep)) or os.path.isdir(prefix):
        return os.path.join(prefix, os.path.basename(named))
    return file_name(prefix or named, "snapshot_prefix")


def prepare_folder(prefix: str) -> None:
    """Make the folder, and show that files of these names can be written in it."""
    folder, name = os.path.split(prefix)
    if folder.startswith("~") and not os.path.isdir(folder):
        raise FileError(f'snapshot_prefix "{prefix}": only a shell expands ~. Write the full path.')
    try:
        os.makedirs(folder or ".", exist_ok=True)
        with tempfile.NamedTemporaryFile("wb", 0, dir=folder or ".", prefix=".") as probe:
            probe.write(b"\0")
        if not system.name_fits(folder or ".", name + _LONGEST_ENDING):
            raise FileError(f'snapshot_prefix "{prefix}" is too long for a file name')
    except OSError as error:
        raise _folder_error(folder, error) from error


def _folder_error(folder: str, error: OSError) -> FileError:
    return FileError(
        f'cannot write snapshots in the folder "{folder or "."}": {error.strerror}. '
        "Change snapshot_prefix."
    )


def newest(prefix: str) -> str | None:
    """The solverstate of this prefix with the highest iteration."""
    folder, name = os.path.split(prefix)
    pattern = re.compile(re.escape(name) + r"_iter_([0-9]+)\.solverstate(\.h5)?")
    entries = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
    found = [(int(m[1]), os.path.join(folder, m[0])) for m in map(pattern.fullmatch, entries) if m]
    return max(found, key=lambda each: (each[0], os.path.getmtime(each[1])))[1] if found else None


def rehearse(prefix: str, snapshot: Snapshot) -> None:
    """Write a snapshot in a hidden folder and delete it, to learn now what would stop one later.

    No list of checks would be as sure: limits of the formats, of the disk and of a quota all show.
    """
    folder, name = os.path.split(prefix)
    try:
        with tempfile.TemporaryDirectory(".tmp", ".", folder or ".") as hidden:
            _write_files(os.path.join(hidden, name), snapshot)
    except OSError as error:
        raise _folder_error(folder, error) from error
    except CaffeliteError as error:
        error.file = None  # It is the hidden one.
        error.args = (f'a trial snapshot for the prefix "{prefix}" has failed: {error.args[0]}',)
        raise


def write(prefix: str, snapshot: Snapshot) -> None:
    kind = "HDF5" if snapshot.is_hdf5 else "binary proto"
    weights_file, state_file = snapshot.file_names(prefix)
    logger.info("Snapshotting to %s file %s", kind, weights_file)
    logger.info("Snapshotting solver state to %s file %s", kind, state_file)
    _write_files(prefix, snapshot)


def write_best(prefix: str, param: SolverParameter, net: Net, is_first: bool) -> None:
    """An earlier run's best is set aside, since this run's first may be random weights."""
    is_hdf5 = param.snapshot_format == SolverParameter.HDF5
    ending = ".caffemodel.h5" if is_hdf5 else ".caffemodel"
    name, earlier = f"{prefix}_best{ending}", f"{prefix}_earlier_best{ending}"
    with atomic_write(name) as new_weights:
        _save_weights(net, new_weights, name, is_hdf5=is_hdf5, diffs=False)
        if is_first and os.path.isfile(name) and not _same_content(new_weights, name):
            logger.warning("%s is from an earlier run. It is renamed to %s.", name, earlier)
            os.replace(name, earlier)
    logger.info("The best weights are in %s", name)


def _write_files(prefix: str, snapshot: Snapshot) -> None:
    """Both files are written in full before either gets its name, and the state gets it last."""
    weights_file, state_file = snapshot.file_names(prefix)
    encode = encode_hdf5 if snapshot.is_hdf5 else encode_binary
    pieces = encode(snapshot.header, weights_file, snapshot.history)
    with atomic_write(state_file) as new_state:
        with new_state.open("wb") as stream:
            stream.writelines(pieces)
            stream.flush()
            os.fsync(stream.fileno())  # Some disks admit only now that they are full.
        with atomic_write(weights_file) as new_weights:
            is_hdf5, diffs = snapshot.is_hdf5, snapshot.param.snapshot_diff
            _save_weights(snapshot.net, new_weights, weights_file, is_hdf5=is_hdf5, diffs=diffs)
            # An earlier run's state must never stand beside weights that are not its own.
            if os.path.exists(state_file) and not _same_content(new_weights, weights_file):
                os.unlink(state_file)


def _save_weights(net: Net, temporary: Path, name: str, *, is_hdf5: bool, diffs: bool) -> None:
    engine, layers = engine_of(net), net._params_by_layer()
    try:
        if is_hdf5:
            save_weights_hdf5(temporary, layers, diffs)
        else:
            definition = NetParameter(name=engine.param.name, layer=[n.param for n in engine.nodes])
            save_weights(temporary, definition, layers, diffs)
    except CaffeliteError as error:
        error.file = name
        error.args = (error.args[0].replace(str(temporary), "the caffemodel"),)
        raise


def _same_content(one: str | Path, other: str | Path) -> bool:
    return os.path.isfile(other) and filecmp.cmp(one, other, shallow=False)


def find_weights(state_file: str, recorded: str) -> str:
    """The weights of a solverstate, also after both files have been moved or renamed.

    The neighbour comes first, because by now another run may have written to the recorded path.
    """
    # Windows' rules split at either slash, so they suit a path from any system.
    beside = os.path.join(os.path.dirname(state_file), ntpath.basename(recorded))
    renamed = re.sub(r"\.solverstate((?:\.h5)?)\Z", r".caffemodel\1", state_file)
    places = [place for place in dict.fromkeys((beside, recorded, renamed)) if place != state_file]
    found = [place for place in places if os.path.isfile(place)]
    if not found:
        with located(file=state_file):
            raise FileError(f"its weights are missing. They are at none of: {', '.join(places)}")
    for other in found[1:]:
        if not os.path.samefile(other, found[0]) and not _same_content(other, found[0]):
            logger.warning("Resuming with the weights %s, not %s, which differ.", found[0], other)
    return found[0]
