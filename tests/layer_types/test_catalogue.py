import runpy
from pathlib import Path

from caffelite.core.registry import built_in_factories

TOOL = Path(__file__).parents[2] / "tools" / "layer_catalogue.py"


def test_the_catalogue_is_current_and_names_every_type():
    tool = runpy.run_path(str(TOOL))
    page = tool["PAGE"].read_text(encoding="utf-8")
    assert page == tool["render"](), f"run python tools/{TOOL.name}"
    assert all(f"### {name}\n" in page or f"`{name}`" in page for name in built_in_factories())
