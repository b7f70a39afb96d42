"""The activation that follows a node of an ATen graph, as one operator or written out in several."""

import functools
import inspect
import math
from collections.abc import Callable
from types import NoneType
from typing import Any

import sympy
import torch
from torch.fx import Node

from ..operators import EPILOGUE_STEPS

ACTIVATIONS = tuple(name for name, step in EPILOGUE_STEPS.items() if step.tensor is None)
_MOST_NODES = 12
# Models spell constants such as sqrt(2 / pi) to different lengths, so only the digits that matter are compared.
_DIGITS, _DIGITS_IN_FP64 = 7, 14

_X = sympy.Symbol("x")
# They are opaque, so that SymPy only multiplies out the polynomials around and within them.
_clamp, _erf, _sigmoid, _tanh = sympy.symbols("clamp erf sigmoid tanh", cls=sympy.Function)


def _clamped(x: Any, low: Any = None, high: Any = None) -> Any:
    return _clamp(x, -math.inf if low is None else low, math.inf if high is None else high)


def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        return x * (1 + _erf(x / math.sqrt(2))) / 2
    return x * (1 + _tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


# Each takes the arguments of the ATen operator of its name.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "add": lambda x, y, alpha=1: x + alpha * y,
    "mul": lambda x, y: x * y,
    "div": lambda x, y: x / y if isinstance(y, int | float) else sympy.nan,
    "pow": lambda x, y: x ** int(y) if y in (2, 3) else sympy.nan,
    "erf": lambda x: _erf(x),
    "tanh": lambda x: _tanh(x),
    "sigmoid": lambda x: _sigmoid(x),
    "clamp": _clamped,
    "hardtanh": lambda x, low=-1, high=1: _clamped(x, low, high),
    "relu": lambda x: _clamped(x, 0),
    "relu6": lambda x: _clamped(x, 0, 6),
    "hardsigmoid": lambda x: _clamped(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * _clamped(x + 3, 0, 6) / 6,
    "silu": lambda x: x * _sigmoid(x),
    "gelu": _gelu,
}


def find_activation(source: Node) -> tuple[str, list[Node]] | None:
    """The epilogue step, and the nodes that it replaces. Nothing else reads `source`, or any of them but the last."""
    formulas, found, dtype = {source: _X}, None, source.meta["val"].dtype
    digits = _DIGITS_IN_FP64 if dtype == torch.float64 else _DIGITS
    while len(formulas) <= _MOST_NODES and (node := _next_node(formulas)):
        arguments = [formulas[each] if isinstance(each, Node) else each for each in node.args]
        formulas[node] = _formula_of(node)(*arguments, **node.kwargs)
        *inner, _ = formulas
        is_closed = all(each.users and set(each.users) <= formulas.keys() for each in inner)
        if is_closed and node.meta["val"].dtype == dtype and (step := _step_of(formulas[node], digits)):
            found = step, list(formulas)[1:]
    return found


def _next_node(known: dict[Node, Any]) -> Node | None:
    """A reader of the known nodes that has a formula, and reads nothing else."""
    readers = (user for node in known for user in node.users if user not in known)
    ready = [user for user in readers if set(user.all_input_nodes) <= known.keys() and _has_formula(user)]
    return min(ready, default=None)


def _has_formula(node: Node) -> bool:
    is_ours = getattr(node.target, "namespace", None) == "aten" and _name(node) in _FORMULAS
    settings = [*node.kwargs.values(), *(each for each in node.args if not isinstance(each, Node))]
    if not is_ours or any(type(each) not in (int, float, str, NoneType) for each in settings):
        return False
    try:
        inspect.signature(_formula_of(node)).bind(*node.args, **node.kwargs)
    except TypeError:  # It has an argument that the formula does not know, such as a rounding mode.
        return False
    return True


def _name(node: Node) -> str:
    return str(node.target).split(".")[1]


def _formula_of(node: Node) -> Callable[..., Any]:
    return _FORMULAS[_name(node)]


@functools.cache
def _step_of(formula: Any, digits: int) -> str | None:
    return _steps_by_form(digits).get(_normal_form(formula, digits))


@functools.cache
def _steps_by_form(digits: int) -> dict[Any, str]:
    steps = {name: EPILOGUE_STEPS[name] for name in ACTIVATIONS}
    return {
        _normal_form(_FORMULAS[step.aten_name](_X, **step.aten_options), digits): name
        for name, step in steps.items()
    }


def _normal_form(formula: Any, digits: int) -> Any:
    expanded = sympy.expand(formula)
    numbers = [each for each in expanded.atoms(sympy.Number) if math.isfinite(each)]
    return expanded.xreplace({each: sympy.Rational(f"{float(each):.{digits}g}") for each in numbers})
