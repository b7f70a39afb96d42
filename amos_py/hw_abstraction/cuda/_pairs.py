"""Instructions that work on both 16-bit halves of a register, and those that move bits into place for them."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ...core import TYPES
from ...ir import DeviceFunction, asm
from .._bits import decode, encode
from .._machine import Lanes, Warp


def _bytes(warp: Warp, word: Lanes) -> np.ndarray:
    """[lane, byte]."""
    return np.broadcast_to(word, warp.mask.shape).astype(np.uint32)[:, None].view(np.uint8)


def _function(name: str, opcode: str, twin: Callable[..., Any], last: str = "") -> DeviceFunction:
    """One instruction that makes a word of three."""
    text = asm(f"{opcode} %0, %1, %2, %3{last};", ['"=r"(word)'], [f'"r"({x})' for x in "xyz"], pure=True)
    body = f"uint word;\n{text}\nreturn word;"
    return DeviceFunction(name, "uint x, uint y, uint z", body, twin, "uint32")


def _pick_bytes(warp: Warp, low: Lanes, high: Lanes, picks: Lanes) -> np.ndarray:
    both = np.hstack([_bytes(warp, low), _bytes(warp, high)])
    places = np.broadcast_to(picks, warp.mask.shape).astype(np.int64)[:, None] >> np.arange(0, 16, 4) & 7
    return np.take_along_axis(both, places, axis=1).view(np.uint32)[:, 0]


# Each of the third word's low four nibbles picks one of the eight bytes of the other two.
PICK_BYTES = _function("pick_bytes", "prmt.b32", _pick_bytes)
# The compiler would make two instructions of (x & y) ^ z, since only one constant fits into each.
MASK_AND_FLIP = _function("mask_and_flip", "lop3.b32", lambda warp, x, y, z: x & y ^ z, ", 0x6a")


@cache
def multiply_add_pairs(dtype: str) -> DeviceFunction:
    """x * y + z in each half, rounded once. It is the one such instruction that bf16 has before Hopper."""

    def twin(warp: Warp, *words: Lanes) -> np.ndarray:
        x, y, z = (decode(_bytes(warp, word), dtype) for word in words)
        return encode(x * y + z, dtype).view(np.uint32)[:, 0]

    return _function(f"multiply_add_{dtype}_pairs", f"fma.rn.{TYPES[dtype].ptx_name}x2", twin)


_FROM_FLOAT8 = {
    "e5m2": "uint pair = __byte_perm(bits, 0, 0x1404);",
    # Without the instruction, the fields move to an fp16's places, and a NaN gets a full exponent. The product
    # mends the exponent's bias.
    "fp8": """uint pair;
#if __CUDA_ARCH__ >= 890
asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((ushort)bits));
#else
uint spread = __byte_perm(bits, 0, 0x1404), size = spread >> 1 & 0x3f803f80;
pair = spread & 0x80008000 | size | size + 0x00800080 & 0x40004000;
asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0x5c005c00));
#endif""",
}
_FP16_TO_BF16 = (
    'asm("{ .reg .b16 a, b; .reg .f32 x, y; mov.b32 {a, b}, %0; cvt.f32.f16 x, a; cvt.f32.f16 y, b; '
    'cvt.rn.bf16x2.f32 %0, y, x; }" : "+r"(pair));'
)


@cache
def widen_float8_pair(source: str, dtype: str) -> DeviceFunction:
    """It takes the two low bytes of a word. No value is rounded."""

    def twin(warp: Warp, bits: Lanes) -> np.ndarray:
        return encode(decode(_bytes(warp, bits)[:, :2], source), dtype).view(np.uint32)[:, 0]

    body = "\n".join([_FROM_FLOAT8[source], *[_FP16_TO_BF16] * (dtype == "bf16"), "return pair;"])
    return DeviceFunction(f"{source}_to_{dtype}_pair", "uint bits", body, twin, "uint32")
