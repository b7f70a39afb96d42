"""The values of expressions over NumPy arrays, in float64 and int64."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from ._arrays import convert
from ._expression import Apply, Cast, Const, Expr, Load, Var


def _erf(values: np.ndarray) -> np.ndarray:
    from scipy.special import erf

    return erf(values)


_FOLDS: dict[str, Callable[..., np.ndarray]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.true_divide,
    "floordiv": np.floor_divide,
    "floormod": np.mod,
    "min": np.minimum,
    "max": np.maximum,
    "xor": np.bitwise_xor,
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
}
_CALLS: dict[str, Callable[..., np.ndarray]] = {
    "select": np.where,
    "not": np.logical_not,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "tanh": np.tanh,
    "erf": _erf,
    "sigmoid": lambda values: 1 / (1 + np.exp(-values)),
    "abs": np.abs,
    "round": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
}


def evaluate(expr: Expr, values: Mapping[str, np.ndarray], tensors: Mapping[str, np.ndarray]) -> np.ndarray:
    """`values` gives each variable as arrays that broadcast; `tensors` are flat and unpacked."""
    known: dict[int, np.ndarray] = {}

    def visit(node: Expr) -> np.ndarray:
        if id(node) not in known:
            known[id(node)] = np.asarray(compute(node))
        return known[id(node)]

    def compute(node: Expr) -> np.ndarray:
        match node:
            case Const():
                return np.asarray(node.value)
            case Var():
                return values[node.name]
            case Load():
                return _gather(tensors[node.tensor.name], node.tensor.shape, list(map(visit, node.indices)))
            case Cast():
                return convert(visit(node.value), node.dtype)
            case Apply() if node.op in _FOLDS:
                return functools.reduce(_FOLDS[node.op], map(visit, node.args))
            case Apply():
                return _CALLS[node.op](*map(visit, node.args))

    # Both branches of a select are computed, and the one not taken may divide by zero or overflow.
    with np.errstate(all="ignore"):
        result = visit(expr)
    known.clear()  # The closures form a cycle, which would keep every array until a collection.
    return result


def _gather(flat: np.ndarray, shape: tuple[int, ...], indices: list[np.ndarray]) -> np.ndarray:
    offsets = []
    stride = 1
    for extent, index in zip(reversed(shape), reversed(indices), strict=True):
        offsets.append(index * stride)
        stride *= extent
    # An index leaves the tensor only in a branch that is not taken, so any element will do there.
    address = sum(sorted(offsets, key=np.size), np.int64(0))
    elements = np.asarray(flat.take(address, mode="clip"))
    return elements.astype(np.int64 if flat.dtype.kind in "iu" else np.float64, copy=False)
