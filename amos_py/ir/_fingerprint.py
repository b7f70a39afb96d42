"""The name under which a user's operator is stored in the records.

Each field is listed by hand, so that changing a class leaves the names alone. A new field that changes
what is computed goes in only where it differs from its default. Anything else needs a new version.
"""

import hashlib
import json
from collections.abc import Sequence

from ..core import Tensor
from ._expression import Apply, Cast, Const, Expr, Load, Var
from ._operator import Loop, Operator

_VERSION = 1


def fingerprint(operator: Operator) -> str:
    return hashlib.sha256(canonical_text(operator).encode()).hexdigest()[:16]


def canonical_text(operator: Operator) -> str:
    content = {
        "version": _VERSION,
        "inputs": [_tensor(tensor) for tensor in operator.inputs],
        "output": _tensor(operator.output),
        "spatial": _loops(operator.spatial),
        "reduce": _loops(operator.reduce),
        "a": _expression(operator.a),
        "b": _expression(operator.b),
        "dtype": operator.dtype,
        "accumulate": operator.accumulate,
        "combine": operator.combine,
        "epilogue": _expression(operator.epilogue),
        "earlier": [
            [_tensor(each.result), _loops(each.spatial), _loops(each.reduce), _expression(each.term)]
            + [each.reducer] * (each.reducer != "sum")
            for each in operator.earlier
        ],
    }
    if operator.scales:
        content["scales"] = list(map(_expression, operator.scales))
    return json.dumps(content, sort_keys=True, separators=(",", ":"))


def _tensor(tensor: Tensor) -> list[object]:
    return [tensor.name, tensor.shape, tensor.dtype]


def _loops(loops: Sequence[Loop]) -> list[object]:
    return [[loop.name, loop.extent] for loop in loops]


def _expression(expr: Expr) -> list[object]:
    match expr:
        case Const(number):
            return ["float", number.hex()] if isinstance(number, float) else ["int", int(number)]
        case Var():
            return ["var", expr.name]
        case Load():
            return ["load", expr.tensor.name, *map(_expression, expr.indices)]
        case Cast():
            return ["cast", expr.dtype, _expression(expr.value)]
        case Apply():
            return [expr.op, *map(_expression, expr.args)]
