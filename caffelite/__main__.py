"""`python -m caffelite`, which is the `caffelite` command."""

import sys

from caffelite.cli import main

if __name__ == "__main__":
    sys.exit(main())
