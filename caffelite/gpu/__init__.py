"""Binders for GPU mode. Their kernels are in cuda/, and NVRTC compiles each on first use."""
