"""Extractors by name, or from a user's file."""

import importlib
import importlib.util
import inspect
import sys
from pathlib import Path

from ..core._errors import InputError
from ._extractor import FeatureExtractor

# Modules are named, not imported, because the lowering is slow to import.
EXTRACTORS = {
    "analytic": ("._analytic", "AnalyticExtractor"),
    "knobs": ("._knobs", "KnobsExtractor"),
    "primitives": ("._primitives", "PrimitivesExtractor"),
    "loop-tree": ("._loop_tree", "LoopTreeExtractor"),
    "per-store": ("._per_store", "PerStoreExtractor"),
}
BASELINES = ("metaschedule", "metaschedule-loop-tree")  # they read MetaSchedule's candidates, not ours


def find_extractor(name: str) -> type[FeatureExtractor]:
    if name in EXTRACTORS:
        module, class_name = EXTRACTORS[name]
        return getattr(importlib.import_module(module, __package__), class_name)
    file, _, class_name = name.rpartition(":")
    if not file.endswith(".py"):
        known = ", ".join((*EXTRACTORS, *BASELINES))
        raise InputError(f"unknown extractor {name!r}; use one of {known}, or file.py:Class")
    found = getattr(_run_file(Path(file)), class_name, None)
    if not (inspect.isclass(found) and issubclass(found, FeatureExtractor)):
        raise InputError(f"{file} has no extractor {class_name!r}; name a subclass of FeatureExtractor")
    if inspect.isabstract(found):
        raise InputError(f"{name} is abstract; give it {', '.join(sorted(found.__abstractmethods__))}")
    return found


def _run_file(path: Path) -> object:
    if not path.is_file():
        raise InputError(f"there is no file {path}; give the path of the extractor's source")
    spec = importlib.util.spec_from_file_location(f"_amos_extractor_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # dataclasses look it up there
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} does not import: {type(error).__name__}: {error}") from error
    return module
