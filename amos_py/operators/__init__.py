"""Operators: workload text and tensor expressions, read into plain data."""

import importlib
from typing import TYPE_CHECKING, Any

from ..ir import Operator, pack, unpack
from ._epilogue import EPILOGUE_STEPS as EPILOGUE_STEPS
from ._epilogue import StepTensor as StepTensor
from ._from_te import from_te
from ._library import DEFINITIONS as DEFINITIONS
from ._library._convolutions import is_channels_last as is_channels_last
from ._library._definition import Values as Values
from ._library._quantised import SCALE_BLOCK as SCALE_BLOCK
from ._user_operators import define_operator as define_operator
from ._user_operators import is_user_workload as is_user_workload
from ._user_operators import user_operator as user_operator
from ._workload import check_workload as check_workload
from ._workload import parse_workload
from ._workload import read_workload as read_workload
from ._workload import tensor_expression as tensor_expression

if TYPE_CHECKING:
    from ..importers import Case, read_suite

__all__ = ["Case", "Operator", "from_te", "pack", "parse_workload", "read_suite", "unpack"]


def __getattr__(name: str) -> Any:
    # The importers build on this package, so the two names that it offers for them are imported late.
    if name not in ("Case", "read_suite"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("..importers", __name__), name)
