"""The schedules of an operator on a processor."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ...core import InputError
from ...ir import Cast, Operator, walk
from ...space import Check, Config, OneOf, Product, Rule, Select, Space, Value
from .._caches import Caches, analyses
from .._generator import ScheduleGenerator, narrowed
from ..mapping._applier import MappingApplier, UnfitError
from ..mapping._contraction import contraction_of
from ..mapping._phases import has_phases
from ._demand import DEMAND_NAMES
from ._plan import X86Plan
from .parts._blocks import Blocks
from .parts._columns import Columns
from .parts._depth import Depth
from .parts._earlier_sums import EarlierSums
from .parts._part import Choices, Part
from .parts._rows import Rows
from .parts._store import Store
from .parts._tiling import Tiling

_TENSOR_TYPES = ("fp16", "bf16", "fp32", "fp64", "int32", "int8", "uint8")
# These are the plan's parts after the tiling, in the order in which a search sets their knobs.
# Each has its maker, and the reason that the space gives when its knobs do not suit the tiling.
_PARTS: dict[type[Part], tuple[Callable[..., Part], str]] = {
    EarlierSums: (EarlierSums, ""),
    Rows: (Rows.of, "the rows cannot be read that way"),
    Columns: (Columns, "frozen columns are packed once"),
    Blocks: (Blocks, "the blocks do not suit the output"),
    Depth: (Depth, "k does not divide or unroll that way"),
    Store: (Store, "this epilogue must be staged"),
}


class X86ScheduleGenerator(ScheduleGenerator):
    """Every instruction, mapping and schedule of one operator on one processor."""

    feature_names = ("predicted_us", *DEMAND_NAMES, "frags_m", "frags_n", "unroll", "prefetch", "inner_tiles")

    def __setstate__(self, ingredients: tuple[Any, ...]) -> None:
        super().__setstate__(ingredients)
        operator, processor, intrinsics, mappings, allowed, fixed = ingredients
        _require_supported(operator)
        contraction = contraction_of(operator)
        self._choices = choices = Choices(
            processor,
            contraction,
            {(each.dag.name, each.shape_name): each for each in intrinsics},
            {mapping.name: mapping for mapping in mappings},
            {
                phases: MappingApplier(operator, phases=bool(phases))
                for phases in (1, 0)[not has_phases(contraction) :]
            },
        )
        self._caches = Caches()
        self._tiling: Callable[..., Tiling] = self._caches(partial(Tiling, choices))
        self._part = self._caches(lambda kind, tiling, *values: _PARTS[kind][0](tiling, *values))
        self._plan = self._caches(self._make_plan)
        kinds: list[type[Part]] = [Tiling, *_PARTS]
        knobs = [knob for kind in kinds for knob in kind.knobs(choices)]
        self.space = Space(narrowed(knobs, fixed), self._definitions(), self._checks(allowed, knobs))

    def plan(self, config: Config) -> X86Plan:
        return self._plan(config)

    def predict_us(self, config: Config) -> float:
        return self._plan(config).demand.latency_us()

    def features(self, config: Config) -> list[float]:
        plan = self._plan(config)
        inner_tiles = plan.blocks.most_tiles if plan.blocks.is_rows_inner else -plan.blocks.most_panels
        own = (
            plan.tiling.frags_m,
            plan.tiling.frags_n,
            plan.depth.unroll,
            plan.depth.prefetches,
            inner_tiles,
        )
        return [plan.demand.latency_us(), *plan.demand.values(), *map(float, own)]

    def map_loops(self, config: Config) -> None:
        self._tiling(*config[: len(Tiling.knob_names)])

    def forget(self) -> None:
        analyses.clear()
        self._caches.clear()
        for applier in self._choices.appliers.values():
            applier.forget()

    def _make_plan(self, config: Config) -> X86Plan:
        values = iter(config)
        tiling = self._tiling(*(next(values) for _ in Tiling.knob_names))
        parts: list[Any] = [
            self._part(kind, tiling, *(next(values) for _ in kind.knob_names)) for kind in _PARTS
        ]
        return X86Plan(tiling, *parts)

    def _definitions(self) -> list[Any]:
        shapes = {each.shape_name: each.shape for each in self._choices.intrinsics.values()}
        return [
            *(
                Select(f"shape_{axis}", ("shape",), {name: shape[at] for name, shape in shapes.items()})
                for at, axis in enumerate("mn")
            ),
            *(Product(f"tile_{axis}", (f"shape_{axis}", f"frags_{axis}")) for axis in "mn"),
            *(Product(f"block_size_{axis}", (f"tile_{axis}", f"block_{axis}")) for axis in "mn"),
        ]

    def _checks(self, allowed: list[tuple[str, ...]], knobs: list[Any]) -> list[Check]:
        tiling_names, count = Tiling.knob_names, len(Tiling.knob_names)

        def part(kind: type[Part], *values: Value) -> Part:
            return self._part(kind, self._tiling(*values[:count]), *values[count:])

        def fits(name: str, frags_m: int, frags_n: int) -> bool:
            intrinsic = next(each for each in self._choices.intrinsics.values() if each.dag.name == name)
            return intrinsic.fits(frags_m, frags_n)

        return [
            OneOf(
                "the instruction has no such shape",
                ("intrinsic", "shape"),
                frozenset(self._choices.intrinsics),
            ),
            OneOf("the mapping does not fill a tile", ("intrinsic", "shape", "mapping"), frozenset(allowed)),
            Rule(
                "the tile needs too many registers", ("intrinsic", "frags_m", "frags_n"), fits, is_limit=True
            ),
            Rule("the tile has idle rows or lanes", tiling_names, partial(_is_possible, self._tiling)),
            *(
                Rule(reason, (*tiling_names, *kind.knob_names), partial(_is_possible, partial(part, kind)))
                for kind, (_, reason) in _PARTS.items()
                if kind.knob_names
            ),
            Rule(
                "a block's buffers are too large, or there is nothing to prefetch",
                tuple(knob.name for knob in knobs),
                partial(_is_possible, lambda *values: self._plan(values)),
                is_limit=True,
            ),
        ]


def _is_possible(make: Callable[..., object], *values: Value) -> bool:
    try:
        make(*values)
    except (UnfitError, KeyError):  # An instruction may lack the shape.
        return False
    return True


def _require_supported(operator: Operator) -> None:
    expressions = (operator.a, operator.b, operator.epilogue, *(each.term for each in operator.earlier))
    casts = [node.dtype for expr in expressions for node in walk(expr) if isinstance(node, Cast)]
    for dtype in (*(tensor.dtype for tensor in (*operator.inputs, operator.output)), *casts):
        if dtype not in _TENSOR_TYPES:
            raise InputError(
                f"kernels for the CPU cannot hold {dtype}; use one of {', '.join(_TENSOR_TYPES)}"
            )
