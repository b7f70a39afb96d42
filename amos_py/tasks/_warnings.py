"""What a user is told of an operator that cannot run as fast as it seems it should."""

import math

from ..core import TYPES, Tensor
from ..ir import STEP_MARK, ChainOperator, Load, Operator, Program, Reduction, loads, steady_run, variables


def operator_warnings(operator: Operator, program: Program) -> list[str]:
    """What makes every kernel of this operator slower than its user would expect."""
    stored = {each.name for each in program.scratch}
    apart = [each for each in operator.earlier if each.result.name in stored]
    has_steps = not program.is_for_cpu and any(STEP_MARK in launch.kernel for launch in program.launches)

    def is_a_pass(earlier: Reduction) -> bool:
        """It has no more terms than a tensor that it reads, as the row sum of two products' results has."""
        return any(earlier.terms <= load.tensor.size for load in earlier.streamed_loads)

    units = "tensor instructions" if program.is_for_cpu else "Tensor Cores"
    warnings = [
        f"the sum {earlier.result.name!r} is a second contraction, with {2 * earlier.terms / operator.operations:.0%} "
        f"of the arithmetic, and runs without {units}; tune it as an operator of its own"
        for earlier in apart
        if earlier.is_contraction and not (has_steps and (earlier.is_matrix_product or is_a_pass(earlier)))
    ]
    if not has_steps:
        return warnings + _widening_warnings(operator)
    reason = "its sums fit no fused kernel"
    if operator.dtype not in ("fp16", "bf16"):
        reason = f"a product is in {operator.dtype}, and fused ones need their factors cast to fp16 or bf16"
    if isinstance(operator, ChainOperator):
        reason, warnings = operator.obstacle or "no fused kernel suits this card and instruction", []
    return [
        f"it runs as {len(program.launches)} kernels, with {apart[0].result.name!r} in global memory, since {reason}; "
        "only its largest product is tuned",
        *warnings,
        *_widening_warnings(operator),
    ]


def _operand_tensors(operator: Operator) -> list[Tensor]:
    """The two that hold the operands, as against their scales. With one row or one column, `a` may read both."""
    read = [*loads(operator.a), *loads(operator.b)]
    chosen: list[Load] = []

    def rank(load: Load) -> tuple[float, bool, int]:
        terms_served = min(steady_run(load, loop.name) or math.inf for loop in operator.reduce)
        return terms_served, any(variables(load) == variables(each) for each in chosen), -load.tensor.size

    while len(chosen) < 2 and (rest := [load for load in read if load not in chosen]):
        chosen.append(min(rest, key=rank))
    return [load.tensor for load in sorted(chosen, key=read.index)]


def _widening_warnings(operator: Operator) -> list[str]:
    stored = _operand_tensors(operator)
    bits = TYPES[operator.dtype].bits
    if len(stored) < 2 or operator.dtype in ("fp32", "fp64") or any(tensor.bits >= bits for tensor in stored):
        return []
    mend = "cast each operand to the narrower type"
    if all(tensor.bits == 8 for tensor in stored):
        mend = "for 8 bits, apply scales after the sum, or keep each the same for 32 terms of it"
    return [
        f"{' and '.join(f'{tensor.name} is {tensor.dtype}' for tensor in stored)}, "
        f"but their product runs on the slower {operator.dtype} instructions; {mend}"
    ]
