"""A schedule: one value for each knob. docs/schedules.md explains them."""

from typing import NamedTuple

# Raise it when a schedule stops meaning the same kernel: records of other versions are not resumed.
GENERATOR_VERSION = 2

# For each earlier version whose schedules still hold: the knobs that it lacked, at the values that it implied.
LATER_KNOBS: dict[int, dict[str, int | str]] = {1: {"phases": 0, "keep": "none"}}

# Which operand of the instruction the blocks of a cluster share, and how many blocks they are.
MULTICASTS = {"none": (1, 1), "a2": (2, 1), "b2": (1, 2), "a4": (4, 1), "b4": (1, 4), "ab2": (2, 2)}


class Schedule(NamedTuple):
    intrinsic: str
    shape: str
    merge: int
    phases: int
    mapping: str
    swap: int
    warps_m: int
    frags_m: int
    warps_n: int
    frags_n: int
    tile_k: int
    warps_k: int
    halo: int
    box: int
    inline_a: int
    inline_b: int
    row_pad: int
    vector_bytes: int
    producers: int
    split_k: int
    split_mode: str
    multicast: str
    persistent: int
    keep: str
    raster: int
    store: str
    unroll: int
    stages: int
