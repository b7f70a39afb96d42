"""Imports point one way, and bring in only what is declared."""

import ast
import re
import subprocess
import sys
import tomllib
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import pytest

import amos_py

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "amos_py"
LAYERS = [
    "core",
    "space",
    "ir",
    "reference",
    "operators",
    "importers",
    "hw_abstraction",
    "tensorization_phases",
    "feature_timing",
    "workers",
    "runtime",
    "search",
    "records",
    "recorded",
    "tasks",
    "evaluators",
    "tuning",
    "commands",
    "studies",
    "report",
    "pytorch",
    "cli",
]
# `operators` offers `read_suite` under its released name, and imports it on first use.
REEXPORTS = {"operators": {"importers"}}
DISTRIBUTIONS = {
    "charset_normalizer": "charset-normalizer",
    "cuda": "cuda-bindings",
    "google": "protobuf",
    "lazy_loader": "lazy-loader",
    "PIL": "pillow",
    "pynvml": "nvidia-ml-py",
    "sklearn": "scikit-learn",
    "tvm": "apache-tvm",
    "tvm_ffi": "apache-tvm-ffi",
}


def imports_in(source):
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]


@cache
def imported_names(folder):
    """Each in full, wherever in a file its import stands."""
    names = []
    root = next(each for each in (folder, *folder.parents) if each.name == "amos_py").parent
    for path in folder.rglob("*.py"):
        package = ".".join(path.parent.relative_to(root).parts)
        for node in imports_in(path.read_text()):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            else:
                module = resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{module}.{alias.name}" for alias in node.names]
    return names


def imported_layers(folder):
    """A name from the top, such as `tune`, counts as a layer that no other may import."""
    ours = (name.split(".") for name in imported_names(folder) if name.partition(".")[0] == "amos_py")
    return {parts[:2][-1] for parts in ours} - {folder.name, "__version__"}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_imports_only_those_before_it(layer):
    assert imported_layers(PACKAGE / layer) <= {*LAYERS[: LAYERS.index(layer)], *REEXPORTS.get(layer, ())}


def offered_names(layer):
    stub = PACKAGE / layer / "__init__.pyi"
    return re.findall(r" as (\w+)", stub.read_text()) if stub.exists() else []


@cache
def attributes_in(folder):
    """Each pair of words with a dot between them."""
    text = "".join(path.read_text() for path in folder.rglob("*.py"))
    return set(re.findall(r"\b(\w+)\.(?=(\w+))", text))


def names_taken_from(layer):
    """What the top and the other packages import from `layer`, or take as its attribute."""
    others = [PACKAGE / other for other in LAYERS if other != layer]
    prefix = f"amos_py.{layer}."
    imported = [name for other in others for name in imported_names(other)]
    taken = {name.removeprefix(prefix) for name in imported if name.startswith(prefix)}
    attributes = {name for other in others for owner, name in attributes_in(other) if owner == layer}
    public = {name for name, home in amos_py._HOMES.items() if home == f".{layer}"}
    return taken, attributes | public


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_is_used_through_its_interface_which_offers_no_more(layer):
    imported, attributes = names_taken_from(layer)
    assert not [name for name in imported if "." in name or name.startswith("_")]
    assert set(offered_names(layer)) <= imported | attributes


def test_every_package_has_its_place_here_and_in_the_manual():
    found = {path.relative_to(PACKAGE).parts[0] for path in PACKAGE.rglob("*.py")}
    assert found == {*LAYERS, "__init__.py", "__main__.py"}
    table = (ROOT / "docs/architecture.md").read_text().partition("## Packages")[2].partition("\n## ")[0]
    first_column = " ".join(re.findall(r"^\|(.*?)\|", table, re.M))
    assert re.findall(r"`(\w+)`", first_column) == LAYERS


@pytest.mark.parametrize(
    ("line", "layer"),
    [
        ("from ...cli._main import main", "cli"),
        ("from ... import cli", "cli"),
        ("from ... import tune", "tune"),
        ("from amos_py.cli import main", "cli"),
        ("import amos_py.cli._main", "cli"),
        ("import amos_py", "amos_py"),
    ],
)
def test_every_form_of_import_is_seen(line, layer, tmp_path):
    core = tmp_path / "amos_py" / "core"
    (core / "inner").mkdir(parents=True)
    (core / "inner" / "late.py").write_text(f"from .. import _errors\ndef late():\n    {line}\n")
    assert imported_layers(core) == {layer}


def test_strategies_know_neither_tvm_nor_cuda():
    assert imported_layers(PACKAGE / "search") == {"core", "space"}
    assert not [name for name in imported_names(PACKAGE / "search") if name.startswith(("tvm", "cuda"))]


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [
        line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines
    ]
    declared = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"] + extras}
    libraries = {name.partition(".")[0] for name in imported_names(PACKAGE)} - sys.stdlib_module_names
    libraries -= {"amos_py", "nvtx"}  # stages are NVTX ranges for those who have that package anyway
    assert {DISTRIBUTIONS.get(name, name) for name in libraries} <= declared


def test_every_public_name_imports_without_the_extras():
    code = "import sys; sys.modules.update(torch=None, onnx=None, ray=None, cuda=None); from amos_py import *"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_help_loads_no_heavy_library():
    heavy = ["matplotlib", "numpy", "scipy", "sklearn", "torch", "tvm", "xgboost"]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({heavy})); from amos_py.cli import main; exit(main())"
    )
    assert "profile-features" in subprocess.check_output([sys.executable, "-c", code, "--help"], text=True)


def test_a_search_worker_imports_xgboost_without_scikit_learn_and_may_still_use_both():
    code = (
        "import sys; from amos_py.core._light_imports import import_xgboost_ahead;"
        "import_xgboost_ahead().join(); assert 'xgboost' in sys.modules and 'sklearn' not in sys.modules;"
        "import numpy as np, sklearn.ensemble; from amos_py.search._xgboost_model import importances;"
        "assert importances(np.eye(8), np.eye(8)[3], 0).argmax() == 3"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
