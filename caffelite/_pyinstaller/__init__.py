"""PyInstaller's hooks. It finds them through an entry point in pyproject.toml."""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
