"""The check for operators that are NaN on random inputs, against which no kernel can be verified."""

import math

import numpy as np

from ..core import InputError
from ..ir import Apply, Const, Expr, Operator, describe, walk
from ._inputs import random_inputs
from ._reference import reference

_MOST_OUTPUTS = 1 << 12
_MOST_TERMS = 1 << 22
_MOST_ELEMENTS = 1 << 26  # Even a sample needs the inputs and the earlier sums whole.
_MOST_CAUSES_NAMED = 3


def require_defined(operator: Operator) -> None:
    """Raise InputError if a sample of the reference's outputs holds NaN."""
    if operator.workload:
        return  # The library's operators are defined everywhere.
    exprs = (operator.epilogue, operator.a, operator.b, *(each.term for each in operator.earlier))
    causes = list(dict.fromkeys(node for expr in exprs for node in walk(expr) if can_be_undefined(node)))
    if not causes or _elements(operator) > _MOST_ELEMENTS:
        return
    rng, size = np.random.default_rng(0), operator.output.size
    inputs = random_inputs(operator, rng)
    count = min(size, _MOST_OUTPUTS, _MOST_TERMS // operator.reduce_length)
    sample = np.union1d(rng.choice(size, count, replace=False), [0, size - 1])
    undefined = np.count_nonzero(np.isnan(reference(operator, inputs, sample)[0]))
    if undefined:
        raise InputError(
            f"{undefined} of {sample.size} sampled outputs are NaN on random inputs of either sign, so no "
            f"kernel can be verified; keep {' and '.join(map(describe, causes[:_MOST_CAUSES_NAMED]))} "
            "defined and finite with te.abs, te.max or te.if_then_else"
        )


def can_be_undefined(node: Expr) -> bool:
    """Whether this node may be NaN or infinite though its arguments are ordinary numbers."""
    match node:
        case Const():
            return not math.isfinite(node.value)
        case Apply("div" | "floordiv" | "floormod", (_, divisor)):
            return not isinstance(divisor, Const) or divisor.value == 0
        case Apply():
            return node.op in ("sqrt", "log", "exp")
    return False


def _elements(operator: Operator) -> int:
    return sum(tensor.size for tensor in operator.inputs) + sum(each.terms for each in operator.earlier)
