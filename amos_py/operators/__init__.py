"""Operators: workload text and tensor expressions, read into plain data."""

from ._arrays import pack, unpack
from ._from_te import from_te
from ._operator import Operator
from ._suite import Case, read_suite
from ._workload import parse_workload

__all__ = ["Case", "Operator", "from_te", "pack", "parse_workload", "read_suite", "unpack"]
