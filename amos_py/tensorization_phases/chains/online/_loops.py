"""A chain's loops on the axes of its two products, and the keys that each tile of rows needs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....ir import (
    ZERO,
    ChainOperator,
    Const,
    Expr,
    Loop,
    Operator,
    Var,
    apply,
    evaluate,
    key_range,
    loads,
    resolve_divisions,
    substitute,
    variables,
)
from ...mapping._access import access_of
from ...mapping._applier import VirtualMapping
from ...mapping._axis import volume
from ...mapping._contraction import contraction_of
from .._rings import Source

LOWEST_ROW, HIGHEST_ROW = Var("LOWEST_ROW"), Var("HIGHEST_ROW")  # of the outermost loop of a tile's rows
KEY_ALIGNMENT = 8  # A step starts at a multiple of this, unless the keys' end comes from a tensor.
_MOST_SAMPLED_TILES = 1 << 12


class ChainLoops:
    """A loop that the keys or the values divide, as shared heads do, is split in two."""

    def __init__(self, operator: ChainOperator) -> None:
        self.operator, chain, self.key = operator, operator.chain, operator.key
        inner = {loop.name: ZERO for loop in (self.key, *chain.product.reduce)}
        a, b = (substitute(each, inner) for each in (operator.factors[1], chain.value))
        split = contraction_of(Operator("", (), operator.output, operator.spatial, (), a, b, "", ""))
        self.extents = split.extents | {name: operator.extents[name] for name in inner}
        values = {
            loop.name: index for loop, index in zip(operator.spatial, split.output.indices, strict=True)
        }

        def own(expr: Expr) -> Expr:
            return resolve_divisions(substitute(expr, values), self.extents)

        query, keys, value = map(own, (*operator.factors, chain.value))
        self.query, self.keys, self.value = (
            Source.of(each, self.extents, operator.dtype) for each in (query, keys, value)
        )
        self.weight, self.summand = own(chain.weight), chain.summand and own(chain.summand)
        self.epilogue = own(operator.finished)
        self.key_range = key_range(own(chain.score), self.key, self.extents, chain.is_softmax)
        # The steps then end with the last key, so that nothing is read of a cache beyond its length.
        self.ends_by_data = bool(loads(self.key_range.end))
        output = access_of(split.output, self.extents)
        assert output is not None
        self.output = output

        self.depth = tuple(loop for loop in chain.product.reduce if loop.extent > 1)
        self._spatial = [loop for loop in split.spatial if loop.extent > 1]
        of_columns = set().union(*(variables(values[loop.name]) for loop in operator.columns))
        self.columns = tuple(loop for loop in self._spatial if loop.name in of_columns)
        of_rows = variables(query) - variables(keys) - variables(value)
        self._rows = tuple(loop for loop in self._spatial if loop.name in of_rows)

    def mappings(self) -> list[ChainMapping]:
        """The rows of a tile come from the longest loop that shares its keys, or from all those that do."""
        longest = tuple(sorted(self._rows, key=lambda loop: loop.extent)[-1:])
        return [
            ChainMapping(self, rows, tuple(loop for loop in self._spatial if loop not in rows + self.columns))
            for rows in dict.fromkeys([longest, self._rows, self._rows[::-1]])
        ]


@dataclass(frozen=True, eq=False)
class ChainMapping:
    loops: ChainLoops
    rows: tuple[Loop, ...]
    batch: tuple[Loop, ...]

    @property
    def virtual(self) -> VirtualMapping:
        """Of the first product. The second sums over its j."""
        axes = (self.rows, (self.loops.key,), self.loops.depth)
        return VirtualMapping(*(tuple(loop.name for loop in loops) for loops in axes))  # type: ignore[arg-type]

    def hull(self, for_any_batch: bool = False) -> tuple[Expr, Expr]:
        """The first key and the end of a tile, in LOWEST_ROW and HIGHEST_ROW."""
        whole = (*self.rows[1:], *(self.batch if for_any_batch else ()))
        ranges: dict[str, tuple[Expr, Expr]] = {loop.name: (ZERO, Const(loop.extent - 1)) for loop in whole}
        ranges |= {loop.name: (LOWEST_ROW, HIGHEST_ROW) for loop in self.rows[:1]}
        units = {name: ZERO for name, extent in self.loops.extents.items() if extent == 1}
        first, end = self.loops.key_range.hull(ranges, reads_data=not for_any_batch)
        return clamped(substitute(first, units), substitute(end, units), self.loops.key)

    def steps(self, tile_rows: int, tile_keys: int) -> np.ndarray:
        """The most steps that each tile of rows can take. Of very many tiles it gives a sample."""
        count, inner = -(-volume(self.rows) // tile_rows), volume(self.rows[1:])
        starts = np.linspace(0, count - 1, min(count, _MOST_SAMPLED_TILES), dtype=np.int64) * tile_rows
        lasts = np.minimum(starts + tile_rows, volume(self.rows)) - 1
        rows = {LOWEST_ROW.name: starts // inner, HIGHEST_ROW.name: lasts // inner}
        first, end = (evaluate(bound, rows, {}) for bound in self.hull(for_any_batch=True))
        steps = -(-(end - first // KEY_ALIGNMENT * KEY_ALIGNMENT) // tile_keys)
        return np.broadcast_to(np.maximum(steps, 1), starts.shape)


def clamped(first: Expr, end: Expr, key: Loop) -> tuple[Expr, Expr]:
    """Both then lie between 0 and the number of keys."""
    return apply("min", first, key.extent), apply("max", end, 0)
