"""What a Python runs as it starts, if `caffelite run` is among its ancestors.

That may be any Python, however old, and one that has no caffelite must not notice.
"""

import contextlib
import importlib
import os
import sys

if __name__ == "sitecustomize":
    _folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]
    _this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)  # The one that this file hides, such as Debian's.
    except ImportError:
        sys.modules[__name__] = _this
    if sys.version_info[:2] >= (3, 10):  # noqa: UP036
        with contextlib.suppress(ImportError):
            importlib.import_module("caffelite.cli.startup").prepare_this_python()
