"""Classifiers for faces, whose rows of weights have length 1."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from caffelite.core.blob import Blob, BlobVec
from caffelite.core.layer import Blobs, Layer, Phase
from caffelite.core.registry import register_variant
from caffelite.core.storage import Array
from caffelite.errors import DefinitionError
from caffelite.layer_types.inner_product import InnerProductLayer
from caffelite.proto.caffe_pb2 import InnerProductParameter, LayerParameter

SHORTEST = float(np.finfo(np.float32).tiny)  # What a length of 0 is divided by.


class UnitWeightsLayer(Layer):
    """An InnerProduct that first scales each row of its weights to length 1.

    Only TRAIN stores the scaled weights. A test net shares them with the training net, and under
    MPI only one rank tests.
    """

    backward_reads_top = False
    eps = 0.0  # Added under the root.

    def product_settings(self) -> InnerProductParameter:
        raise NotImplementedError

    def configure(self, bottom: Blobs, top: Blobs) -> None:
        definition = LayerParameter(name=self.param.name, type=self.type)
        definition.inner_product_param.CopyFrom(self.product_settings())
        self.product = InnerProductLayer(definition)
        self.product.random_stream = self.random_stream
        self.product.setup(bottom[:1], top[:1])
        self.blobs.extend(self.product.blobs)
        if self.phase == Phase.TEST:
            self.product.blobs = BlobVec([Blob(self.blobs[0].shape, self.dtype), *self.blobs[1:]])

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        self.product.shape_tops(bottom[:1], top[:1])

    def row_lengths(self, weights: Array) -> Array:
        lengths: Array = np.sqrt(np.einsum("ij,ij->i", weights, weights) + self.eps)
        return lengths.clip(SHORTEST)[:, None]

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        weights = self.blobs[0].read()
        np.divide(weights, self.row_lengths(weights), out=self.product.blobs[0].modify())
        self.product.forward(bottom[:1], top[:1])

    def backward_cpu(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if self.product.blobs[0].diff_storage is not self.blobs[0].diff_storage:
            self.product.blobs[0].share_diff(self.blobs[0])
        self.product.param_propagate_down = self.param_propagate_down
        self.product.backward(top[:1], propagate_down[:1], bottom[:1])


@register_variant("InnerProduct", "NormFace", lambda param: param.inner_product_param.normalize)
class NormalizedInnerProductLayer(UnitWeightsLayer):
    """InnerProduct with `normalize`, which divides each row w of W by sqrt(sum(w^2) + 1e-6) first.

    In TRAIN that changes the stored weights. As in the fork, their diff is that of a plain
    InnerProduct with the scaled weights, which is not the true gradient.
    """

    num_bottoms = num_tops = 1
    reads_settings = ("inner_product_param.normalize",)
    eps = 1e-6

    def product_settings(self) -> InnerProductParameter:
        if self.param.inner_product_param.transpose:
            raise DefinitionError("normalize does not go with transpose; remove one of them")
        return self.param.inner_product_param
