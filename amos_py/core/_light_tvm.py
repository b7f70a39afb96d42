"""TVM imports PyTorch wherever it is installed, which costs each process seconds and half a gigabyte."""

import sys
from importlib.abc import MetaPathFinder
from typing import Any


class _HideTorchFromTvm(MetaPathFinder):
    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        specs = (getattr(sys.modules.get(package), "__spec__", None) for package in ("tvm", "tvm_ffi"))
        if name == "torch" and any(getattr(spec, "_initializing", False) for spec in specs):
            raise ModuleNotFoundError("hidden while TVM starts", name=name)


def keep_torch_out_of_tvm() -> None:
    """Only for processes of our own: a user's may want to hand TVM its tensors."""
    if not any(isinstance(finder, _HideTorchFromTvm) for finder in sys.meta_path):
        sys.meta_path.insert(0, _HideTorchFromTvm())
