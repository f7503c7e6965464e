"""Binders: they turn a layer's blobs and settings into a step of channels-last SIMD kernels."""
