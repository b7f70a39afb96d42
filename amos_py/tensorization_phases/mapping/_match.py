"""Matching: which instructions can compute an operator on a device."""

import difflib
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from ...core import InputError
from ...hw_abstraction import (
    BaseIntrinsic,
    Device,
    Intrinsic,
    Machine,
    Processor,
    X86Intrinsic,
    can_multiply,
    registered_dags,
    x86_dags,
)
from ...ir import Operator
from ._axis import volume
from ._contraction import contraction_of
from ._stencil import MOST_GROUP_CHANNELS, stencil_of


def _arithmetic(operator: Operator) -> tuple[str, str, str]:
    return operator.dtype, operator.combine, operator.accumulate


class InstructionLoops(NamedTuple):
    """The extents of an instruction's loops, by the operands that read them. A dot product has only k."""

    i: int | None  # only the first operand reads it
    j: int | None  # only the second does
    k: int | None  # it is summed over

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.i or 1, self.j or 1, self.k or 1


@cache
def is_lane_wise(intrinsic: BaseIntrinsic) -> bool:
    """Whether both operands read all its loops, and it sums over none."""
    classes = contraction_of(intrinsic.meaning).classes
    return bool(classes["batch"]) and not any(classes[axis] for axis in "ijk")


@cache
def instruction_loops(intrinsic: BaseIntrinsic) -> InstructionLoops:
    """An instruction's meaning is an operator, and its loops fall into the same classes as any other's."""
    classes = contraction_of(intrinsic.meaning).classes
    if classes["batch"] and not is_lane_wise(intrinsic):
        raise InputError(
            f"{intrinsic.name} cannot be mapped, since both operands or neither read its loop "
            f"{classes['batch'][0].name}; choose another --intrinsic"
        )
    return InstructionLoops(*(volume(classes[axis]) if classes[axis] else None for axis in "ijk"))


@cache
def _intrinsic_arithmetic(intrinsic: BaseIntrinsic) -> tuple[str, str, str]:
    return _arithmetic(intrinsic.meaning)


def _intrinsics(device: Machine) -> tuple[Sequence[BaseIntrinsic], Sequence[BaseIntrinsic]]:
    """Those of all the machines of this kind, and those that this one has."""
    if isinstance(device, Processor):
        known = [X86Intrinsic(dag, shape) for dag in x86_dags() for shape in dag.shapes]
        return known, [found for found in known if not device.lacks(found.dag.flags)]
    everything = [Intrinsic(dag, shape) for dag in registered_dags() for shape in dag.shapes]
    return everything, [found for dag in registered_dags() for found in dag.intrinsics(device)]


def _gap_of_card(operator: Operator, device: Device, fitting: Sequence[BaseIntrinsic], types: str) -> str:
    what = f"{operator.dtype} with {operator.accumulate} sums"
    if not fitting and operator.dtype == "fp32":
        return "Tensor Cores do not multiply fp32; use dtype tf32, whose tensors are fp32, or --device cpu"
    if not fitting:
        sums = sorted({dag.accumulate for dag in registered_dags() if dag.dtype == operator.dtype})
        mend = f"use --accumulate {' or '.join(sums)}" if sums else "see `amos intrinsics` for the types"
        return f"no instruction computes {what}; {mend}"
    gap = f"{device.name} has no instruction for {what}"
    if can_multiply(device, operator.dtype):
        gap = f"{device.name} can multiply {operator.dtype}, but amos-py cannot yet use it for {what}"
    return f"{gap}; use one of {types}, or a card that `amos intrinsics` lists for it"


def match(
    operator: Operator, device: Machine, wanted: str | None = None, fixed: Sequence[object] = ()
) -> list[Any]:
    """The intrinsics whose meaning has the operator's arithmetic. `wanted` names a family, a DAG or a shape.

    An imitated one is among them only if it is wanted, or among the `fixed` names of DAGs.
    """
    if operator.scales and isinstance(device, Processor):
        raise InputError(f"only a GPU scales the blocks of a sum, as {operator.name} does; use scaling=row")
    everything, offered = _intrinsics(device)
    fitting = [found for found in everything if _intrinsic_arithmetic(found) == _arithmetic(operator)]
    if stencil_of(contraction_of(operator)) is None:
        if wanted and any(is_lane_wise(found) and wanted.strip().lower() in found.names for found in fitting):
            raise InputError(
                f"{wanted} serves only convolutions in groups of at most {MOST_GROUP_CHANNELS} channels that slide "
                f"over a stored image, and {operator.name} is none; leave --intrinsic out"
            )
        fitting, offered = (
            [found for found in each if not is_lane_wise(found)] for each in (fitting, offered)
        )
    usable = [found for found in fitting if found in offered]
    what = f"{operator.dtype} with {operator.accumulate} sums"
    if not usable:
        types = ", ".join(dict.fromkeys(found.dag.dtype for found in offered)) or "none"
        if isinstance(device, Processor):
            gap = f"the processor {device.name} has no instruction for {operator.dtype}"
            raise InputError(f"{gap}; use one of the types {types}")
        raise InputError(_gap_of_card(operator, device, fitting, types))
    if wanted is None:
        return [found for found in usable if not found.is_imitated(device) or found.dag.name in fixed]
    wanted = wanted.strip().lower()
    chosen = [found for found in usable if wanted in found.names]
    if chosen:
        return chosen
    choices = ", ".join(dict.fromkeys(found.dag.name for found in usable))
    known = set().union(*(found.names for found in everything))
    if wanted in known:
        raise InputError(f"{wanted} cannot compute {what} on {device.name}; use one of {choices}")
    guess = difflib.get_close_matches(wanted, sorted(known), n=1)
    raise InputError(
        f"unknown intrinsic {wanted!r}; "
        + (f"did you mean {guess[0]}?" if guess else f"use one of {choices}")
    )
