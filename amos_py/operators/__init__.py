"""Operators: workload text and tensor expressions, read into plain data."""

from ._arrays import pack, unpack
from ._from_te import from_te
from ._operator import Operator
from ._workload import parse_workload

__all__ = ["Operator", "from_te", "pack", "parse_workload", "unpack"]
