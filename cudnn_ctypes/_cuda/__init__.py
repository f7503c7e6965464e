"""Devices, streams, memory, kernels and matrix products: what cuDNN needs around it."""
