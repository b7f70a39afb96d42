"""`primitives`: the schedule as a sequence of primitives, each a type and its arguments, as in TLP."""

from collections import defaultdict, namedtuple
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import stage
from ..space import Config
from ..tensorization_phases import Target
from ._extractor import FeatureExtractor
from ._knobs import knob_numbers

_TYPES = (
    "merge", "fuse", "tensorize", "split", "reorder", "pack", "cache_read", "storage_align", "rfactor",
    "bind", "pipeline", "unroll", "cache_write",
)  # fmt: skip
_MAX_PRIMITIVES = 16
_MAX_ARGUMENTS = 3
_TYPE_COLUMNS = {name: column for column, name in enumerate(_TYPES)}

_Primitive = tuple[str, int, int, int]


class PrimitivesExtractor(FeatureExtractor):
    sequence_shape = (_MAX_PRIMITIVES, len(_TYPES) + _MAX_ARGUMENTS)

    def __init__(self, generator: Target) -> None:
        super().__init__(generator)
        self._tokens = {knob.name: knob_numbers(knob) for knob in generator.space.knobs}
        self._schedule: Any = namedtuple("Schedule", self._tokens)  # type: ignore[misc]
        # A schedule has no trace, so each of these lists the one that would build it, and which steps do something.
        self._steps = self._steps_for_cpu if "lanes" in self._tokens else self._steps_for_gpu

    def extract(self, configs: Sequence[Config]) -> np.ndarray:
        with stage("list primitives"):
            sequences = [
                [primitive for applies, primitive in self._steps(self._schedule._make(config)) if applies]
                for config in configs
            ]
        with stage("packing"):
            table = _packed(sequences)
            del sequences
            return table

    def _steps_for_cpu(self, s: Any) -> list[tuple[object, _Primitive]]:
        tokens = self._tokens
        return [
            (s.phases, ("merge", 1, s.phases, 0)),
            (True, ("fuse", tokens["mapping"][s.mapping], 0, 0)),
            (
                True,
                (
                    "tensorize",
                    tokens["intrinsic"][s.intrinsic],
                    tokens["shape"][s.shape],
                    tokens["lanes"][s.lanes],
                ),
            ),
            (True, ("split", 0, s.block_m, s.frags_m)),
            (True, ("split", 1, s.block_n, s.frags_n)),
            (s.blocks_k > 1, ("split", 2, s.blocks_k, 0)),
            (True, ("reorder", tokens["outer"][s.outer], tokens["inner"][s.inner], 0)),
            (s.rows != "direct", ("pack", 0, tokens["rows"][s.rows], 0)),
            (True, ("pack", 1, tokens["columns"][s.columns], 0)),
            (s.prefetch, ("pipeline", s.prefetch, 0, 0)),
            (s.unroll > 1, ("unroll", s.unroll, 0, 0)),
            (True, ("cache_write", tokens["store"][s.store], 0, 0)),
        ]

    def _steps_for_strips(self, s: Any) -> list[tuple[object, _Primitive]]:
        tokens = self._tokens
        return [
            (True, ("tensorize", tokens["intrinsic"][s.intrinsic], tokens["shape"][s.shape], 0)),
            (True, ("split", 0, s.strip_rows, 0)),
            (True, ("split", 1, s.strip_columns, 0)),
            (True, ("bind", s.strip_warps, s.lane_threads, 0)),
            (True, ("pipeline", s.rows_ahead, 0, 0)),
            (s.rolled != 1, ("unroll", s.rolled, 0, 0)),  # A strip that slides has its ends unrolled.
            (getattr(s, "hold_filter", 0), ("cache_read", 0, 0, 0)),  # Only groups have this knob.
        ]

    def _steps_for_fused(self, s: Any) -> list[tuple[object, _Primitive]]:
        """Each of the two kinds of fused kernel lacks some of these knobs."""
        tokens, knobs = self._tokens, defaultdict(int, s._asdict())
        meeting = tokens["meeting"][s.meeting] if "meeting" in tokens else 0
        return [
            (True, ("fuse", tokens["mapping"][s.mapping], 0, 0)),
            (True, ("tensorize", tokens["intrinsic"][s.intrinsic], tokens["shape"][s.shape], 0)),
            (True, ("split", 0, s.units, s.frags_m)),
            (True, ("split", 1, knobs["tile_k"], s.frags_n)),
            (knobs["key_splits"] > 1, ("rfactor", knobs["key_splits"], meeting, 0)),
            (True, ("bind", s.persistent, knobs["pair"], 0)),
            (True, ("cache_read", s.producers, knobs["query_stages"], knobs["hold_queries"])),
            (True, ("pipeline", s.stages, knobs["overlap"], knobs["turns"])),
            (True, ("cache_write", tokens["store"][s.store], 0, 0)),
        ]

    def _steps_for_gpu(self, s: Any) -> list[tuple[object, _Primitive]]:
        tokens = self._tokens
        if "units" in tokens and getattr(s, "statistics", "fused") == "fused":
            return self._steps_for_fused(s)
        if s.mapping.startswith("lanes="):
            return self._steps_for_strips(s)
        # A space that was recorded before these knobs has none of them.
        patch, crews, tail_split = getattr(s, "patch", 0), getattr(s, "crews", 1), getattr(s, "tail_split", 1)
        moves_registers = getattr(s, "registers", "") == "moved"
        return [
            (s.merge > 1 or s.phases, ("merge", s.merge, s.phases, 0)),
            (True, ("fuse", tokens["mapping"][s.mapping], s.box, s.halo)),
            (True, ("tensorize", tokens["intrinsic"][s.intrinsic], tokens["shape"][s.shape], s.swap)),
            (True, ("split", 0, s.warps_m, s.frags_m)),
            (True, ("split", 1, s.warps_n, s.frags_n)),
            (True, ("split", 2, s.warps_k, s.tile_k)),
            (s.split_k > 1, ("rfactor", s.split_k, tokens["split_mode"][s.split_mode], 0)),
            (tail_split > 1, ("rfactor", 1, 0, tail_split)),
            (s.raster != 1, ("reorder", s.raster, 0, 0)),
            (True, ("bind", s.persistent, tokens["multicast"][s.multicast], tokens["keep"][s.keep])),
            (not s.inline_a, ("pack", 0, 0, 0)),
            (not s.inline_b, ("pack", 1, 0, 0)),
            (True, ("cache_read", s.vector_bytes, s.producers, patch)),
            (s.row_pad, ("storage_align", s.row_pad, 0, 0)),
            (
                s.stages > 1 or crews > 1 or moves_registers,
                ("pipeline", s.stages, crews - 1, moves_registers),
            ),
            (s.unroll > 1, ("unroll", s.unroll, 0, 0)),
            (True, ("cache_write", tokens["store"][s.store], 0, 0)),
        ]


def _packed(sequences: list[list[_Primitive]]) -> np.ndarray:
    table = np.zeros((len(sequences) * _MAX_PRIMITIVES, len(_TYPES) + _MAX_ARGUMENTS), np.float32)
    rows = [
        number * _MAX_PRIMITIVES + place
        for number, sequence in enumerate(sequences)
        for place in range(len(sequence))
    ]
    types, *arguments = zip(*(primitive for sequence in sequences for primitive in sequence), strict=True)
    table[rows, [_TYPE_COLUMNS[name] for name in types]] = 1
    table[rows, len(_TYPES) :] = np.array(arguments, np.float32).T
    return table.reshape(len(sequences), -1)
