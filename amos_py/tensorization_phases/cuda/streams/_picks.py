"""Where a lane finds its pairs of fields in a chunk.

An instruction's k is cut into cores of eight, and of each core the four lanes of a row hold two neighbours each.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ._fields import Field

CORE_ELEMENTS = 8
ROW_LANES = 4
_WORD_BITS = 32


def pair_distance_bits(field: Field) -> int:
    """Integers are widened in the two halves of a word, and floats from its two low bytes."""
    return 8 if field.is_float else 16


def first_bit(field: Field, core: int) -> int:
    """Where a lane's first field of that core lies within the lane's own word, in lane order."""
    return core * field.bits * (2 if field.is_float else 1)


def lane_order(field: Field) -> tuple[int, ...]:
    """The order in which each word of a chunk holds all the pairs of one lane, ready to be widened."""
    return tuple(
        (_WORD_BITS * lane + first_bit(field, core) + second * pair_distance_bits(field)) // field.bits
        for core in range(len(field.order) // CORE_ELEMENTS)
        for lane in range(ROW_LANES)
        for second in (0, 1)
    )


class Pick(NamedTuple):
    """In any other order, each lane picks two bytes out of two of the chunk's words."""

    words: tuple[int, int]
    word_shifts: tuple[int, int]  # The words move right by so many bits first.
    selectors: tuple[int, ...]  # Each lane has one, as the instruction takes it.
    lane_shifts: tuple[int, ...]  # Each lane's result then moves right by so many bits.
    places: tuple[int, int]  # The two fields now start at these bits of their bytes.

    @property
    def instructions(self) -> int:
        return 1 + sum(map(bool, self.word_shifts)) + any(self.lane_shifts)


def picks_of(field: Field, room_bits: int) -> tuple[Pick, ...] | None:
    """A pick for each core of a chunk. Both fields of a pair must end up within so many bits of their halves."""
    starts = np.array(field.order).reshape(-1, ROW_LANES, 2) * field.bits
    picks = [pick for core in starts if (pick := _pick(core, field, room_bits))]
    return tuple(picks) if len(picks) == len(starts) else None


def _pick(starts: np.ndarray, field: Field, room_bits: int) -> Pick | None:
    """`starts` are the first bits of the core's fields, as [lane, first or second]."""
    words, within = np.unique(starts // _WORD_BITS).tolist(), starts % 8
    lane_shifts = within.min(axis=1) - within.min()
    places = within - lane_shifts[:, None]
    if len(words) > 2 or (places != places[0]).any():
        return None
    first, second = places[0].tolist()
    sources, word_shifts = (starts // _WORD_BITS != words[0]).astype(int), (0, 0)
    if first != second and abs(first - second) + field.bits > room_bits:
        if len(words) > 1:
            return None
        sources, word_shifts, first, second = np.array([0, 1]), (first, second), 0, 0
    chosen = 4 * sources + starts % _WORD_BITS // 8
    selectors = chosen[:, 0] | chosen[:, 1] << pair_distance_bits(field) // 2
    return Pick(
        (words[0], words[-1]),
        word_shifts,
        tuple(selectors.tolist()),
        tuple(lane_shifts.tolist()),
        (first, second),
    )
