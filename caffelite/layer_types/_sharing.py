"""The base of layers whose forward is the identity."""

from __future__ import annotations

from caffelite.core.layer import BlobCount, Blobs, Layer


class SharingLayer(Layer):
    """Its tops are the bottom's memory, so forward has nothing to do but fill `copied_tops`.

    An instance that sets `shares_bottom_data` to false is an ordinary layer.
    """

    num_bottoms = 1
    num_tops: BlobCount = 1
    shares_bottom_data = True
    backward_reads_top = False
    is_pure = True

    def shape_tops(self, bottom: Blobs, top: Blobs) -> None:
        for index, blob in enumerate(top):
            blob.reshape_like(bottom[0])
            if self.shares_bottom_data and index not in self.copied_tops:
                blob.share_data(bottom[0])
