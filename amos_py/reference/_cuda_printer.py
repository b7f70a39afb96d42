"""Expressions as C statements. The reference has its own printer, so it shares no fault with a kernel."""

import math
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass

from ..core import TYPES, Tensor
from ..ir import (
    FUNCTIONS,
    INTEGER_RANGES,
    LOGIC,
    Apply,
    Cast,
    Const,
    Expr,
    Load,
    Var,
    is_float8,
    largest_finite,
    smallest_subnormal,
)

_RANKS = ("bool", "int", "long long", "float", "double")  # Mixed arithmetic takes the later type.
_INFIX = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "xor": "^",
    "bit_and": "&",
    "bit_or": "|",
    "shift_right": ">>",
    "lt": "<",
    "le": "<=",
    "eq": "==",
    "ne": "!=",
    "and": "&&",
    "or": "||",
}


@dataclass(frozen=True)
class CValue:
    text: str
    c_type: str


def pointer_name(tensor: Tensor) -> str:
    """The name gets a prefix, since a tensor may be named like a keyword."""
    return f"tensor_{tensor.name}"


def rounded(text: str, dtype: str) -> str:
    """C for the double `text`, rounded to a float type."""
    mantissa_bits = TYPES[dtype].mantissa_bits or 0
    lowest_exponent = round(math.log2(smallest_subnormal(dtype))) + mantissa_bits
    largest = largest_finite(dtype)
    overflow = repr(largest) if is_float8(dtype) else "infinity()"
    return f"round_to({text}, {mantissa_bits}, {lowest_exponent}, {largest!r}, {overflow})"


def _widest(*c_types: str) -> str:
    return max(c_types, key=_RANKS.index)


class CPrinter:
    """Each distinct operation gets one statement. Loaded integers are 64-bit, and floats are `real`."""

    def __init__(self, variables: Mapping[str, CValue], index_type: str, real: str) -> None:
        self.lines: list[str] = []
        self._variables, self._index_type, self._real = variables, index_type, real
        self._in_scope: ChainMap[int | str, CValue] = ChainMap()  # A key is a node's identity or its text.
        self._count = 0

    def value(self, expr: Expr) -> CValue:
        """`expr` must outlive the printer, which remembers nodes by their identity."""
        if id(expr) not in self._in_scope:
            self._in_scope[id(expr)] = self._print(expr)
        return self._in_scope[id(expr)]

    def _print(self, expr: Expr) -> CValue:
        match expr:
            case Const(int(number)):
                return CValue(f"({number})", "int" if abs(number) < 2**31 else "long long")
            case Const(number):
                text = repr(number).replace("inf", "infinity()").replace("nan", "(infinity() * 0)")
                return CValue(f"({self._real})({text})", self._real)
            case Var():
                return self._variables[expr.name]
            case Load():
                return self._load(expr)
            case Cast():
                return self._cast(expr.dtype, self.value(expr.value).text)
            case Apply("select", (condition, taken, other)):
                return self._select(condition, taken, other)
        return self._operation(expr.op, [self.value(arg) for arg in expr.args])

    def _fresh_name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def _define(self, text: str, c_type: str) -> CValue:
        if text not in self._in_scope:
            self._in_scope[text] = CValue(self._fresh_name(), c_type)
            self.lines.append(f"const {c_type} {self._in_scope[text].text} = {text};")
        return self._in_scope[text]

    def _load(self, load: Load) -> CValue:
        tensor = load.tensor
        offsets = [
            f"({self._index_type}){self.value(index).text} * {stride}"
            for index, stride in zip(load.indices, tensor.strides, strict=True)
        ]
        text = f"read_{tensor.dtype}({pointer_name(tensor)}, {' + '.join(offsets)})"
        return self._define(text, self._real if TYPES[tensor.dtype].is_float else "long long")

    def _cast(self, dtype: str, text: str) -> CValue:
        if dtype in INTEGER_RANGES:
            lowest, highest = INTEGER_RANGES[dtype]
            return self._define(f"wrap((long long){text}, {lowest}LL, {highest}LL)", "long long")
        if dtype == "tf32":
            return self._define(f"nearest_tf32((float){text})", "double")
        text = f"(double){text}"
        return self._define(text if dtype == "fp64" else rounded(text, dtype), "double")

    def _select(self, condition: Expr, *branches: Expr) -> CValue:
        """A select becomes an if statement, because the branch that is not taken may read out of bounds."""
        test, name = self.value(condition), self._fresh_name()
        outer_lines, blocks, c_types = self.lines, [], []
        for branch in branches:
            self.lines, self._in_scope = [], self._in_scope.new_child()
            result = self.value(branch)
            blocks.append([f"  {line}" for line in (*self.lines, f"{name} = {result.text};")])
            c_types.append(result.c_type)
            self._in_scope = self._in_scope.parents
        self.lines = outer_lines
        self.lines += [f"{_widest(*c_types)} {name};", f"if ({test.text}) {{", *blocks[0]]
        self.lines += ["} else {", *blocks[1], "}"]
        return CValue(name, _widest(*c_types))

    def _operation(self, op: str, args: list[CValue]) -> CValue:
        if op == "not":
            return self._define(f"!{args[0].text}", "bool")
        if op in ("and", "or"):
            return self._define(f" {_INFIX[op]} ".join(arg.text for arg in args), "bool")
        c_type = _widest(self._index_type, *(arg.c_type for arg in args))
        if op == "div" or (op in FUNCTIONS and op != "abs"):
            c_type = "double"
        texts = [arg.text if arg.c_type == c_type else f"({c_type}){arg.text}" for arg in args]
        if op in _INFIX:
            text = f" {_INFIX[op]} ".join(texts)
        elif op in ("min", "max"):
            text = f"{texts[0]} {'<' if op == 'min' else '>'} {texts[1]} ? {texts[0]} : {texts[1]}"
        elif op == "shift_left":
            text, c_type = f"{texts[0]} * (1LL << {texts[1]})", "long long"
        elif op == "round":
            text = f"rint({texts[0]})"
        elif op == "abs":
            text = f"{texts[0]} < 0 ? -{texts[0]} : {texts[0]}"
        else:
            text = f"{op}({', '.join(texts)})"
        return self._define(text, "bool" if op in LOGIC else c_type)
