"""Formats of quantised weights, as their users would write them in tvm.te."""

from tvm import te

from amos_py.operators import from_te

M, N, K = 9, 40, 256


def _product(stored, weight, dtype="float16", scale_type=None):
    """`stored` is the shape and the type of the packed tensor. `weight` takes it, the scales, a row and a k."""
    a, packed = te.placeholder((M, K), dtype, "a"), te.placeholder(*stored, "packed")
    scales, r = te.placeholder((N, K // 32), scale_type or dtype, "scales"), te.reduce_axis((0, K), "r")

    def element(i, j):
        value = weight(packed, scales(j, r // 32), j, r.var).astype(dtype)
        return te.sum(a[i, r].astype("float32") * value.astype("float32"), axis=r)

    return from_te(te.compute((M, N), element))


def _scaled(stored, field, dtype="float16", **types):
    def weight(packed, scale, j, r):
        return field(packed, j, r).astype(scale.ty) * scale

    return lambda: _product(stored, weight, dtype, **types)


def _nibble(packed, j, r):
    return packed[j, r // 8] >> r % 8 * 4 & 15


def _interleaved(packed, j, r):
    """A word holds its even k in the low half."""
    return packed[j, r // 8] >> (r % 8 // 2 + r % 2 * 4) * 4 & 15


def _by_halves(packed, j, r):
    """The low nibbles of 16 bytes come before their high ones."""
    byte = packed[j, r // 32 * 16 + r % 16].astype("int32")
    return te.if_then_else(r % 32 < 16, byte & 0x0F, (byte & 0xF0) >> 4) - 8


def _with_packed_zeros(packed, scale, j, r):
    zeros = te.placeholder((N // 8, K // 64), "int32", "zeros")
    return (_nibble(packed, j, r) - (zeros[j // 8, r // 64] >> j % 8 * 4 & 15)).astype("float16") * scale


def _with_a_minimum(packed, scale, j, r):
    return _nibble(packed, j, r).astype("float16") * scale + te.placeholder((N,), "float16", "least")[j]


_WORDS, _BYTES = ((N, K // 8), "int32"), ((N, K), "uint8")

# Each has the stream that it should become.
FORMATS = {
    "nibbles in words": (_scaled(_WORDS, lambda *at: _nibble(*at) - 8), "4 bits, unsigned", "pairs"),
    "interleaved nibbles": (_scaled(_WORDS, _interleaved, "bfloat16"), "4 bits, unsigned", "pairs"),
    "nibbles by halves": (_scaled(((N, K // 2), "uint8"), _by_halves), "4 bits, unsigned", "pairs"),
    "nibbles that extend their sign": (
        _scaled(_WORDS, lambda packed, j, r: packed[j, r // 8] << 28 - r % 8 * 4 >> 28),
        "4 bits, signed",
        "pairs",
    ),
    "two bits": (
        _scaled(
            ((N, K // 16), "int32"),
            lambda packed, j, r: (packed[j, r // 16] >> r % 16 * 2 & 3) - 1,
            "bfloat16",
        ),
        "2 bits, unsigned",
        "pairs",
    ),
    "signs": (
        _scaled(((N, K), "uint1"), lambda packed, j, r: packed[j, r].astype("int32") * 2 - 1),
        "1 bits, unsigned",
        "pairs",
    ),
    "bytes around 128": (
        _scaled(_BYTES, lambda packed, j, r: packed[j, r].astype("int32") - 128, "bfloat16"),
        "8 bits, unsigned",
        "pairs",
    ),
    "plain bytes": (
        _scaled(_BYTES, lambda packed, j, r: packed[j, r], "bfloat16"),
        "8 bits, unsigned",
        "pairs",
    ),
    "e5m2": (_scaled(((N, K), "float8_e5m2"), lambda packed, j, r: packed[j, r]), "8 bits, e5m2", "pairs"),
    "packed zero points": (lambda: _product(_WORDS, _with_packed_zeros), "4 bits, unsigned", "pairs"),
    "a minimum": (lambda: _product(_WORDS, _with_a_minimum), "4 bits, unsigned", "pairs"),
    "fp32 scales": (_scaled(_WORDS, _nibble, scale_type="float32"), "4 bits, unsigned", "fp32"),
    "a curve": (
        _scaled(_WORDS, lambda *at: te.exp(_nibble(*at).astype("float32") * 0.25)),
        "4 bits, unsigned",
        "fp32",
    ),
}
