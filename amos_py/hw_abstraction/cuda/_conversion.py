"""Between an element's bits in memory and the value that a kernel computes with."""

from functools import cache

import numpy as np

from ...core import TYPES
from ...ir import C_TYPES, DeviceFunction, is_float8, largest_finite, numpy_dtype, round_to_tf32
from .._bits import decode
from .._machine import Lanes, RegisterPointer, Warp

_FROM_BITS = {
    "fp16": 'float value;\nasm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((ushort)bits));\nreturn value;',
    "bf16": "return __uint_as_float(bits << 16);",
    "fp32": "return __uint_as_float(bits);",
    "fp64": "return __longlong_as_double(bits);",
    # The same fields, in a float whose exponent is biased by 120 more.
    "fp8": "float value = __uint_as_float((bits & 0x80) << 24 | (bits & 0x7f) << 20) * 0x1p120f;\n"
    "return (bits & 0x7f) == 0x7f ? __uint_as_float(0x7fc00000) : value;",
    # These are the upper bits of an fp16.
    "e5m2": 'float value;\nasm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((ushort)(bits << 8)));\nreturn value;',
    "int32": "return bits;",
    "int8": "return (int)(bits << 24) >> 24;",
    "uint8": "return bits & 255;",
    "int4": "return (int)(bits << 28) >> 28;",
    "bin1": "return bits & 1;",
}

_PAIR = 'asm("cvt.rn.{}x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(x0), "f"(x1));'
_HALVES = (
    'asm("{ .reg .b16 low, high; cvt.rn.f16.f32 low, %1; cvt.rn.f16.f32 high, %2; mov.b32 %0, {low, high}; }"'
    ' : "=r"(bits) : "f"(x0), "f"(x1));'
)
_BF16_BY_HAND = (
    "auto round = [](float x) { uint u = __float_as_uint(x);\n"
    "  return x != x ? 0x7fff : u + 0x7fff + (u >> 16 & 1) >> 16; };\n"
    "bits = round(x0) | round(x1) << 16;"
)
_FP8_BY_HAND = (
    "auto round = [](float x) { uint u = __float_as_uint(fminf(fabsf(x), 448.f) * 0x1p-120f);\n"
    "  return (x != x ? 0x7f : u + 0x7ffff + (u >> 20 & 1) >> 20) | __float_as_uint(x) >> 31 << 7; };\n"
    "bits = round(x0) | round(x1) << 8;"
)
_E5M2_BY_HAND = (
    "auto round = [](float x) { uint u = __float_as_uint(fminf(fabsf(x), 57344.f) * 0x1p-112f);\n"
    "  return (x != x ? 0x7f : u + 0xfffff + (u >> 21 & 1) >> 21) | __float_as_uint(x) >> 31 << 7; };\n"
    "bits = round(x0) | round(x1) << 8;"
)
_FP8_PAIR = """ushort pair;
asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(pair) : "f"(x0), "f"(x1));
bits = pair;"""

# These floats round in pairs. An entry has the first architecture with an instruction, that, and a fallback.
_ROUND_PAIR = {
    "fp16": (800, _PAIR.format("f16"), _HALVES),
    "bf16": (800, _PAIR.format("bf16"), _BF16_BY_HAND),
    "fp8": (890, _FP8_PAIR, _FP8_BY_HAND),
    "e5m2": (890, _FP8_PAIR.replace("e4m3", "e5m2"), _E5M2_BY_HAND),
}
ROUNDS_IN_PAIRS = frozenset(_ROUND_PAIR)


def value_type(dtype: str) -> str:
    """The register in which a kernel computes with such an element."""
    return "float64" if dtype == "fp64" else "float32" if TYPES[dtype].is_float else "int32"


@cache
def from_bits(dtype: str) -> DeviceFunction:
    """Bits above the element's own are ignored."""
    size_bytes = max(TYPES[dtype].bits // 8, 1)

    def twin(warp: Warp, bits: Lanes) -> np.ndarray:
        data = np.broadcast_to(bits, warp.mask.shape).astype(f"u{size_bytes}")[:, None].view(np.uint8)
        return decode(data, dtype)[:, 0].astype(value_type(dtype))

    parameter = "uint64_t bits" if size_bytes == 8 else "uint bits"
    return DeviceFunction(f"from_{dtype}", parameter, _FROM_BITS[dtype], twin, value_type(dtype))


@cache
def round_pair(dtype: str) -> DeviceFunction:
    """The bits of two elements, the first one lowest. The 8-bit floats saturate."""
    bits = TYPES[dtype].bits

    def twin(warp: Warp, *values: Lanes) -> np.ndarray:
        pair = np.stack([np.broadcast_to(np.float32(value), warp.mask.shape) for value in values], axis=1)
        pair = np.clip(pair, -largest_finite(dtype), largest_finite(dtype)) if is_float8(dtype) else pair
        return pair.astype(numpy_dtype(dtype)).view(f"u{bits // 4}")[:, 0].astype(np.uint32)

    arch, native, earlier = _ROUND_PAIR[dtype]
    body = f"uint bits;\n#if __CUDA_ARCH__ >= {arch}\n{native}\n#else\n{earlier}\n#endif\nreturn bits;"
    return DeviceFunction(f"to_{dtype}_pair", "float x0, float x1", body, twin, "uint32")


@cache
def round_words_to_tf32(count: int) -> DeviceFunction:
    """It rounds registers in place, to nearest even as TMA does. A Tensor Core would truncate them."""

    def twin(warp: Warp, words: RegisterPointer) -> None:
        np.copyto(words.view(count), round_to_tf32(words.view(count)), where=warp.mask)

    body = (
        f"#pragma unroll\nfor (int at = 0; at < {count}; ++at) {{\n"
        "  float x = __uint_as_float(words[at]);\n"
        "#if __CUDA_ARCH__ >= 900\n"
        '  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(words[at]) : "f"(x));\n'
        "#else\n"
        "  if (fabsf(x) <= 0x1.fffffep127f) words[at] += 0xfff + (words[at] >> 13 & 1);\n"
        "#endif\n}"
    )
    return DeviceFunction(f"round_to_tf32_x{count}", "uint* words", body, twin)


@cache
def float_word(dtype: str, word: int) -> DeviceFunction:
    """One 32-bit word of an fp32 or fp64 value."""

    def twin(warp: Warp, value: Lanes) -> np.ndarray:
        return (
            np.broadcast_to(value, warp.mask.shape)
            .astype(value_type(dtype))[:, None]
            .view(np.uint32)[:, word]
        )

    getter = ("__double2loint", "__double2hiint")[word] if dtype == "fp64" else "__float_as_uint"
    return DeviceFunction(
        f"{dtype}_word_{word}", f"{C_TYPES[value_type(dtype)]} x", f"return {getter}(x);", twin, "uint32"
    )
