"""NumPy arrays for our element types: packing, rounding and random values."""

import math

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from ..core import TYPES, InputError, Tensor
from ._types import is_float8

# Each range includes both its ends.
INTEGER_RANGES = {
    "bin1": (0, 1),
    "int4": (-8, 7),
    "int8": (-128, 127),
    "uint8": (0, 255),
    "int32": (-(2**31), 2**31 - 1),
}
# int32 tensors only scale and shift sums. Larger values would overflow, which CUDA leaves undefined.
RANDOM_INT32_BITS = 10

TF32_KEPT_BITS = np.uint32(0xFFFFE000)

_FP32_EXPONENT_BITS = np.uint32(0x7F800000)
_CHUNK_ELEMENTS = 1 << 20
_NORMAL_TABLE_SIZE = 1 << 16


def numpy_dtype(name: str) -> np.dtype:
    """The type of the array that holds elements of `name`."""
    numpy_name = TYPES[name].numpy_name
    return np.dtype(getattr(ml_dtypes, numpy_name, numpy_name))


def largest_finite(dtype: str) -> float:
    return float(ml_dtypes.finfo(numpy_dtype(dtype)).max)


def smallest_subnormal(dtype: str) -> float:
    return float(ml_dtypes.finfo(numpy_dtype(dtype)).smallest_subnormal)


def _packed_bits(dtype: str) -> int:
    if dtype not in ("int4", "bin1"):
        raise InputError(f"only int4 and bin1 are packed, not {dtype!r}; pass other types as they are")
    return TYPES[dtype].bits


def pack(values: ArrayLike, dtype: str) -> np.ndarray:
    """Pack int4 or bin1 values into uint8 along the last axis, lowest bits first."""
    bits = _packed_bits(dtype)
    array = np.atleast_1d(values)
    lowest, highest = INTEGER_RANGES[dtype]
    if array.dtype.kind not in "biu" or np.any(array < lowest) or np.any(array > highest):
        raise InputError(f"{dtype} holds integers from {lowest} to {highest}; round and clip before packing")
    if bits == 1:
        return np.packbits(array.astype(np.uint8), axis=-1, bitorder="little")
    nibbles = array.astype(np.uint8, order="C") & 15
    packed = nibbles[..., ::2].copy()
    packed[..., : array.shape[-1] // 2] |= nibbles[..., 1::2] << 4
    return packed


def unpack(packed: ArrayLike, dtype: str, length: int) -> np.ndarray:
    """The int8 values of a packed array whose rows hold `length` elements."""
    bits = _packed_bits(dtype)
    array = np.atleast_1d(packed)
    row_bytes = -(-length * bits // 8)
    if array.dtype != np.uint8 or array.shape[-1] != row_bytes:
        raise InputError(
            f"rows of {length} {dtype} values are {row_bytes} uint8, not {array.shape[-1]} {array.dtype}; "
            "make them with pack()"
        )
    if bits == 1:
        return np.unpackbits(array, axis=-1, count=length, bitorder="little").view(np.int8)
    signed = array.view(np.int8)
    pairs = np.stack([(signed << 4) >> 4, signed >> 4], axis=-1)
    return pairs.reshape(*array.shape[:-1], 2 * row_bytes)[..., :length].copy()


def round_to_tf32(bits: np.ndarray) -> np.ndarray:
    """Round the uint32 bits of fp32 values to the nearest tf32, ties to even. NaN and infinity stay."""
    rounded = (bits + np.uint32(0xFFF) + (bits >> 13 & 1)) & TF32_KEPT_BITS
    return np.where(bits & _FP32_EXPONENT_BITS == _FP32_EXPONENT_BITS, bits, rounded)


def convert(values: np.ndarray, dtype: str) -> np.ndarray:
    """What a `Cast` makes of `values`, as float64 or int64. The 8-bit floats saturate."""
    with np.errstate(over="ignore", invalid="ignore"):
        if not TYPES[dtype].is_float:
            lowest, highest = INTEGER_RANGES[dtype]
            return ((values.astype(np.int64) - lowest) & (highest - lowest)) + lowest
        if dtype == "tf32":
            return (
                round_to_tf32(values.astype(np.float32).view(np.uint32)).view(np.float32).astype(np.float64)
            )
        if is_float8(dtype):
            values = np.clip(values, -largest_finite(dtype), largest_finite(dtype))
        return values.astype(np.float64).astype(numpy_dtype(dtype)).astype(np.float64)


def is_value_of(number: float, dtype: str) -> bool:
    return math.isnan(number) or bool(convert(np.asarray(number), dtype) == number)


def random_array(tensor: Tensor, rng: np.random.Generator) -> np.ndarray:
    """Values for `tensor`, as it is stored: about N(0, 1) for floats, uniform for integers."""
    while True:
        array = _random_floats(tensor, rng) if TYPES[tensor.dtype].is_float else _random_integers(tensor, rng)
        if np.any(array.reshape(-1)[:1024] != 0):
            return array


def _random_floats(tensor: Tensor, rng: np.random.Generator) -> np.ndarray:
    dtype = numpy_dtype(tensor.dtype)
    if tensor.bits >= 32:
        return rng.standard_normal(tensor.shape, dtype=dtype)
    if tensor.size <= _NORMAL_TABLE_SIZE:
        return rng.standard_normal(tensor.shape).astype(dtype)
    # Drawing from a table is several times faster than drawing and rounding each element.
    half = rng.standard_normal(_NORMAL_TABLE_SIZE // 2)
    table = np.concatenate([half, -half]).astype(dtype).view(f"u{dtype.itemsize}")
    flat = np.empty(tensor.size, table.dtype)
    for start in range(0, tensor.size, _CHUNK_ELEMENTS):
        chunk = flat[start : start + _CHUNK_ELEMENTS]
        table.take(rng.integers(_NORMAL_TABLE_SIZE, size=chunk.size, dtype=np.uint16), out=chunk, mode="clip")
    return flat.view(dtype).reshape(tensor.shape)


def _random_integers(tensor: Tensor, rng: np.random.Generator) -> np.ndarray:
    if tensor.dtype == "int32":
        limit = 1 << (tensor.bits if tensor.holds_fields else RANDOM_INT32_BITS) - 1
        return rng.integers(-limit, limit, size=tensor.shape, dtype=np.int32)
    array = rng.integers(256, size=tensor.storage_shape, dtype=np.uint8)
    if used_bits := tensor.shape[-1] * tensor.bits % 8:
        array[..., -1] &= (1 << used_bits) - 1
    return array.view(numpy_dtype(tensor.dtype))
