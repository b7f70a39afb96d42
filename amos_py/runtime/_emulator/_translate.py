"""A PrimFunc becomes a Python generator that runs it for one warp.

A value is a Python number where all lanes agree, and a NumPy array where they may differ.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ...hw_abstraction import RegisterPointer
from ...ir import BuiltKernel
from ._faults import EmulationError

_INFIX = {
    "Add": "+", "Sub": "-", "Mul": "*", "Mod": "%", "LShift": "<<", "RShift": ">>",
    "BitwiseAnd": "&", "BitwiseOr": "|", "BitwiseXor": "^", "And": "&", "Or": "|",
    "LT": "<", "LE": "<=", "EQ": "==",
}  # fmt: skip
_CALLED = {"Min": "np.minimum", "Max": "np.maximum"}


def _cast(value: Any, dtype: str) -> Any:
    if dtype.startswith("float"):
        return np.asarray(value).astype(dtype)[()]
    if isinstance(value, np.ndarray | np.floating):
        # Integers are held in 64 bits, where NumPy mixes them with each other and with Python's.
        whole = np.asarray(value).astype(np.int64)
        return whole if dtype.endswith("64") else whole.astype(dtype).astype(np.int64)
    bits = int(dtype[-2:])
    lowest = 0 if dtype.startswith("u") else -(1 << bits - 1)
    return (int(value) - lowest) % (1 << bits) + lowest


def _select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    if isinstance(condition, np.ndarray):
        return np.where(condition, chosen, otherwise)
    return chosen if condition else otherwise


def _widen(value: Any) -> Any:
    return value.astype(np.int64) if isinstance(value, np.ndarray) else value


class _Translator:
    def __init__(self, kernel: BuiltKernel) -> None:
        self._kernel = kernel
        self._names: dict[Any, str] = {}
        self.lines: list[str] = []
        self.scope: dict[str, Any] = {
            "np": np,
            "cast": _cast,
            "select": _select,
            "widen": _widen,
            "Pointer": RegisterPointer,
        }

    def name(self, variable: Any) -> str:
        return self._names.setdefault(variable.id_, f"v{len(self._names)}")

    def statement(self, node: Any, indent: str) -> None:
        def emit(line: str) -> None:
            self.lines.append(indent + line)

        match type(node).__name__:
            case "SeqStmt":
                for child in node.seq:
                    self.statement(child, indent)
            case "AttrStmt":
                if node.attr_key == "thread_extent":
                    source = {"threadIdx.x": "warp.thread", "blockIdx.x": "warp.block"}[node.node.thread_tag]
                    emit(f"{self.name(node.node.var)} = {source}")
                self.statement(node.body, indent)
            case "Bind":
                emit(f"{self.name(node.var)} = {self.expression(node.value)}")
            case "AllocBuffer":
                emit(
                    f"{self.name(node.buffer)} = warp.allocate({int(node.buffer.shape[0])}, '{node.buffer.dtype}')"
                )
            case "BufferStore":
                emit(
                    f"{self.name(node.buffer)}.set({self.expression(node.indices[0])}, {self.expression(node.value)})"
                )
            case "For":
                emit(
                    f"for {self.name(node.loop_var)} in range(warp.uniform({self.expression(node.extent)})):"
                )
                self.statement(node.body, indent + " ")
            case "IfThenElse":
                outer, taken = f"outer{len(self.lines)}", f"taken{len(self.lines)}"
                emit(f"{outer}, {taken} = warp.mask, {self.expression(node.condition)}")
                for body, wanted in ((node.then_case, True), (node.else_case, False)):
                    if body is not None:
                        emit(f"if warp.branch({outer}, {taken}, {wanted}):")
                        self.statement(body, indent + " ")
                emit(f"warp.mask = {outer}")
            case "Evaluate":
                emit(self.expression(node.value))
            case other:
                raise EmulationError(f"the emulator cannot run a {other} statement")

    def expression(self, node: Any) -> str:
        kind = type(node).__name__
        if kind in _INFIX:
            return f"({self.expression(node.a)} {_INFIX[kind]} {self.expression(node.b)})"
        if kind in _CALLED:
            return f"{_CALLED[kind]}({self.expression(node.a)}, {self.expression(node.b)})"
        match kind:
            case "Var":
                return self.name(node)
            case "IntImm":
                return repr(bool(node.value) if str(node.ty) == "bool" else node.value)
            case "FloatImm":
                return f"np.{node.ty}({node.value!r})"
            case "Div":
                sign = "/" if "float" in str(node.ty) else "//"
                return f"({self.expression(node.a)} {sign} {self.expression(node.b)})"
            case "Not":
                return f"np.logical_not({self.expression(node.a)})"
            case "Cast":
                return f"cast({self.expression(node.value)}, '{node.ty}')"
            case "Select":
                parts = (node.condition, node.true_value, node.false_value)
                return f"select({', '.join(map(self.expression, parts))})"
            case "TensorLoad":
                return f"{self.name(node.source)}.get({self.expression(node.indices[0])})"
            case "Call":
                return self._call(node)
        raise EmulationError(f"the emulator cannot evaluate a {kind}")

    def _call(self, node: Any) -> str:
        if node.op.name == "tirx.address_of":
            target = node.args[0]
            if type(target).__name__ == "Var":
                return self.name(target)
            return f"Pointer({self.name(target.source)}, {self.expression(target.indices[0])})"
        name = node.args[0].value if node.op.name == "tirx.cuda.func_call" else node.op.name
        if name not in self._kernel.calls:
            raise EmulationError(f"the emulator has no twin for {name}")
        function = self._kernel.calls[name]
        self.scope[f"twin_{name}"] = function.twin
        call = f"twin_{name}({', '.join(['warp', *map(self.expression, list(node.args)[1:-1])])})"
        if inspect.isgeneratorfunction(function.twin):
            return f"(yield from {call})"
        return f"widen({call})" if "int" in function.returns else call


def translate(kernel: BuiltKernel) -> Callable[..., Any]:
    """The result takes a warp and the launch's arguments, and yields whenever the warp has to wait."""
    translator = _Translator(kernel)
    parameters = ["warp", *map(translator.name, kernel.function.params)]
    translator.lines.append(f" warp.is_early = {kernel.launch.is_dependent}")
    translator.statement(kernel.function.body, " ")
    text = "\n".join([f"def run({', '.join(parameters)}):", *translator.lines, " yield from ()"])
    exec(compile(text, f"<{kernel.launch.kernel}>", "exec"), translator.scope)
    return translator.scope["run"]
