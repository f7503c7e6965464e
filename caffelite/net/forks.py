"""Some layers read the same in two forks of Caffe but compute different things. This picks one.

A layer takes the fork that it states, else its net's, else that of CAFFELITE_FORK, else the one
that the files prove. The choice is left in its `fork` field, for the registry to see.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from caffelite.core.convolution_geometry import SlidingWindow
from caffelite.core.layer import describe
from caffelite.core.registry import is_supplied
from caffelite.errors import CaffeliteError, DefinitionError, located
from caffelite.formats.files import StrPath, file_name
from caffelite.logs import logger
from caffelite.net.alignment import Origin, crop_offsets, trace
from caffelite.net.weights import stored_layers
from caffelite.net.weights_types import WHAT
from caffelite.proto.caffe_pb2 import LayerParameter, NetParameter
from caffelite.proto.definitions import LoadedNet

if TYPE_CHECKING:
    from caffelite.net.graph import Vertex

FORKS = {
    "hed": ("Crop", "SigmoidCrossEntropyLoss"),
    "faceboxes": ("PriorBox",),
    "textboxes": ("PriorBox",),
    "normface": ("Normalize",),
}
"""The types to which each fork gives a meaning of its own."""


def choose_fork(loaded: LoadedNet, fork: str | None, weights: StrPath | bytes | None) -> None:
    """Note in a definition what the caller and the weights file say."""
    if fork:
        loaded.param.fork = _checked(fork, "fork")
    if weights is not None and not loaded.lenient:  # OpenCV has one Normalize, which keeps shapes.
        _take_evidence(loaded.param, weights)


def apply_forks(net: NetParameter, vertices: list[Vertex]) -> None:
    """Edit the definitions of the net's selected layers so that each has one meaning."""
    origins = trace([vertex.param for vertex in vertices])
    chosen = _checked(net.fork, "fork") or _checked(os.getenv("CAFFELITE_FORK"), "CAFFELITE_FORK")
    forks = [chosen, *_proven_forks(net, origins)]
    for vertex, origin in zip(vertices, origins, strict=True):
        param = vertex.param
        if is_supplied(param.type):
            continue
        with located(file=vertex.file, layer=describe(param)):
            fitting = (fork for fork in forks if param.type in FORKS.get(fork, ()))
            if fork := _checked(param.fork, "fork") or next(fitting, ""):
                param.fork = fork
            if _lacks_offsets(origin) and (param.type == "AutoCrop" or param.fork == "hed"):
                param.crop_param.offset.extend(crop_offsets(*origin.sources))
    _warn_of_suggested_forks([origin for origin in origins if not is_supplied(origin.param.type)])


def _checked(fork: str | None, source: str) -> str:
    fork = str(fork or "").strip().lower()
    if fork and fork not in FORKS:
        raise DefinitionError(f'{source} must be one of {", ".join(FORKS)}, not "{fork}"')
    return fork


# Proof


def _proven_forks(net: NetParameter, origins: list[Origin]) -> Iterator[str]:
    if any(param.type == "ImageLabelmapData" for param in net.layer):
        yield "hed"
    if any(
        param.type == "LabelSpecificAdd" or param.inner_product_param.normalize
        for param in net.layer
    ):
        yield "normface"
    with contextlib.suppress(DefinitionError):  # The PriorBox layer will word it, with its name.
        counts = list(_prior_counts(origins))
        if any(
            sizes == [32, 64, 128] and (own, needed) == (3, 21) for sizes, own, needed in counts
        ):
            yield "faceboxes"
        elif counts and all(needed == 2 * own for _, own, needed in counts):
            yield "textboxes"


