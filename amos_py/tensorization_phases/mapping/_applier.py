"""Applying a mapping: first fuse each axis's loops, then cut the fused axes into tiles."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...ir import Loop, Operator
from .._caches import analyses
from ._axis import Axis, Span, axis_of, boxes
from ._contraction import Contraction, contraction_of, merge_groups
from ._phases import split_phases


class UnfitError(Exception):
    """These choices make no kernel. The space holds no such point."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnfitError(reason)


@dataclass(frozen=True)
class VirtualMapping:
    i: tuple[str, ...]
    j: tuple[str, ...]
    k: tuple[str, ...]
    lanes: tuple[str, ...] = ()  # A lane-wise instruction takes a group's loop, and that of its outputs.

    @property
    def name(self) -> str:
        if self.lanes:
            return f"lanes={','.join(self.lanes)}"
        return " ".join(f"{axis}={','.join(getattr(self, axis)) or '-'}" for axis in "ijk")


@dataclass(frozen=True)
class MappingRequest:
    """One step: without a `tile` the virtual one, with it the concrete one."""

    mapping: VirtualMapping
    tile: tuple[int, int, int] | None = None  # the sizes along i, j and k
    box: int = 0  # 0 for flat tiles; n for the n-th least wasteful box
    halo: bool = False  # a tile takes all the taps of one filter loop, which then share their input


@dataclass(frozen=True)
class MappingState:
    """The loops on the axes "batch", "i", "j" and "k". Each axis starts with the loops left outside the tile."""

    contraction: Contraction
    axes: dict[str, Axis]

    def describe(self) -> str:
        return "\n".join(f"{name}: {axis.describe()}" for name, axis in self.axes.items() if axis.spans)


class MappingApplier:
    def __init__(self, operator: Operator, merge: int = 1, phases: bool = False, halo_rows: int = 8) -> None:
        """`merge` is how many groups share a tile. `phases` splits a transposed window by its stride.

        The taps of a halo start a multiple of `halo_rows` apart.
        """
        self._halo_rows = halo_rows
        merged = merge_groups(contraction_of(operator), merge)
        self._contraction = split_phases(merged) if phases else merged
        self._fused: dict[VirtualMapping, MappingState] = {}

    def apply(
        self,
        mapping: VirtualMapping,
        tile: tuple[int, int, int] | None = None,
        box: int = 0,
        halo: bool = False,
    ) -> MappingState:
        if (state := self._fused.get(mapping)) is None:
            state = self._fused[mapping] = self.main_op_mapping(
                MappingState(self._contraction, {}), MappingRequest(mapping)
            )
        return (
            state if tile is None else self.main_op_mapping(state, MappingRequest(mapping, tile, box, halo))
        )

    def forget(self) -> None:
        """Empty the cache of fused mappings."""
        self._fused.clear()

    def main_op_mapping(self, state: MappingState, request: MappingRequest) -> MappingState:
        if request.tile is None:
            return replace(state, axes=_fuse(state.contraction, request.mapping))
        window, tap = _window(state) if request.halo else (None, None)
        axes = dict(state.axes)
        for name, size in zip("ij", request.tile, strict=False):
            axes[name] = _cut_rows(state.axes[name], size, request.box, window, self._halo_rows)
        if request.box and all(len(state.axes[name].spans[-1].loops) < 2 for name in "ij"):
            raise UnfitError("a box needs several loops on one axis")
        axes["k"] = _cut_depth(state.axes["k"], request.tile[2], tap)
        return MappingState(state.contraction, axes)


def _fuse(contraction: Contraction, mapping: VirtualMapping) -> dict[str, Axis]:
    axes = {}
    for name in ("batch", "i", "j", "k"):
        loops = [loop for loop in contraction.classes[name] if loop.extent > 1]
        picked = (*getattr(mapping, name, ()), *contraction.joined)
        spans = [Span((loop,)) for loop in loops if loop.name not in picked]
        if name != "batch":
            spans.append(Span(tuple(loop for loop in loops if loop.name in picked)))
        axes[name] = axis_of(tuple(spans))
    return axes


def _window(state: MappingState) -> tuple[Loop, Loop]:
    """A mapped spatial loop, and the mapped filter loop that slides along it."""
    reduce = state.axes["k"].spans[-1].loops
    for tap in reduce if len(reduce) > 1 else ():
        for loop in (*state.axes["i"].spans[-1].loops, *state.axes["j"].spans[-1].loops):
            if {loop.name, tap.name} in state.contraction.index_loops:
                return loop, tap
    raise UnfitError("a halo needs a mapped filter loop, and another loop on k")


@analyses
def _cut_depth(axis: Axis, size: int, tap: Loop | None) -> Axis:
    *outer, fused = axis.spans
    taps = [Span((tap,), tap.extent)] if tap else []
    return axis_of((*outer, *taps, Span(tuple(loop for loop in fused.loops if loop != tap), size)))


@analyses
def _cut_rows(axis: Axis, size: int, box: int, window: Loop | None, halo_rows: int) -> Axis:
    *outer, fused = axis.spans
    has_halo = window in fused.loops
    if not has_halo and (not box or len(fused.loops) < 2):
        return axis_of((*outer, Span(fused.loops, size)))
    # With the window's loop outermost, a tap's rows are a run of the haloed tile's.
    loops = tuple(sorted(fused.loops, key=lambda loop: loop != window))
    choices = boxes(loops, size, halo_rows if has_halo else 0)
    if not 0 < box <= len(choices):
        raise UnfitError("no such box")
    return axis_of(
        (*outer, *(Span((loop,), extent) for loop, extent in zip(loops, choices[box - 1], strict=True)))
    )
