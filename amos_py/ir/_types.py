"""Which element types go together, and which hold the values of which."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass

from ..core import TYPES, InputError

# Each operand type lists its accumulators, and the first is the default.
ACCUMULATORS = {
    "fp16": ("fp32", "fp16"),
    "bf16": ("fp32",),
    "tf32": ("fp32",),
    "fp32": ("fp32",),
    "fp64": ("fp64",),
    "fp8": ("fp32",),
    "e5m2": ("fp32",),
    "e4m3e5m2": ("fp32",),
    "e5m2e4m3": ("fp32",),
    "int8": ("int32",),
    "uint8": ("int32",),
    "u8s8": ("int32",),
    "s8u8": ("int32",),
    "int4": ("int32",),
    "bin1": ("int32",),
}
OUTPUT_TYPES = ("fp16", "bf16", "fp32", "fp64", "fp8", "int32", "int8")
MIXED_TYPES = {
    "u8s8": ("uint8", "int8"),
    "s8u8": ("int8", "uint8"),
    "e4m3e5m2": ("fp8", "e5m2"),
    "e5m2e4m3": ("e5m2", "fp8"),
}
FROM_TVM = {row.tvm_name: row.name for row in TYPES.values() if row.name not in ("tf32", *MIXED_TYPES)}

_NEXT_WIDER = {
    "bin1": ("int4", "uint8"),
    "int4": ("int8", "fp8"),
    "uint8": ("int32", "fp16", "bf16"),
    "int8": ("int32", "fp16", "bf16"),
    "int32": ("fp64",),
    "fp8": ("fp16", "bf16"),
    "e5m2": ("fp16", "bf16"),
    "fp16": ("tf32",),
    "bf16": ("tf32",),
    "tf32": ("fp32",),
    "fp32": ("fp64",),
    "fp64": (),
}


def holds(wide: str, narrow: str) -> bool:
    """Whether every value of `narrow` is a value of `wide`."""
    return wide == narrow or any(holds(wide, wider) for wider in _NEXT_WIDER[narrow])


def side_types(dtype: str) -> tuple[str, str]:
    """The types of the first and the second operand of an instruction that multiplies `dtype`."""
    return MIXED_TYPES.get(dtype, (dtype, dtype))


def joined_type(first: str, second: str) -> str | None:
    """What an instruction multiplies if its operands have these types."""
    return next((dtype for dtype in ACCUMULATORS if side_types(dtype) == (first, second)), None)


def is_float8(dtype: str) -> bool:
    return TYPES[dtype].bits == 8 and TYPES[dtype].is_float


def stored_as(dtype: str) -> str:
    """The type of a tensor that feeds `dtype`."""
    return "fp32" if dtype == "tf32" else dtype


def suggestion(word: str, known: Iterable[str]) -> str:
    """Advice for a user who mistyped one of the known words."""
    known = list(known)
    nearest = difflib.get_close_matches(word, known, n=1) if len(word) > 1 else []
    return f"did you mean {nearest[0]}?" if nearest else f"use one of {', '.join(known)}"


def quoted(text: object) -> str:
    """A user's text, short and on one line."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _type_name(text: str) -> str:
    name = str(text).strip().lower()
    return FROM_TVM.get(name, name)


def operand_type(text: str) -> str:
    name = _type_name(text)
    if name not in ACCUMULATORS:
        raise InputError(f"unknown dtype {quoted(text)}; {suggestion(name, ACCUMULATORS)}")
    return name


@dataclass(frozen=True)
class Types:
    operand: str
    accumulate: str
    output: str


def choose_types(dtype: str, accumulate: str | None, out_dtype: str | None) -> Types:
    """Check a request and fill in its defaults."""
    operand = operand_type(dtype)
    allowed = ACCUMULATORS[operand]
    accumulator = allowed[0] if accumulate is None else _type_name(accumulate)
    if accumulator not in allowed:
        raise InputError(f"{operand} cannot accumulate in {quoted(accumulate)}; use {' or '.join(allowed)}")
    is_float = TYPES[operand].is_float
    if out_dtype is None:
        output = "int32" if not is_float else "fp16" if is_float8(operand) else stored_as(operand)
    else:
        output = stored_as(_type_name(out_dtype))
    outputs = [name for name in OUTPUT_TYPES if TYPES[name].is_float or not is_float]
    if output not in outputs:
        raise InputError(f"{operand} cannot come out as {quoted(out_dtype)}; use one of {', '.join(outputs)}")
    return Types(operand, accumulator, output)
