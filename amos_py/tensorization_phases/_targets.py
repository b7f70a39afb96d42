"""Which back end serves which machine."""

from collections.abc import Mapping, Sequence

from ..core import InputError
from ..hw_abstraction import Machine, Processor
from ..ir import ChainOperator, Operator
from ..space import Value
from ._target import Target
from .chains._fused_planner import fusing_intrinsics
from .chains._generator import FusedGenerator
from .cuda._generator import CUDAScheduleGenerator
from .mapping._match import match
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
    if isinstance(operator, ChainOperator) and not isinstance(device, Processor):
        return FusedGenerator(
            operator, device, fusing_intrinsics(match(operator.chain.product, device, intrinsic)), fixed or {}
        )
    generator = X86ScheduleGenerator if isinstance(device, Processor) else CUDAScheduleGenerator
    return generator(operator, device, intrinsic, rule, strict, fixed)
