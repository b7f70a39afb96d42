"""A dense row-major tensor in global memory."""

import math
from dataclasses import dataclass, field

from ._dtypes import TYPES


@dataclass(frozen=True)
class Tensor:
    """Sub-byte elements are packed along the last axis, lowest bits first; each row starts on a byte."""

    name: str  # an ASCII identifier, unique within its operator
    shape: tuple[int, ...]
    dtype: str
    # Its elements are read only as fields of a few bits, so random ones must fill all their bits.
    holds_fields: bool = field(default=False, compare=False, repr=False)

    @property
    def bits(self) -> int:
        return TYPES[self.dtype].bits

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def storage_shape(self) -> tuple[int, ...]:
        """The shape of the array that holds it."""
        if self.bits >= 8:
            return self.shape
        return (*self.shape[:-1], -(-self.shape[-1] * self.bits // 8))

    @property
    def size_bytes(self) -> int:
        return math.prod(self.storage_shape) * max(self.bits // 8, 1)

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements, counting those that pad a packed row."""
        extents = list(self.storage_shape)
        if self.bits < 8:
            extents[-1] *= 8 // self.bits
        return tuple(math.prod(extents[axis + 1 :]) for axis in range(len(extents)))
