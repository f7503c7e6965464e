"""The commands are found by name, and their summaries are read from their sources."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

hiddenimports = collect_submodules("caffelite.cli")
datas = collect_data_files("caffelite.cli.demo")
module_collection_mode = {"caffelite.cli.commands": "pyz+py"}
