"""Inference in int8 and bfloat16: how numbers are encoded, and the binders of the kernels."""
