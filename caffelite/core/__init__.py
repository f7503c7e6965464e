"""Storage, blobs, layers and the steps that they bind."""

from caffelite.core import cpu  # noqa: F401 (sizes the thread pool and picks the instruction set)
