"""Imports point one way."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "amos_py"
LAYERS = [
    "core",
    "operators",
    "hw_abstraction",
    "tensorization_phases",
    "feature_timing",
    "runtime",
    "search",
    "recorded",
    "tuning",
    "comparison",
    "feature_study",
    "report",
    "pytorch",
    "cli",
]


def imported_layers(layer):
    found = set()
    for path in (PACKAGE / layer).rglob("*.py"):
        depth = len(path.relative_to(PACKAGE).parts)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == depth and node.module:
                found.add(node.module.partition(".")[0])
    return found - {layer}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_imports_only_those_below_it(layer):
    assert imported_layers(layer) <= set(LAYERS[: LAYERS.index(layer)])


def test_strategies_know_neither_tvm_nor_cuda():
    assert imported_layers("search") == {"core"}
