"""Which blocks of a grid are emulated, and when that is enough."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator

import numpy as np

from ...hw_abstraction import WARP_THREADS
from ._grid import Grid

_VERIFIED_WARP_STEPS = 12_000  # some seconds' worth
_FEWEST_TILES, _MOST_TILES = 2, 16


class Sample:
    """The whole grid where that is quick, or with no `rng`. Else the last tile, the first, and some between.

    At `deadline`, on `time.monotonic()`, it is cut short, but never below the sample of the largest problems.
    """

    def __init__(
        self, plan: Grid, rng: np.random.Generator | None = None, deadline: float = math.inf
    ) -> None:
        self.is_cut_short = False
        self.has_left_blocks = False  # Some block was not followed to its end.
        self._deadline = deadline
        # A group is the blocks that work on a tile together, or on neighbouring tiles by multicast.
        self._group_blocks = plan.team_blocks
        groups = plan.blocks // self._group_blocks
        self._rounds = -(-plan.tiles // (plan.team_tiles * groups))
        self._tile_bytes = plan.team_tiles * plan.operator.output.size_bytes / plan.tiles
        warp_steps = self._group_blocks * (plan.steps + 4) * plan.threads // WARP_THREADS
        affordable = _VERIFIED_WARP_STEPS // warp_steps
        last = (plan.tiles // plan.team_tiles - 1) % groups
        self._most_bytes = math.inf  # after writing so many, a persistent block is not followed further
        if rng is None or affordable >= groups * self._rounds:
            self._has_every_group, others = True, list(range(groups))
        else:
            self._has_every_group = False
            tiles = max(min(affordable, _MOST_TILES), _FEWEST_TILES)
            count = min(tiles // self._rounds, groups)
            others = [0, *rng.choice(groups, count - 2, replace=False).tolist()] if count >= 2 else []
            if not count:
                self._most_bytes = tiles * self._tile_bytes
        self._groups = list(dict.fromkeys([last, *others]))  # the last tile is the one that may be ragged
        if deadline == math.inf:
            self._groups.sort()

    @property
    def is_whole(self) -> bool:
        return self._has_every_group and not self.is_cut_short

    def blocks(self) -> Iterator[int]:
        started = time.monotonic()
        for done, group in enumerate(self._groups):
            now = time.monotonic()
            if done * self._rounds >= _FEWEST_TILES and now + (now - started) / done > self._deadline:
                self.is_cut_short = True
            if self.is_cut_short:
                return
            yield from range(group * self._group_blocks, (group + 1) * self._group_blocks)

    def is_enough(self, written_bytes: int) -> bool:
        """Whether to leave the blocks that are running."""
        if written_bytes < self._most_bytes:
            may_stop = self._rounds > _FEWEST_TILES and written_bytes >= _FEWEST_TILES * self._tile_bytes
            self.is_cut_short |= may_stop and time.monotonic() > self._deadline
        self.has_left_blocks = self.is_cut_short or written_bytes >= self._most_bytes
        return self.has_left_blocks
