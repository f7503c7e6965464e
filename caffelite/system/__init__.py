"""All that caffelite's Python asks of the operating system, where systems differ.

posix.py, for Linux and macOS, says what each name means. windows.py has the same names.
"""

import sys

if sys.platform == "win32":
    from caffelite.system.windows import *  # noqa: F403
else:
    from caffelite.system.posix import *  # noqa: F403
