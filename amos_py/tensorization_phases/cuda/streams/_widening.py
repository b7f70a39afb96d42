"""From a word that holds two fields to the register that holds their two elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ....core import TYPES
from ....hw_abstraction import ElementwiseMemoryAbstraction, pairs
from ....ir import FUNCTIONS, Apply, Cast, Const, Index, numpy_dtype, variables, walk
from ._picks import CORE_ELEMENTS, first_bit, pair_distance_bits
from ._steps import FIELD, ONE, Step
from ._stream import Stream

if TYPE_CHECKING:
    from ....ir import KernelBuilder

Places = tuple[int, int]  # Each field of a pair starts at that bit of its own half, or of its own byte.

_MOST_FOLDED = 120  # With any field's bias, an offset up to this still fits a bf16.
_FUNCTION_INSTRUCTIONS = 12


def constant_pair(dtype: str, first: float, second: float) -> int:
    return int(np.array([first, second], numpy_dtype(dtype)).view(np.uint32)[0])


class Widening:
    """An integer is laid into the mantissa of a float whose exponent gives its lowest bit the value 1.

    One subtraction then leaves the integer, and takes care of a constant zero point too.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream, self._field, self._dtype = stream, stream.field, stream.dtype
        self._mantissa_bits = TYPES[stream.dtype].mantissa_bits or 0
        self._is_too_wide = self._field.bits > self._mantissa_bits
        self.steps, self._offset = stream.steps or (), 0
        match self.steps:
            case (Step(factor, Const(int(offset))), *rest) if factor == ONE and not self._field.is_float:
                if abs(offset) <= _MOST_FOLDED or (self._field.bits, self._field.lowest, offset) == (
                    8,
                    0,
                    -128,
                ):
                    self.steps, self._offset = tuple(rest), offset

    def places(self, core: int) -> Places:
        picks = self._stream.picks
        return picks[core].places if picks else (first_bit(self._field, core),) * 2

    def pair(
        self, builder: KernelBuilder, word: Any, core: int, terms: Sequence[tuple[Index, Index]]
    ) -> Index:
        """`terms` are the factor and the addend of each of the `steps`, as pairs."""
        shift = self._shift(places := self.places(core))
        word, places = word >> shift, (places[0] - shift, places[1] - shift)
        if self._field.is_float:
            value = builder.value(pairs.widen_float8_pair(self._field.kind, self._dtype), word)
        else:
            value, first = (
                self._in_two_parts(builder, word) if self._is_too_wide else self._whole(builder, word, places)
            )
            terms = [*first, *terms]
        for factor, addend in terms:
            value = builder.value(pairs.multiply_add_pairs(self._dtype), value, factor, addend)
        return value

    def fields(self, builder: KernelBuilder, word: Any, core: int) -> list[Any]:
        """The two values by themselves, for arithmetic in fp32."""
        field, (first, second) = self._field, self.places(core)
        low_bits = [word >> first, word >> second + pair_distance_bits(field)]
        if field.is_float:
            return [ElementwiseMemoryAbstraction(field.kind).value(builder, bits) for bits in low_bits]
        biased = [((bits ^ -field.lowest) & (1 << field.bits) - 1).astype("int32") for bits in low_bits]
        return [builder.let("field", value + field.lowest) for value in biased]

    def instructions(self) -> float:
        """One pair takes so many, once its chunk is in registers."""
        stream, field = self._stream, self._field
        cores = stream.chunk_elements // CORE_ELEMENTS
        count = sum(pick.instructions for pick in stream.picks) / cores
        if stream.steps is None:
            nodes = [node for node in walk(stream.transform) if FIELD.name in variables(node)]
            ops = [getattr(node, "op", "") for node in nodes if isinstance(node, Apply | Cast)]
            return count + 1 + 2 * (3 + sum(_FUNCTION_INSTRUCTIONS if op in FUNCTIONS else 1 for op in ops))
        shifts = [shift for core in range(cores) if (shift := self._shift(self.places(core)))]
        count += len(shifts if stream.picks else set(shifts)) / cores + len(self.steps)
        if field.is_float:
            return count + (1 if self._dtype == "fp16" else 4)
        return count + (3 + bool(self._offset_of_parts) if self._is_too_wide else 2)

    def _shift(self, places: Places) -> int:
        """Pairs that move by whole bytes share the shifted word."""
        if self._field.is_float or self._is_too_wide:
            return places[0]
        shifts = (0, min(places) // 8 * 8, min(places))
        return next(
            shift for shift in shifts if max(places) - shift + self._field.bits <= self._mantissa_bits
        )

    def _both(self, value: float) -> int:
        return constant_pair(self._dtype, value, value)

    def _whole(self, builder: KernelBuilder, word: Any, places: Places) -> tuple[Any, list[tuple[int, int]]]:
        """Flipping a signed field's top bit makes it count from its lowest value."""
        field = self._field
        powers = [1 << self._mantissa_bits - place for place in places]
        units = 1 << places[0] | 1 << 16 + places[1]
        flips = constant_pair(self._dtype, *powers) | -field.lowest * units
        value = builder.value(pairs.MASK_AND_FLIP, word, ((1 << field.bits) - 1) * units, flips)
        biases = [self._offset + field.lowest - power for power in powers]
        return value, [(self._both(1), constant_pair(self._dtype, *biases))]

    @property
    def _offset_of_parts(self) -> int:
        return self._offset + self._field.lowest + 128

    def _in_two_parts(self, builder: KernelBuilder, word: Any) -> tuple[Any, list[tuple[int, Index]]]:
        """A byte does not fit a bf16. Its low bits make 128 + x, and its top bit makes 128 or 256."""
        low = builder.value(pairs.MASK_AND_FLIP, word, 0x007F007F, self._both(128))
        top = builder.value(
            pairs.MASK_AND_FLIP, word, 0x00800080, self._both(128 if self._field.lowest else 256)
        )
        rest = [(self._both(1), self._both(self._offset_of_parts))] * bool(self._offset_of_parts)
        return top, [(self._both(-1), low), *rest]
