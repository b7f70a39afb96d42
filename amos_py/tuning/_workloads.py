"""From what a user names to operators and their spaces."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core._errors import InputError
from ..hw_abstraction._devices import Device
from ..operators import Operator, from_te, parse_workload
from ..operators._suite import Case, read_suite
from ..tensorization_phases import CUDAScheduleGenerator, list_mappings
from ._options import DEFAULT_DTYPE, FilePath, Narrowing


@dataclass(frozen=True)
class Workload:
    """A workload's text, or the output tensor of a `tvm.te` expression, with its types."""

    source: Any
    dtype: str | None = None
    accumulate: str | None = None
    out_dtype: str | None = None
    inputs: Sequence[Any] | None = None

    def operator(self) -> Operator:
        if names_a_file(self.source):
            raise InputError(f"{self.source} names a file; give one workload, such as dense:m=32,n=64,k=128")
        if isinstance(self.source, str):
            if self.inputs is not None:
                raise InputError("`inputs` orders the placeholders of a tvm.te operator; leave it out here")
            return parse_workload(self.source, self.dtype or DEFAULT_DTYPE, self.accumulate, self.out_dtype)
        if self.accumulate or self.out_dtype:
            raise InputError("a tvm.te operator states its own accumulator and output types; cast it there")
        return from_te(self.source, dtype=self.dtype, inputs=self.inputs)


def names_a_file(source: object) -> bool:
    """A mistyped path should be reported as a missing file, not as an unknown operator."""
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    return os.path.isfile(source) or (":" not in source and ("." in source or os.sep in source))


def read_cases(path: FilePath, dtype: str | None, only: Sequence[str] = ()) -> list[Case]:
    """`dtype` is for the rows that name none."""
    cases = read_suite(path, dtype or DEFAULT_DTYPE)
    groups = list(dict.fromkeys(case.group for case in cases))
    for group in only:
        if group not in groups:
            raise InputError(f"{path} has no group {group!r}; choose from {', '.join(map(repr, groups))}")
    return [case for case in cases if not only or case.group in only]


def expand(request: Workload) -> list[Workload]:
    """The workload itself, or each one in the suite file that it names."""
    if not names_a_file(request.source):
        return [request]
    cases = read_cases(request.source, request.dtype)
    return [replace(request, source=case.workload, dtype=case.dtype) for case in cases]


def build_generator(operator: Operator, device: Device, narrowing: Narrowing) -> CUDAScheduleGenerator:
    fixed = dict(narrowing.fixed)
    if any(value.isdecimal() for value in fixed.get("mapping", ())):
        listed = list_mappings(operator, device, narrowing.intrinsic, narrowing.rule, narrowing.strict)
        names = [mapping.name for mapping in listed]
        fixed["mapping"] = [_mapping_name(value, names) for value in fixed["mapping"]]
    return CUDAScheduleGenerator(
        operator, device, narrowing.intrinsic, narrowing.rule, narrowing.strict, fixed or None
    )


def _mapping_name(value: str, names: list[str]) -> str:
    if not value.isdecimal():
        return value
    if int(value) >= len(names):
        raise InputError(
            f"there is no mapping {value}; `amos mappings` lists them, from 0 to {len(names) - 1}"
        )
    return names[int(value)]