def _prior_counts(origins: list[Origin]) -> Iterator[tuple[list[float], int, float]]:
    """For each PriorBox: its sizes, SSD's boxes per cell, and how many the net has offsets for."""
    for origin in origins:
        if origin.param.type not in ("DetectionOutput", "MultiBoxLoss") or len(origin.sources) < 3:
            continue
        from caffelite.layer_types.forks.prior_box import boxes_per_cell

        is_loss = origin.param.type == "MultiBoxLoss"
        settings = (
            origin.param.multibox_loss_param if is_loss else origin.param.detection_output_param
        )
        per_box = 4 * (1 if settings.share_location else max(settings.num_classes, 1))
        heads = _makers(origin.sources[0], "convolution_param")
        for head, prior in zip(heads, _makers(origin.sources[2], "prior_box_param"), strict=False):
            priors, needed = prior.prior_box_param, head.convolution_param.num_output / per_box
            yield list(priors.min_size), boxes_per_cell(priors), needed


def _makers(origin: Origin, block: str) -> list[LayerParameter]:
    """The nearest layers with this block that a blob, or each part of a Concat, comes from."""
    makers, pending, seen = [], [origin], set()
    while pending:
        if (origin := pending.pop()) in seen:
            continue
        seen.add(origin)
        if origin.param.HasField(block):
            makers.append(origin.param)
        else:
            pending += origin.sources[::-1] if origin.param.type == "Concat" else origin.sources[:1]
    return makers


def _take_evidence(net: NetParameter, weights: StrPath | bytes) -> None:
    """In a weights file, SSD's Normalize has a blob and NormFace's has none."""
    if isinstance(weights, bytearray | memoryview):
        weights = bytes(weights)
    bare = [] if is_supplied("Normalize") else list(filter(_is_bare_normalize, net.layer))
    if not bare or not (isinstance(weights, bytes) or os.path.isfile(file_name(weights, WHAT))):
        return  # A pipe can be read only once.
    with stored_layers(weights, all_layers=True) as stored:
        has_blobs = {found.name: bool(found.arrays) for found in stored}
    for param in bare:
        if has_blobs.get(param.name):
            param.norm_param.SetInParent()
        elif param.name in has_blobs:
            param.fork = "normface"


# Doubt


def _lacks_offsets(origin: Origin) -> bool:
    is_crop = origin.param.type in ("Crop", "AutoCrop") and len(origin.sources) == 2
    return is_crop and not origin.param.HasField("crop_param")


def _is_bare_normalize(param: LayerParameter) -> bool:
    is_marked = param.HasField("norm_param") or param.HasField("normalize_param") or param.fork
    return param.type == "Normalize" and len(param.top) == 1 and not is_marked


def _warn_of_suggested_forks(origins: list[Origin]) -> None:
    crops = [origin.param for origin in origins if _lacks_offsets(origin)]
    if crops and _pads_widely([origin.param for origin in origins]):
        _warn(
            crops,
            "has no crop_param, so it crops at offset 0. The first convolution is padded as in HED "
            "and FCN, whose Crop works the offset out; without that the result is shifted.",
            *("hed", "crop_param"),
        )
    if bare := [origin.param for origin in origins if _is_bare_normalize(origin.param)]:
        _warn(
            bare,
            "has no settings, so it is SSD's, which learns a scale and divides by the norm of the "
            "whole image. Face nets mean NormFace's, which has no scale.",
            *("normface", "norm_param"),
        )


def _pads_widely(layers: list[LayerParameter]) -> bool:
    for param in layers:
        if param.HasField("convolution_param"):
            with contextlib.suppress(CaffeliteError):
                window = SlidingWindow.from_param(param.convolution_param, 2)
                return any(
                    2 * pad > span for pad, span in zip(window.pad, window.span, strict=True)
                )
    return False


def _warn(layers: list[LayerParameter], doubt: str, fork: str, block: str) -> None:
    others = f", like {len(layers) - 1} more," if layers[1:] else ""
    logger.warning(
        '%s%s %s For that meaning, give fork="%s", -fork %s or CAFFELITE_FORK=%s. To keep this '
        "one, give the layer an empty %s { }.",
        *(describe(layers[0]), others, doubt, fork, fork, fork, block),
    )
