"""Imports run one way."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "solid_pg"


def imported(layer):
    for path in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(("layer", "below"), [("methods", {"errors"}), ("engine", {"errors", "methods"})])
def test_a_layer_imports_only_those_below_it(layer, below):
    used = {name.split(".")[1] for name in imported(layer) if name.startswith("solid_pg.")}
    assert used == below | {layer}
