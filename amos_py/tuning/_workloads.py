"""From what a user names to operators and their spaces."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core._errors import InputError
from ..core._printable import printable
from ..hw_abstraction._devices import Device
from ..operators import Operator, from_te, parse_workload
from ..operators._importers import read_network
from ..operators._importers._built_in import built_in_name
from ..operators._suite import Case
from ..tensorization_phases import CUDAScheduleGenerator, list_mappings
from ._options import DEFAULT_DTYPE, FilePath, Narrowing
from ._progress import say


@dataclass(frozen=True)
class Workload:
    """A workload's text, or the output tensor of a `tvm.te` expression, with its types."""

    source: Any
    dtype: str | None = None
    accumulate: str | None = None
    out_dtype: str | None = None
    inputs: Sequence[Any] | None = None
    count: int = 1  # of the layers that it stands for in its network

    def operator(self) -> Operator:
        if names_a_file(self.source):
            raise InputError(
                f"{self.source} names a file or a network; give one workload, such as dense:m=32,n=64,k=128"
            )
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
    looks_like_a_path = ":" not in source and ("." in source or os.sep in source)
    return os.path.isfile(source) or looks_like_a_path or built_in_name(source) is not None


def workloads(
    source: Any,
    example_inputs: Sequence[Any] | None = None,
    *,
    dtype: str | None = None,
    dim: Mapping[str, int] | None = None,
) -> dict[str, Any]:
    """What `amos workloads --json` prints.

    `source` is a file, a built-in network, an ExportedProgram, or a PyTorch module with `example_inputs`.
    """
    return read_network(source, dtype, dim, example_inputs).to_dict()


def read_cases(
    path: FilePath, dtype: str | None, only: Sequence[str] = (), dims: Mapping[str, int] | None = None
) -> list[Case]:
    """Equal layers of a group are one case. What was skipped or assumed goes to standard error."""
    network = read_network(path, dtype, dims)
    skipped: dict[str, list[str]] = {}
    for (operator, reason), names in network.skipped.items():
        skipped.setdefault(reason, []).append(f"{len(names)} {operator}")
    for line in (*network.notes, *(f"Skipped {', '.join(kinds)}: {why}." for why, kinds in skipped.items())):
        say(printable(line))
    if not network.layers:
        raise InputError(f"{path} has no layer that can be tuned; `amos workloads` lists what it holds")
    counts: Counter[tuple[str, str, str]] = Counter()
    for layer in network.layers:
        counts[layer.group, layer.workload, layer.dtype] += layer.count
    groups = list(dict.fromkeys(group for group, _, _ in counts))
    for group in only:
        if group not in groups:
            raise InputError(f"{path} has no group {group!r}; choose from {', '.join(map(repr, groups))}")
    return [Case(*key, count) for key, count in counts.items() if not only or key[0] in only]


def expand(request: Workload, dims: Mapping[str, int] | None = None) -> list[Workload]:
    """The workload itself, or each distinct one in the file or network that it names."""
    if not names_a_file(request.source):
        if dims:
            raise InputError("--dim gives sizes to a model or a network; a workload states its own")
        return [request]
    counts: Counter[tuple[str, str]] = Counter()
    for case in read_cases(request.source, request.dtype, dims=dims):
        counts[case.workload, case.dtype] += case.count
    return [
        replace(request, source=text, dtype=dtype, count=count) for (text, dtype), count in counts.items()
    ]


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
