"""Which back end serves which machine, and which kind of kernel an operator gets."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..core import InputError
from ..hw_abstraction import Machine, Processor
from ..ir import Operator
from ..space import Value
from ._target import Target
from .chains._generator import PassOrFusedGenerator, fused_generator
from .chains.apart._generator import ApartGenerator, largest_product, needs_several_kernels, steps_of
from .cuda._generator import CUDAScheduleGenerator
from .mapping import _mapping
from .x86._generator import X86ScheduleGenerator


def make_target(
    operator: Operator,
    device: Machine,
    intrinsic: str | None = None,
    rule: str = "all",
    strict: bool = False,
    fixed: Mapping[str, Sequence[Value]] | None = None,
) -> Target:
    if operator.is_frozen and not operator.frozen_inputs:
        raise InputError(f"{operator.name} has no second operand of its own to freeze; leave --frozen out")
    if isinstance(device, Processor):
        return X86ScheduleGenerator(operator, device, intrinsic, rule, strict, fixed)
    fused = fused_generator(operator, device, intrinsic)
    if needs_several_kernels(operator):
        return (
            fused.with_fixed(fixed or {})
            if fused
            else ApartGenerator(operator, device, intrinsic, rule, strict, fixed)
        )
    if fused:
        return PassOrFusedGenerator(
            CUDAScheduleGenerator(operator, device, intrinsic, rule, strict), fused, fixed or {}
        )
    return CUDAScheduleGenerator(operator, device, intrinsic, rule, strict, fixed)


def list_mappings(
    operator: Operator, device: Machine, intrinsic: str | None = None, rule: str = "all", strict: bool = False
) -> Sequence[Any]:
    """Each has a name, an intrinsic, its outer extents and its share of padding."""
    if not isinstance(device, Processor) and needs_several_kernels(operator):
        if fused := fused_generator(operator, device, intrinsic):
            return fused.planner.mappings()
        operator = largest_product(steps_of(operator, device))
    return _mapping.list_mappings(operator, device, intrinsic, rule, strict)
