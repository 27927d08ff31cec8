"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "solid_pg").rglob("*.py")
}


def imported(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


@pytest.mark.parametrize(("layer", "below"), [("methods", {"errors"}), ("engine", {"errors", "methods"})])
def test_a_layer_imports_only_those_below_it(layer, below):
    names = {name for module in MODULES if module.startswith(f"solid_pg.{layer}") for name in imported(module)}
    assert {name.split(".")[1] for name in names & MODULES.keys()} - below == {layer}


def test_no_modules_import_each_other():
    order = TopologicalSorter({module: set(imported(module)) & MODULES.keys() for module in MODULES}).static_order()
    assert set(order) == MODULES.keys()
