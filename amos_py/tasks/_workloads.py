"""From what a user names to operators and their spaces."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ..core import DEFAULT_DTYPE, InputError, printable, say
from ..hw_abstraction import Machine
from ..importers import Case, Network, built_in_name, case_of, read_network
from ..operators import Operator, check_workload, from_te, is_user_workload, parse_workload, user_operator
from ..tensorization_phases import Target, list_mappings, make_target
from ._options import FilePath, Narrowing

_NO_INPUTS = "`inputs` orders the placeholders of a tvm.te operator; leave it out here"


@dataclass(frozen=True)
class Workload:
    """A workload's text, or the output tensor of a `tvm.te` expression, with its types."""

    source: Any
    dtype: str | None = None
    accumulate: str | None = None
    out_dtype: str | None = None
    inputs: Sequence[Any] | None = None
    count: int = 1  # of the layers that it stands for in its network
    frozen: bool = False

    def require_valid(self) -> None:
        """Quick enough for every row of a table, before the work on the first."""
        is_text = isinstance(self.source, str) and self.inputs is None and not names_a_file(self.source)
        if is_text and not is_user_workload(self.source):
            check_workload(self.source, self.dtype or DEFAULT_DTYPE, self.accumulate, self.out_dtype)
        else:
            self.operator()

    def operator(self) -> Operator:
        operator = self._read()
        return replace(operator, is_frozen=True) if self.frozen else operator

    def _read(self) -> Operator:
        if names_a_file(self.source):
            raise InputError(
                f"{self.source} names a file or a network; give one workload, such as dense:m=32,n=64,k=128"
            )
        if isinstance(self.source, str):
            if self.inputs is not None:
                raise InputError(_NO_INPUTS)
            if not is_user_workload(self.source):
                return parse_workload(
                    self.source, self.dtype or DEFAULT_DTYPE, self.accumulate, self.out_dtype
                )
            operator = user_operator(self.source, self.dtype)
        else:
            operator = from_te(self.source, dtype=self.dtype, inputs=self.inputs)
        if self.accumulate not in (None, operator.accumulate) or self.out_dtype not in (
            None,
            operator.output.dtype,
        ):
            raise InputError("a tvm.te operator states its own accumulator and output types; cast it there")
        return operator


_Counted = TypeVar("_Counted", Case, Workload)


def names_a_file(source: object) -> bool:
    """A mistyped path should be reported as a missing file, not as an unknown operator."""
    if not isinstance(source, str):
        return isinstance(source, os.PathLike)
    looks_like_a_path = ":" not in source and ("." in source or os.sep in source)
    return os.path.isfile(source) or looks_like_a_path or built_in_name(source) is not None


def workloads(
    source: Any,
    example_inputs: Sequence[Any] | Mapping[str, Any] | None = None,
    *,
    dtype: str | None = None,
    dim: Mapping[str, int] | None = None,
) -> dict[str, Any]:
    """What `amos workloads --json` prints.

    `source` is a file, a built-in network, an ExportedProgram, or a PyTorch module with `example_inputs`,
    which are its arguments or a mapping of its keywords.
    """
    return read_network(source, dtype, dim, example_inputs).to_dict()


def read_cases(
    path: FilePath,
    dtype: str | None,
    only: Sequence[str] = (),
    dims: Mapping[str, int] | None = None,
    default_dtype: str = DEFAULT_DTYPE,
) -> list[Case]:
    """A suite has a case for each row. Elsewhere, equal layers of a group are one case."""
    network = _read_aloud(path, dtype, dims, default_dtype)
    groups = list(dict.fromkeys(layer.group for layer in network.layers))
    for group in only:
        if group not in groups:
            raise InputError(f"{path} has no group {group!r}; choose from {', '.join(map(repr, groups))}")
    layers = [layer for layer in network.layers if not only or layer.group in only]
    cases = list(map(case_of, layers))
    return cases if network.is_suite else merged(cases)


def _read_aloud(
    path: FilePath, dtype: str | None, dims: Mapping[str, int] | None, default_dtype: str
) -> Network:
    """What was skipped or assumed goes to standard error."""
    network = read_network(path, dtype, dims, default_dtype=default_dtype)
    skipped: dict[str, list[str]] = {}
    for (operator, reason), names in network.skipped.items():
        skipped.setdefault(reason, []).append(f"{len(names)} {operator}")
    for line in (*network.notes, *(f"Skipped {', '.join(kinds)}: {why}." for why, kinds in skipped.items())):
        say(printable(line))
    if not network.layers:
        raise InputError(f"{path} has no layer that can be tuned; `amos workloads` lists what it holds")
    return network


def expand(
    request: Workload, dims: Mapping[str, int] | None = None, default_dtype: str = DEFAULT_DTYPE
) -> list[Workload]:
    """The workload itself, each row of the suite that it names, or each distinct layer of a network."""
    if not names_a_file(request.source):
        if dims:
            raise InputError("--dim gives sizes to a model or a network; a workload states its own")
        return [request]
    if request.inputs is not None:
        raise InputError(_NO_INPUTS)
    network = _read_aloud(request.source, request.dtype, dims, default_dtype)
    rows = [
        Workload(
            each.workload,
            each.dtype,
            count=each.count,
            frozen=request.frozen,
            **each.unusual_types(request.accumulate, request.out_dtype),
        )
        for each in network.layers
    ]
    return rows if network.is_suite else merged(rows)


def merged(rows: Sequence[_Counted]) -> list[_Counted]:
    """Rows that differ in their count alone become one, in the order of first use."""
    counts: Counter[_Counted] = Counter()
    for row in rows:
        counts[replace(row, count=1)] += row.count
    return [replace(row, count=count) for row, count in counts.items()]


def build_generator(operator: Operator, device: Machine, narrowing: Narrowing) -> Target:
    fixed = dict(narrowing.fixed)
    if any(value.isdecimal() for value in fixed.get("mapping", ())):
        listed = list_mappings(operator, device, narrowing.intrinsic, narrowing.rule, narrowing.strict)
        names = [mapping.name for mapping in listed]
        fixed["mapping"] = [_mapping_name(value, names) for value in fixed["mapping"]]
    return make_target(operator, device, narrowing.intrinsic, narrowing.rule, narrowing.strict, fixed or None)


def _mapping_name(value: str, names: list[str]) -> str:
    if not value.isdecimal():
        return value
    if int(value) >= len(names):
        raise InputError(
            f"there is no mapping {value}; `amos mappings` lists them, from 0 to {len(names) - 1}"
        )
    return names[int(value)]
