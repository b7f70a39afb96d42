"""Imports point one way."""

import ast
import subprocess
import sys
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


def test_every_public_name_imports_without_the_extras():
    code = "import sys; sys.modules.update(torch=None, onnx=None); from amos_py import *"
    subprocess.run([sys.executable, "-c", code], check=True)
