"""Which back end serves which machine, and which kind of kernel an operator gets."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ..core import InputError
from ..hw_abstraction import Machine, Processor
from ..ir import Operator
from ..space import Value
from ._target import Target
from .chains._generator import FusedGenerator, PassOrFusedGenerator, fused_generator
from .chains._target import ChainTarget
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
    narrowing = (intrinsic, rule, strict)
    of_main_sum = partial(CUDAScheduleGenerator, operator, device, *narrowing, fixed)
    fused = fused_generator(operator, device, intrinsic)
    chain: ChainTarget
    if needs_several_kernels(operator):
        apart = partial(ApartGenerator, operator, device, *narrowing, fixed)
        chain = _fused_or_apart(fused, fixed or {}, apart) if fused else apart()
    elif fused:
        chain = PassOrFusedGenerator(CUDAScheduleGenerator(operator, device, *narrowing), fused, fixed or {})
    else:
        return of_main_sum()
    chain.of_main_sum = of_main_sum
    return chain


def _fused_or_apart(
    fused: FusedGenerator, fixed: Mapping[str, Sequence[Value]], apart: Callable[[], ChainTarget]
) -> ChainTarget:
    """Knobs that only the kernels of one product can meet, such as `split_k`, ask for those kernels."""
    try:
        return fused.with_fixed(fixed)
    except InputError:
        if all(each.reducer == "sum" for each in fused.operator.earlier):
            with suppress(InputError):
                return apart()
        raise


def list_mappings(
    operator: Operator, device: Machine, intrinsic: str | None = None, rule: str = "all", strict: bool = False
) -> Sequence[Any]:
    """Each has a name, an intrinsic, its outer extents and its share of padding."""
    if not isinstance(device, Processor) and needs_several_kernels(operator):
        if fused := fused_generator(operator, device, intrinsic):
            return fused.planner.mappings()
        operator = largest_product(steps_of(operator, device))
    return _mapping.list_mappings(operator, device, intrinsic, rule, strict)
