"""The operators that a lane-wise instruction serves: each lane slides a filter of its own over an image of its own."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from ...ir import Affine, Expr, Loop, as_affine, loads, stored_as, variables
from ._access import Access, access_of
from ._contraction import Contraction


@dataclass(frozen=True)
class Window:
    """One axis of the image, which is read at `position * stride + tap * dilation` and a constant."""

    position: Loop
    tap: Loop
    stride: int
    dilation: int  # It is positive. The taps of a window that is reversed are counted from the last.
    is_reversed: bool = False
    axis: int = -1  # its place among the image's axes, if it has one

    @property
    def span(self) -> int:
        return (self.tap.extent - 1) * self.dilation + 1

    def reach(self, outputs: int) -> list[int]:
        """The places that so many neighbouring outputs read, counted from the first."""
        taps = range(0, self.span, self.dilation)
        return sorted({output * self.stride + tap for output in range(outputs) for tap in taps})


_NO_WINDOW = Window(Loop("", 1), Loop("", 1), 1, 1)


@dataclass(frozen=True, eq=False)
class Stencil:
    contraction: Contraction
    image: Access
    indices: tuple[Affine, ...]  # the image has one for each of its axes
    filter: Expr
    lane: Loop
    windows: tuple[Window, ...]  # They have the output's order. The last two are the rows and the columns.

    @cached_property
    def filter_loops(self) -> tuple[Loop, ...]:
        """The other spatial loops that choose the filter."""
        read = variables(self.filter)
        return tuple(loop for loop in self.contraction.spatial if loop.name in read and loop != self.lane)

    @cached_property
    def image_loops(self) -> tuple[Loop, ...]:
        """The spatial loops whose points all share a filter."""
        read = variables(self.filter)
        return tuple(loop for loop in self.contraction.spatial if loop.name not in read)


def stencil_of(contraction: Contraction) -> Stencil | None:
    if contraction.operator.earlier:
        return None
    a, b = contraction.a, contraction.b
    return _stencil(contraction, a, b) or _stencil(contraction, b, a)


def _stencil(contraction: Contraction, image: Expr, weights: Expr) -> Stencil | None:
    access = access_of(image, contraction.extents)
    if access is None or not access.is_box or access.tensor.dtype != stored_as(contraction.operator.dtype):
        return None
    indices = tuple(filter(None, map(as_affine, loads(image)[0].indices)))
    windows = _windows(contraction, indices, variables(weights))
    taps = {window.tap for window in windows}
    if not windows or any(loop.extent > 1 and loop not in taps for loop in contraction.reduce):
        return None
    steps, shared = access.offset.coefficients, variables(weights)
    lanes = [loop for loop in contraction.spatial if loop.name in shared and loop.name in steps]
    if not lanes:
        return None
    lane = min(lanes, key=lambda loop: abs(steps[loop.name]))
    return Stencil(
        contraction, access, indices, weights, lane, (_NO_WINDOW, *windows)[-max(len(windows), 2) :]
    )


def _windows(contraction: Contraction, indices: tuple[Affine, ...], filter_names: set[str]) -> list[Window]:
    """The axes whose index has one position and one tap, of which neither moves another axis."""
    names = [name for index in indices for name in index.coefficients]
    return [
        Window(position, tap, steps[position.name], abs(steps[tap.name]), steps[tap.name] < 0, axis)
        for position in contraction.spatial
        for tap in contraction.reduce
        for axis, steps in enumerate(index.coefficients for index in indices)
        if steps.keys() == {position.name, tap.name}
        and steps[position.name] > 0
        and position.name not in filter_names
        and names.count(position.name) == names.count(tap.name) == 1
    ]
