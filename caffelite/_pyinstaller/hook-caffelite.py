"""Layers, kernels and most public names are imported on first use, which PyInstaller cannot see."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

# The command line has a hook of its own, so that only an app that imports it carries the demo.
hiddenimports = collect_submodules(
    "caffelite", lambda name: not name.startswith(("caffelite.cli", "caffelite._pyinstaller"))
)
hiddenimports.remove("caffelite.__main__")
datas = collect_data_files("caffelite", includes=["**/*.binpb", "**/*.cu", "**/*.cuh", "**/*.json"])
