"""Which int32 inputs are no numbers, but words of packed fields."""

from collections.abc import Iterator
from dataclasses import replace

from ..core import Tensor
from ..ir import Apply, Cast, Const, Expr, Load, Operator, children, loads, value_range

_FIELD_VALUES = 256


def inputs_with_fields_marked(operator: Operator) -> tuple[Tensor, ...]:
    """Random int32 numbers are small, and would hide a kernel that mixes up a word's upper fields."""
    exprs = (
        operator.a,
        operator.b,
        *operator.scales,
        operator.epilogue,
        *(each.term for each in operator.earlier),
    )
    words = {load.tensor for expr in exprs for load in loads(expr) if load.tensor.dtype == "int32"}
    words -= {each for expr in exprs for each in _numbers(expr)}
    return tuple(replace(each, holds_fields=True) if each in words else each for each in operator.inputs)


def _numbers(expr: Expr) -> Iterator[Tensor]:
    """The tensors of which the expression keeps more than a field."""
    if isinstance(expr, Load):
        yield expr.tensor
    elif not _cuts_out_a_field(expr):
        for child in children(expr):
            yield from _numbers(child)


def _cuts_out_a_field(expr: Expr) -> bool:
    match expr:
        case Apply("floordiv", (word, Const(divisor))):
            return divisor * _FIELD_VALUES >= 1 << 32 and _only_moves_bits(word)
        case Apply("floormod" | "bit_and", (word, _)) | Cast("int8" | "uint8" | "int4" | "bin1", word):
            low, high = value_range(expr, {})
            return high - low < _FIELD_VALUES and _only_moves_bits(word)
    return False


def _only_moves_bits(expr: Expr) -> bool:
    match expr:
        case Apply("shift_left" | "shift_right" | "bit_and", (word, _)):
            return _only_moves_bits(word)
        case Apply("floordiv" | "floormod" | "mul", (word, Const(int()))):
            return _only_moves_bits(word)
    return isinstance(expr, Load)
