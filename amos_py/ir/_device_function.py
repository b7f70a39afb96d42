"""Device functions: the CUDA that a kernel calls, each with the Python twin that the emulator calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

C_TYPES = {
    "void": "void",
    "bool": "bool",
    "handle": "uchar*",
    "int32": "int",
    "uint32": "uint",
    "int64": "int64_t",
    "uint64": "uint64_t",
    "float32": "float",
    "float64": "double",
}
ASM_CONSTRAINTS = {"int32": "r", "uint32": "r", "uint64": "l", "float32": "f", "float64": "d"}


@dataclass(frozen=True)
class DeviceFunction:
    """The twin takes the running warp, then the arguments. One that can block is a generator."""

    name: str
    parameters: str
    body: str
    twin: Callable[..., Any]
    returns: str = "void"
    warps: int = 1  # that share the work of one call

    @property
    def source(self) -> str:
        head = f"__device__ __forceinline__ {C_TYPES[self.returns]} {self.name}({self.parameters})"
        return head + " {\n" + "".join(f"  {line}\n" for line in self.body.splitlines()) + "}\n"


def asm(text: str, outputs: Sequence[str] = (), inputs: Sequence[str] = (), *, pure: bool = False) -> str:
    """An inline PTX statement. Unless it is pure, the compiler keeps its place among memory accesses."""
    operands = f": {', '.join(outputs)} : {', '.join(inputs)}"
    return f'asm("{text}" {operands});' if pure else f'asm volatile("{text}" {operands} : "memory");'


def operands(array: str, count: int, dtype: str, mode: str = "") -> list[str]:
    """The asm operands for a run of registers. `mode` is "=" to write them, "+" to update them."""
    return [f'"{mode}{ASM_CONSTRAINTS[dtype]}"({array}[{index}])' for index in range(count)]


def placeholders(first: int, count: int) -> str:
    return "{" + ", ".join(f"%{first + index}" for index in range(count)) + "}"
