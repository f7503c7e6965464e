"""The forward passes of Interp, Upsample and ROIPooling."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from caffelite._kernels.resample import Resample, unpool
from caffelite._kernels.roi_pooling import ChannelsLastMax
from caffelite.core.epilogue import Stages
from caffelite.core.kernel import Kernel, Site, Target
from caffelite.core.step import Step
from caffelite.core.storage import Form

if TYPE_CHECKING:
    from caffelite.layer_types.forks.interp import InterpLayer
    from caffelite.layer_types.forks.roi_pooling import ROIPoolingLayer
    from caffelite.layer_types.forks.upsample import UpsampleLayer


def _bilinear(site: Site[InterpLayer]) -> Step:
    step = Step("bilinear")
    x, y = step.read(site.bottom[0], Form.CHANNELS_LAST), site.epilogue.output(step, site.top[0])
    return step.add(Resample(x, y, *site.layer.positions(site.top)))


def _nearest(site: Site[UpsampleLayer]) -> Step:
    step = Step("nearest")
    x, y = step.read(site.bottom[0], Form.CHANNELS_LAST), site.epilogue.output(step, site.top[0])
    return step.add(Resample(x, y, *site.layer.sources(site.bottom, site.top)))


def _unpool(site: Site[UpsampleLayer]) -> Step:
    step = Step("unpool")
    arrays = [step.read(blob, Form.CHANNELS_LAST) for blob in site.bottom]
    y = step.overwrite(site.top[0], Form.CHANNELS_LAST)
    flat = (array.reshape(len(y), -1, y.shape[3]) for array in (*arrays, y))
    return step.add(partial(unpool, *flat))


def _roi_max(site: Site[ROIPoolingLayer]) -> Step:
    step, shape, regions = Step("roi max"), site.bottom[0].shape, site.layer.regions
    x, rois = step.read(site.bottom[0], Form.CHANNELS_LAST), step.read(site.bottom[1])
    y = step.overwrite(site.top[0], Form.CHANNELS_LAST)
    return step.add(lambda: ChannelsLastMax(regions(shape, rois), x, y)())


BILINEAR = Kernel(Target.CPU, _bilinear, takes=Stages.RANGE, windows=True)
NEAREST = Kernel(
    Target.CPU, _nearest, takes=Stages.RANGE, applies=lambda s: not s.layer.unpools, windows=True
)
UNPOOL = Kernel(Target.CPU, _unpool, applies=lambda site: site.layer.unpools)
ROI_MAX = Kernel(Target.CPU, _roi_max)
