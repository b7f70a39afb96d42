"""What every target does alike when it turns an operator's expressions into code."""

from collections.abc import Sequence

from ..core import TYPES
from ..ir import Apply, Cast, Const, Expr, Index, Load, Operator, children, walk


def digits(value: Index, extents: Sequence[int]) -> list[Index]:
    """Row-major coordinates. The outermost is not wrapped, so that going too far shows."""
    found: list[Index] = []
    for extent in reversed(extents[1:]):
        found.append(value % extent)
        value = value // extent
    return [value, *reversed(found)] if extents else []


def float_type(operator: Operator) -> str:
    """TVM's name for the type of the float arithmetic outside the instruction."""
    types = {operator.accumulate, operator.output.dtype, *(tensor.dtype for tensor in operator.inputs)}
    return "float64" if "fp64" in types else "float32"


def rounds_on_the_way(*exprs: Expr) -> bool:
    """Whether a computed value is cast to fewer than 32 bits, which takes a conversion for each element."""
    casts = (node for expr in exprs for node in walk(expr) if isinstance(node, Cast))
    return any(TYPES[cast.dtype].bits < 32 and not isinstance(cast.value, Load | Const) for cast in casts)


def operation_of(node: Apply, whole: Expr) -> str:
    return "precise_erf" if node.op == "erf" and not _is_added_to_one(node, whole) else node.op


def _is_added_to_one(erf: Expr, whole: Expr) -> bool:
    """The fast erf errs by 1.5e-7 however small its value is, which only a sum with 1 hides, as in a gelu."""
    users = (node for node in walk(whole) if erf in children(node))
    return erf != whole and all(
        isinstance(node, Apply) and node.op == "add" and Const(1) in node.args for node in users
    )
