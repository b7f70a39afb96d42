"""Quantised products as their users would write them in tvm.te. Each is a workload, with the keys m, n and k."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tvm import te

import amos_py as amos

Element = Callable[[Any, Any], Any]  # of a matrix, by row and by k
Decode = Callable[[Any, Any, Any], Any]  # It takes the packed tensor, a row and a k.
Build = Callable[[int, int, int], Any]

K_UNIT = 64  # Each k is a multiple of it.
_GROUP = 32


class Format(NamedTuple):
    dtype: str
    build: Build
    stream: str = ""  # These fields should reach the instruction as a stream.
    arithmetic: str = "pairs"
    needs_freezing: bool = False


def _product(m: int, n: int, k: int, a: Element, w: Element, total: str = "float32") -> Any:
    r = te.reduce_axis((0, k), "r")
    return te.compute(
        (m, n), lambda i, j: te.sum(a(i, r.var).astype(total) * w(j, r.var).astype(total), axis=r), "total"
    )


def _weights(
    stored: tuple[str, int],
    decode: Decode,
    dtype: str = "float16",
    scale_type: str | None = None,
    offset: Callable[[int], Any] | None = None,
) -> Build:
    """`stored` is the type of the packed tensor, and the number of fields in each of its elements."""

    def build(m: int, n: int, k: int) -> Any:
        a, packed = (
            te.placeholder((m, k), dtype, "a"),
            te.placeholder((n, k // stored[1]), stored[0], "packed"),
        )
        scales = te.placeholder((n, k // _GROUP), scale_type or dtype, "scales")

        def weight(j: Any, r: Any) -> Any:
            value = decode(packed, j, r).astype(scales.dtype) * scales(j, r // _GROUP)
            return (value + offset(n)(j) if offset else value).astype(dtype)

        return _product(m, n, k, a, weight)

    return build


def _whole(packed: Any, j: Any, r: Any) -> Any:
    return packed(j, r)


def _nibble(packed: Any, j: Any, r: Any) -> Any:
    return packed(j, r // 8) >> r % 8 * 4 & 15


def _signed_nibble(packed: Any, j: Any, r: Any) -> Any:
    return packed(j, r // 8) << 28 - r % 8 * 4 >> 28


def _interleaved(packed: Any, j: Any, r: Any) -> Any:
    """A word holds its even k in the low half."""
    return packed(j, r // 8) >> (r % 8 // 2 + r % 2 * 4) * 4 & 15


def _by_halves(packed: Any, j: Any, r: Any) -> Any:
    """The low nibbles of 16 bytes come before their high ones."""
    byte = packed(j, r // 32 * 16 + r % 16).astype("int32")
    return te.if_then_else(r % 32 < 16, byte & 0x0F, (byte & 0xF0) >> 4) - 8


def _two_bits(packed: Any, j: Any, r: Any) -> Any:
    return (packed(j, r // 16) >> r % 16 * 2 & 3) - 1


def _with_packed_zeros(packed: Any, j: Any, r: Any) -> Any:
    rows, words = map(int, packed.shape)
    zeros = te.placeholder((-(-rows // 8), words // 8), "int32", "zeros")
    return _nibble(packed, j, r) - (zeros(j // 8, r // 64) >> j % 8 * 4 & 15)


def _by_columns(m: int, n: int, k: int) -> Any:
    """Words hold eight k each, and n is the last axis of all the weights' tensors."""
    a, packed = te.placeholder((m, k), "float16", "a"), te.placeholder((k // 8, n), "int32", "packed")
    scales = te.placeholder((k // _GROUP, n), "float16", "scales")

    def weight(j: Any, r: Any) -> Any:
        return ((packed(r // 8, j) >> r % 8 * 4 & 15) - 8).astype("float16") * scales(r // _GROUP, j)

    return _product(m, n, k, a, weight)


def _along_rows(m: int, n: int, k: int) -> Any:
    """Words hold ten neighbouring rows each, in three bits."""
    a, packed = te.placeholder((m, k), "bfloat16", "a"), te.placeholder((k, -(-n // 10)), "int32", "packed")
    return _product(m, n, k, a, lambda j, r: (packed(r, j // 10) >> j % 10 * 3 & 7).astype("bfloat16"))


def _small_blocks(m: int, n: int, k: int) -> Any:
    a, w = te.placeholder((m, k), "float8_e5m2", "a"), te.placeholder((n, k), "float8_e4m3fn", "w")
    scales = te.placeholder((n, k // _GROUP), "float16", "scales")
    return _product(
        m, n, k, a, lambda j, r: w(j, r).astype("float32") * scales(j, r // _GROUP).astype("float32")
    )


def _nibbles_by_bytes(m: int, n: int, k: int) -> Any:
    """Integers throughout: the sum is shifted, rounded down in steps, and clamped."""
    a, packed = te.placeholder((m, k), "uint8", "a"), te.placeholder((n, k // 8), "int32", "packed")
    shifts = te.placeholder((n,), "uint8", "shifts")
    total = _product(m, n, k, a, lambda j, r: _signed_nibble(packed, j, r).astype("int8"), "int32")

    def element(i: Any, j: Any) -> Any:
        shifted = total(i, j) >> (shifts(j).astype("int32") & 7)
        stepped = te.floor(shifted.astype("float32") * 0.125).astype("int32") << 1 | 1
        return te.min(te.max(stepped, -128), 127).astype("int8")

    return te.compute((m, n), element, "out")


_WORDS, _BYTES, _NIBBLES = ("int32", 8), ("uint8", 1), "4 bits, unsigned"

FORMATS = {
    "nibbles_in_words": Format("fp16", _weights(_WORDS, lambda *at: _nibble(*at) - 8), _NIBBLES),
    "interleaved_nibbles": Format("bf16", _weights(_WORDS, _interleaved, "bfloat16"), _NIBBLES),
    "nibbles_by_halves": Format("fp16", _weights(("uint8", 2), _by_halves), _NIBBLES),
    "signed_nibbles": Format("fp16", _weights(_WORDS, _signed_nibble), "4 bits, signed"),
    "two_bits": Format("bf16", _weights(("int32", 16), _two_bits, "bfloat16"), "2 bits, unsigned"),
    "signs": Format(
        "fp16", _weights(("uint1", 1), lambda *at: _whole(*at).astype("int32") * 2 - 1), "1 bits, unsigned"
    ),
    "bytes_around_128": Format(
        "bf16",
        _weights(_BYTES, lambda *at: _whole(*at).astype("int32") - 128, "bfloat16"),
        "8 bits, unsigned",
    ),
    "plain_bytes": Format("bf16", _weights(_BYTES, _whole, "bfloat16"), "8 bits, unsigned"),
    "e5m2_weights": Format("fp16", _weights(("float8_e5m2", 1), _whole), "8 bits, e5m2"),
    "packed_zeros": Format("fp16", _weights(_WORDS, _with_packed_zeros), _NIBBLES),
    "with_a_minimum": Format(
        "fp16", _weights(_WORDS, _nibble, offset=lambda n: te.placeholder((n,), "float16", "least")), _NIBBLES
    ),
    "fp32_scales": Format("fp16", _weights(_WORDS, _nibble, scale_type="float32"), _NIBBLES, "fp32"),
    "on_a_curve": Format(
        "fp16", _weights(_WORDS, lambda *at: te.exp(_nibble(*at).astype("float32") * 0.25)), _NIBBLES, "fp32"
    ),
    "by_columns": Format("fp16", _by_columns, "4 bits, signed", needs_freezing=True),
    "along_rows": Format("bf16", _along_rows, _NIBBLES, needs_freezing=True),
    "small_blocks": Format("e5m2e4m3", _small_blocks),
    "nibbles_by_bytes": Format("u8s8", _nibbles_by_bytes),
}


def _define(name: str, build: Build) -> None:
    def operator(m: int, n: int, k: int) -> Any:
        return build(m, n, k)

    operator.__name__ = name
    amos.define_operator(operator)


for _name, _format in FORMATS.items():
    _define(_name, _format.build)
