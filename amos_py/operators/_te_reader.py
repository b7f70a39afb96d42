"""A reader that turns TVM's scalar expressions into ours, and inlines the elementwise tensors they read."""

import math
import re
from typing import Any

import numpy as np
from tvm import te

from ..core import LARGEST_SIZE, MOST_AXES, MOST_ELEMENTS, MOST_EXPRESSION_NODES, TYPES, InputError, Tensor
from ..ir import (
    FROM_TVM,
    FUNCTIONS,
    SUM,
    ZERO,
    Apply,
    Cast,
    Const,
    Expr,
    Load,
    Loop,
    Var,
    apply,
    convert,
    describe,
    guarded,
    holds,
    is_value_of,
    largest_finite,
    loads,
    negate,
    stays_within,
    value_range,
)

_LONGEST_NAME = 40
_NARROW_INTEGERS = ("int8", "uint8", "int4", "bin1")

_BINARY = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "FloorDiv", "FloorMod", "Min", "Max")},
    **{name: name.lower() for name in ("LT", "LE", "EQ", "NE", "And", "Or")},
}
_MIRRORED = {"GT": "lt", "GE": "le"}
_ON_BITS = {"BitwiseAnd": "bit_and", "BitwiseOr": "bit_or", "LShift": "shift_left", "RShift": "shift_right"}
_BITWISE_ON_TRUTHS = {"BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "ne"}

Scope = dict[Any, Expr]  # what each of TVM's variables stands for


def _tvm_type(node: Any) -> str:
    return str(node.dtype if isinstance(node, te.Tensor) else node.ty)


def _is_float(node: Any) -> bool:
    return "float" in _tvm_type(node)


def is_sum(tensor: te.Tensor) -> bool:
    return isinstance(tensor.op, te.ComputeOp) and isinstance(tensor.op.body[0], te.Reduce)


def is_maximum(tensor: te.Tensor) -> bool:
    """Whether a reduction is the plain maximum of floats."""
    reduction = tensor.op.body[0]
    combiner = reduction.combiner
    step, start = combiner.result[0], getattr(combiner.identity_element[0], "value", 0)
    is_plain = len(reduction.source) == 1 and not len(reduction.init) and type(step).__name__ == "Max"
    if not (is_plain and _is_float(tensor) and {step.a, step.b} == {combiner.lhs[0], combiner.rhs[0]}):
        return False
    return start <= -largest_finite(element_type(tensor))


def element_type(tensor: te.Tensor) -> str:
    if _tvm_type(tensor) not in FROM_TVM:
        raise InputError(
            f"tensor {tensor.name!r} has the unsupported type {_tvm_type(tensor)}; "
            f"use one of {', '.join(FROM_TVM)}"
        )
    return FROM_TVM[_tvm_type(tensor)]


def _extent(node: Any, owner: str) -> int:
    if type(node).__name__ != "IntImm":
        raise InputError(f"{owner} has the symbolic extent {node}; give it a number")
    if not 1 <= node.value <= LARGEST_SIZE:
        raise InputError(f"{owner} has the extent {node.value}; use one from 1 to {LARGEST_SIZE}")
    return int(node.value)


class TeReader:
    """It reads one operator, whose loops and tensors share one set of names."""

    def __init__(self) -> None:
        self.tensors: dict[te.Tensor, Tensor] = {}  # A sum is read like a placeholder, so both are here.
        self.extents: dict[str, int] = {}
        self._names = {SUM.name}
        self._written_types: dict[Expr, str] = {}
        self._nodes = 0

    def _claim(self, wanted: str, fallback: str) -> str:
        stem = "_".join(re.findall("[A-Za-z0-9]+", wanted[:_LONGEST_NAME]))
        stem = stem if stem[:1].isalpha() else fallback + stem
        name, copies = stem, 1
        while name in self._names:
            copies += 1
            name = f"{stem}_{copies}"
        self._names.add(name)
        return name

    def declare(self, source: te.Tensor, dtype: str) -> Tensor:
        shape = tuple(_extent(extent, f"tensor {source.name!r}") for extent in source.shape)
        if len(shape) > MOST_AXES or math.prod(shape) > MOST_ELEMENTS:
            raise InputError(
                f"tensor {source.name!r} of shape {shape} is too large; "
                f"keep it within {MOST_AXES} axes and 2^40 elements"
            )
        return Tensor(self._claim(str(source.name), "t"), shape or (1,), dtype)

    def tensor(self, source: te.Tensor) -> Tensor:
        if source not in self.tensors:
            dtype = element_type(source)
            if is_sum(source) and dtype != "fp64":
                dtype = "fp32" if TYPES[dtype].is_float else "int32"
            self.tensors[source] = self.declare(source, dtype)
        return self.tensors[source]

    def loops(self, axes: Any, scope: Scope) -> tuple[Loop, ...]:
        """A loop for each of TVM's axes, which are added to `scope`. A scalar gets one of extent 1."""
        if len(axes) > 2 * MOST_AXES:  # A sum may run over the axes of both its operands.
            raise InputError(f"a sum has {len(axes)} loops; merge some, to keep it within {2 * MOST_AXES}")
        loops = []
        for axis in axes:
            owner = f"loop {axis.var.name!r}"
            loop = Loop(self._claim(str(axis.var.name).lower(), "i"), _extent(axis.dom.extent, owner))
            if type(axis.dom.min).__name__ != "IntImm":
                raise InputError(f"{owner} starts at the symbolic value {axis.dom.min}; give it a number")
            start = int(axis.dom.min.value)
            scope[axis.var] = apply("add", Var(loop.name), start) if start else Var(loop.name)
            loops.append(loop)
        loops = loops or [Loop(self._claim("i", "i"), 1)]
        self.extents.update((loop.name, loop.extent) for loop in loops)
        return tuple(loops)

    def term(self, source: te.Tensor, scope: Scope) -> tuple[tuple[Loop, ...], Expr]:
        """The loops of a sum and what it adds up, given its spatial axes in `scope`."""
        reduction = source.op.body[0]
        names = ", ".join(str(axis.var.name) for axis in reduction.axis)
        combiner = reduction.combiner
        step, start = combiner.result[0], combiner.identity_element[0]
        if (
            len(reduction.source) != 1
            or type(step).__name__ != "Add"
            or {step.a, step.b} != {combiner.lhs[0], combiner.rhs[0]}
            or getattr(start, "value", None) != 0
        ):
            kind = {"Max": "a maximum", "Min": "a minimum", "Mul": "a product"}.get(type(step).__name__)
            raise InputError(
                f"the reduction over {names} in {source.name!r} is {kind or 'no plain sum'}, "
                "and Tensor Cores only add; use te.sum"
            )
        if len(reduction.init):
            raise InputError(f"the sum over {names} in {source.name!r} has an init; add it after the sum")
        if element_type(source) in _NARROW_INTEGERS:
            raise InputError(
                f"the sum over {names} in {source.name!r} would wrap in {_tvm_type(source)}; "
                "cast its factors to int32"
            )
        scope = dict(scope)
        loops = self.loops(reduction.axis, scope)
        if math.prod(loop.extent for loop in loops) > LARGEST_SIZE:
            raise InputError(f"the sum over {names} is too long; keep it within {LARGEST_SIZE} terms")
        term = self.read(reduction.source[0], scope)
        condition = self.read(reduction.condition, scope)
        return loops, term if condition == Const(1) else guarded([condition], term)

    def maximised(self, source: te.Tensor, scope: Scope) -> tuple[tuple[Loop, ...], Expr]:
        """As `term`, for a maximum."""
        reduction, scope = source.op.body[0], dict(scope)
        loops = self.loops(reduction.axis, scope)
        if math.prod(loop.extent for loop in loops) > LARGEST_SIZE:
            raise InputError(f"the maximum {source.name!r} is too long; keep it within {LARGEST_SIZE} terms")
        term, condition = self.read(reduction.source[0], scope), self.read(reduction.condition, scope)
        return loops, term if condition == Const(1) else apply("select", condition, term, -math.inf)

    def written_types(self, expr: Expr) -> set[str]:
        """The types in which the user's code holds `expr`. A constant has none; `fits` weighs it."""
        match expr:
            case Load():
                return {expr.tensor.dtype}
            case Cast():
                return self.written_types(expr.value) if self.fits(expr.value, expr.dtype) else {expr.dtype}
            case Apply("select", (_, taken, other)):
                return self.written_types(taken) | self.written_types(other)
            case Const():
                return set()
        return {self._written_types.get(expr, "int32")}

    def fits(self, expr: Expr, dtype: str) -> bool:
        """Whether `dtype` holds `expr` as it is written, with the constants that it may select."""
        match expr:
            case Const():
                return is_value_of(expr.value, dtype)
            case Cast():
                keeps_value = self.fits(expr.value, expr.dtype)
                return holds(dtype, expr.dtype) or (keeps_value and self.fits(expr.value, dtype))
            case Apply("select", (_, taken, other)):
                return self.fits(taken, dtype) and self.fits(other, dtype)
        return all(holds(dtype, held) for held in self.written_types(expr))

    def read(self, node: Any, scope: Scope) -> Expr:
        self._nodes += 1
        if self._nodes > MOST_EXPRESSION_NODES:
            raise InputError("the expression is too large once its producers are inlined; tune it in parts")
        expr = self._translate(node, scope)
        written = _tvm_type(node)
        if written not in (*FROM_TVM, "bool") and loads(expr):
            raise InputError(
                f"{describe(expr)} is held in {written}, but kernels compute integer data in 32 bits; "
                "keep it in int32, or scale it in float32"
            )
        dtype = FROM_TVM.get(written, "int32")
        if dtype in _NARROW_INTEGERS and not stays_within(expr, dtype, self.extents):
            return Cast(dtype, expr)  # Our arithmetic is 32 bits wide, and TVM's wraps in its own type.
        self.note_type(expr, dtype)
        return expr

    def note_type(self, expr: Expr, dtype: str) -> None:
        """The first type noted is the one in which `expr` was computed; later ones only widen it."""
        if isinstance(expr, Apply):
            self._written_types.setdefault(expr, dtype)

    def _translate(self, node: Any, scope: Scope) -> Expr:
        kind = type(node).__name__
        if kind == "IntImm":
            return Const(int(node.value))
        if kind == "FloatImm":
            return Const(float(convert(np.asarray(node.value), FROM_TVM.get(_tvm_type(node), "fp64"))))
        if kind == "Var":
            if node not in scope:
                raise InputError(f"the variable {node.name!r} is no loop of its tensor; give it a number")
            return scope[node]
        if kind == "Cast":
            return self._cast(node, self.read(node.value, scope))
        if kind == "Call":
            return self._call(node, scope)
        if kind == "Select":
            parts = (node.condition, node.true_value, node.false_value)
            return _select(*(self.read(part, scope) for part in parts))
        if kind == "Not":
            return apply("not", self.read(node.a, scope))
        if kind == "BitwiseNot":
            value = self.read(node.a, scope)
            return apply("not", value) if _tvm_type(node) == "bool" else apply("xor", value, -1)
        if not hasattr(node, "b"):
            raise InputError(f"a {kind} expression cannot be tensorized; write it with arithmetic")
        left, right = self.read(node.a, scope), self.read(node.b, scope)
        if kind in _MIRRORED:
            return apply(_MIRRORED[kind], right, left)
        if kind in ("FloorDiv", "FloorMod", "Mod") and _is_float(node):
            raise InputError(f"{describe(left)} is a float, which has no {kind} here; use / on it")
        if kind in _BINARY:
            return apply(_BINARY[kind], left, right)
        if kind == "Div" and _is_float(node):
            return apply("div", left, right)
        if kind in _BITWISE_ON_TRUTHS and _tvm_type(node) == "bool":
            return apply(_BITWISE_ON_TRUTHS[kind], left, right)
        return self._integer_operation(kind, left, right)

    def _integer_operation(self, kind: str, left: Expr, right: Expr) -> Expr:
        constant = int(right.value) if isinstance(right, Const) else -1
        if kind == "BitwiseXor":
            return apply("xor", left, right)
        if kind == "BitwiseAnd" and self.written_types(left) == self.written_types(right) == {"bin1"}:
            return apply("mul", left, right)
        if kind == "BitwiseAnd" and constant >= 0 and constant & (constant + 1) == 0:
            return apply("floormod", left, constant + 1)
        if kind in ("LShift", "RShift") and 0 <= constant < 63:
            return apply("mul" if kind == "LShift" else "floordiv", left, 1 << constant)
        if kind in _ON_BITS:
            low, high = value_range(right, self.extents)
            if "Shift" in kind and (low < 0 or high > 31):
                raise InputError(f"the shift by {describe(right)} can leave 0 to 31; take it modulo 32")
            return apply(_ON_BITS[kind], left, right)
        if kind in ("Div", "Mod") and constant > 0:
            op = "floordiv" if kind == "Div" else "floormod"
            if value_range(left, self.extents)[0] >= 0:
                return apply(op, left, right)
            mirrored = apply("sub", 0, apply(op, apply("sub", 0, left), right))
            return apply("select", apply("le", 0, left), apply(op, left, right), mirrored)
        raise InputError(
            f"{kind} of {describe(left)} and {describe(right)} cannot be tensorized; "
            "write it with +, -, *, // and %"
        )

    def _cast(self, node: Any, value: Expr) -> Expr:
        target = _tvm_type(node)
        if _tvm_type(node.value) == "bool":
            return apply("select", value, *((1.0, 0.0) if _is_float(node) else (1, 0)))
        if target == "bool":
            return apply("ne", value, 0)
        same_kind = _is_float(node) == _is_float(node.value)
        if same_kind and target in ("int32", "int64"):
            return value
        if target not in FROM_TVM:
            raise InputError(f"{describe(value)} is cast to {target}; use one of {', '.join(FROM_TVM)}")
        dtype = FROM_TVM[target]
        types = self.written_types(value) or {FROM_TVM.get(_tvm_type(node.value), "int32")}
        is_needless = same_kind and all(holds(dtype, held) for held in types) and self.fits(value, dtype)
        return value if is_needless else Cast(dtype, value)

    def _call(self, node: Any, scope: Scope) -> Expr:
        name = str(node.op.name).rpartition(".")[2]
        name = "round" if name == "nearbyint" else name
        if name == "tensor_load":
            return self.load(node.args[0], [self.read(index, scope) for index in list(node.args)[1:]])
        if name not in (*FUNCTIONS, "if_then_else", "fabs", "rsqrt", "exp2", "pow"):
            raise InputError(
                f"the function {name} is unknown here; use {', '.join(FUNCTIONS)}, exp2 or rsqrt"
            )
        args = [self.read(arg, scope) for arg in node.args]
        match name, args:
            case "if_then_else", _:
                return _select(*args)
            case ("rsqrt", [base]) | ("pow", [base, Const(-0.5)]):
                return apply("div", 1.0, apply("sqrt", base))
            case "pow", [base, Const(0.5)]:
                return apply("sqrt", base)
            case "pow", [base, Const(1 | 2 | 3 | 4 as power)]:
                product = base
                for _ in range(int(power) - 1):
                    product = apply("mul", product, base)
                return product
            case "exp2", [power]:
                return apply("exp", apply("mul", power, math.log(2)))
            case "pow", [Const(number), power] if 0 < number < math.inf:
                return apply("exp", apply("mul", power, math.log(number)))
            case "pow", [_, power]:
                raise InputError(f"the power {describe(power)} is unknown here; write it with exp and log")
        return apply("abs" if name == "fabs" else name, *args)

    def load(self, source: te.Tensor, indices: list[Expr]) -> Expr:
        for index in indices:
            if loads(index):
                raise InputError(
                    f"the index {describe(index)} of {source.name!r} depends on data, "
                    "so its tiles have no fixed addresses; gather before this operator"
                )
        if isinstance(source.op, te.PlaceholderOp) or is_sum(source):
            return Load(self.tensor(source), tuple(indices) or (ZERO,))
        if not isinstance(source.op, te.ComputeOp):
            raise InputError(f"tensor {source.name!r} is no te.compute; pass it in as a te.placeholder")
        scope = {axis.var: index for axis, index in zip(source.op.axis, indices, strict=False)}
        return self.read(source.op.body[source.value_index], scope)


def _select(condition: Expr, taken: Expr, other: Expr) -> Expr:
    """Zero padding has one form, however it was written."""
    if taken == ZERO and not loads(condition):
        condition, taken, other = negate(condition), other, taken
    if isinstance(other, Const) and other == ZERO and not loads(condition):
        return guarded([condition], taken, other)
    return apply("select", condition, taken, other)
