"""cuDNN itself: handles, descriptors, execution plans and convolution."""
