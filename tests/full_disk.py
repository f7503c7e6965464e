import contextlib
import sys
from unittest import mock


@contextlib.contextmanager
def files_limited_to(size):
    """A write past this size fails as on a full disk, though with EFBIG in place of ENOSPC."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with mock.patch.object(sys, "dont_write_bytecode", True):  # It would leave half a .pyc.
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
