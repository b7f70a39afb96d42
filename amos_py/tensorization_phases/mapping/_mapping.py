"""Mappings: which loops feed the instruction's i, j and k. They are derived from the index expressions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from ...core import InputError
from ...hw_abstraction import BaseIntrinsic, Machine
from ...ir import Apply, Const, Expr, Operator, Var, loads, variables
from ._applier import MappingApplier, MappingState, VirtualMapping
from ._contraction import contraction_of
from ._match import InstructionLoops, instruction_loops, is_lane_wise, match
from ._stencil import stencil_of

RULES = ("all", "amos")
_MAX_SEEDS = 15  # AMOS's own limit
_MAX_SUBSET_LOOPS = 4  # a larger class would give thousands of mappings

_Names = tuple[str, ...]


class VMappingGenerator:
    """This enumerates virtual mappings, which know no tile size.

    The rule "all" takes any loops of each class. The rule "amos" takes unions of seeds: triples of
    loops of which no two share an index expression, and none is read backwards.
    """

    def __init__(self, operator: Operator, rule: str = "all") -> None:
        if rule not in RULES:
            raise InputError(f"unknown mapping rule {rule!r}; use {' or '.join(RULES)}")
        self.rule = rule
        self._contraction = contraction_of(operator)
        self._classes = [tuple(loop.name for loop in self._contraction.classes[axis]) for axis in "ijk"]

    def mappings(self) -> list[VirtualMapping]:
        """The one that fuses the most loops comes first."""
        picks = itertools.product(*map(_subsets, self._classes)) if self.rule == "all" else self._unions()
        found = dict.fromkeys(VirtualMapping(*pick) for pick in picks)
        return sorted(found, key=lambda mapping: -len(mapping.i + mapping.j + mapping.k))

    def seeds(self) -> list[tuple[_Names, ...]]:
        operands = (self._contraction.a, self._contraction.b)
        indices = [index for operand in operands for load in loads(operand) for index in load.indices]
        backwards = {name for index in indices for name in _backwards(index)}
        shared = [variables(index) for index in indices]
        singles = [
            [(name,) for name in names if name not in backwards] if names else [()] for names in self._classes
        ]
        return [
            seed
            for seed in itertools.product(*singles)
            if not any(len(together.intersection(itertools.chain(*seed))) > 1 for together in shared)
        ]

    def _unions(self) -> Iterator[tuple[_Names, ...]]:
        seeds = self.seeds()
        if len(seeds) > _MAX_SEEDS:
            yield from (*seeds, self._union(seeds))
            return
        for pick in itertools.product(*map(_subsets, self._classes)):
            inside = [
                seed
                for seed in seeds
                if all(set(one) <= set(names) for one, names in zip(seed, pick, strict=True))
            ]
            if inside and self._union(inside) == pick:
                yield pick

    def _union(self, seeds: Iterable[tuple[_Names, ...]]) -> tuple[_Names, ...]:
        used = {name for seed in seeds for single in seed for name in single}
        return tuple(tuple(name for name in names if name in used) for names in self._classes)


def _subsets(names: _Names) -> list[_Names]:
    """An empty class, such as the columns of a matrix-vector product, feeds its axis one row."""
    if len(names) > _MAX_SUBSET_LOOPS:
        return [*(names[first:] for first in range(len(names) - 1)), *((name,) for name in names)]
    return [
        subset for size in range(len(names), 0, -1) for subset in itertools.combinations(names, size)
    ] or [()]


def _backwards(index: Expr, negated: bool = False) -> Iterator[str]:
    match index:
        case Var(name) if negated:
            yield name
        case Apply("sub", (left, right)):
            yield from (*_backwards(left, negated), *_backwards(right, not negated))
        case Apply(op, args):
            flips = op == "mul" and any(isinstance(arg, Const) and arg.value < 0 for arg in args)
            for arg in args:
                yield from _backwards(arg, negated != flips)


@dataclass(frozen=True)
class ConcreteMapping:
    """A virtual mapping cut into one intrinsic's tiles."""

    virtual: VirtualMapping
    intrinsic: str
    shape: tuple[int, int, int]
    _applier: MappingApplier

    @property
    def name(self) -> str:
        return self.virtual.name

    @cached_property
    def _state(self) -> MappingState:
        return self._applier.apply(self.virtual, self.shape)

    @property
    def fused_extents(self) -> dict[str, int]:
        fused = self._applier.apply(self.virtual)
        return {axis: fused.axes[axis].spans[-1].extent for axis in "ijk"}

    @property
    def outer_extents(self) -> dict[str, int]:
        return {
            axis: -(-extent // tile)
            for (axis, extent), tile in zip(self.fused_extents.items(), self.shape, strict=True)
        }

    @property
    def padding_share(self) -> float:
        """How much of the instruction's work is spent on zeros."""
        return 1 - math.prod(axis.extent / (axis.tiles * axis.size) for axis in self._state.axes.values())

    @property
    def fills_a_tile(self) -> bool:
        return all(
            extent >= tile for extent, tile in zip(self.fused_extents.values(), self.shape, strict=True)
        )

    def describe(self) -> str:
        return f"{self.name} on {self.intrinsic}\n{self._state.describe()}\npadding: {self.padding_share:.1%}"


def _on_axes(mapping: VirtualMapping, loops: InstructionLoops) -> VirtualMapping:
    """No loop feeds an axis that the instruction lacks."""
    if all(loops):
        return mapping
    return VirtualMapping(
        *(getattr(mapping, axis) if extent else () for axis, extent in loops._asdict().items())
    )


class MappingGenerator:
    """This makes virtual mappings concrete. When strict, it drops those that cannot fill one tile."""

    def __init__(
        self, operator: Operator, intrinsics: Sequence[BaseIntrinsic], rule: str = "all", strict: bool = False
    ) -> None:
        self._virtual = VMappingGenerator(operator, rule)
        self._applier = MappingApplier(operator)
        self._operator = operator
        self._intrinsics = intrinsics
        self._strict = strict

    def pairs(self) -> list[ConcreteMapping]:
        """Every mapping on every intrinsic."""
        tiles = {each.name: instruction_loops(each) for each in self._intrinsics if not is_lane_wise(each)}
        concrete = dict.fromkeys(
            ConcreteMapping(_on_axes(mapping, loops), name, loops.shape, self._applier)
            for mapping in self._virtual.mappings()
            for name, loops in tiles.items()
        )
        return [
            mapping for mapping in concrete if not self._strict or mapping.fills_a_tile
        ] + self._on_lanes()

    def _on_lanes(self) -> list[ConcreteMapping]:
        """AMOS's rule has no such mapping. A vector is never padded."""
        wise = list(filter(is_lane_wise, self._intrinsics))
        if (
            not wise
            or self._virtual.rule != "all"
            or not (stencil := stencil_of(contraction_of(self._operator)))
        ):
            return []
        mapping = VirtualMapping((), (), (), tuple(loop.name for loop in stencil.lane_loops))
        return [
            ConcreteMapping(mapping, each.name, (1, 1, 1), self._applier)
            for each in reversed(wise)
            if stencil.fills(each.meaning.output.size)
        ]

    def mappings(self) -> list[ConcreteMapping]:
        """Each mapping once, on the intrinsic that pads it least."""
        groups: dict[VirtualMapping, list[ConcreteMapping]] = {}
        for pair in self.pairs():
            groups.setdefault(pair.virtual, []).append(pair)
        return [
            min(group, key=lambda mapping: (mapping.padding_share, -math.prod(mapping.shape)))
            for group in groups.values()
        ]


def list_mappings(
    operator: Operator, device: Machine, intrinsic: str | None = None, rule: str = "all", strict: bool = False
) -> list[ConcreteMapping]:
    return MappingGenerator(operator, match(operator, device, intrinsic), rule, strict).mappings()
