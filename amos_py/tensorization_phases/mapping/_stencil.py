"""The operators that a lane-wise instruction serves: each lane slides a filter of its own over a few channels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from ...ir import Affine, Expr, Loop, as_affine, loads, stored_as, variables
from ._access import Access, access_of
from ._axis import volume
from ._contraction import Contraction

MOST_GROUP_CHANNELS = 16  # Larger groups fill a matrix instruction by themselves.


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


_NO_LOOP = Loop("", 1)
_NO_WINDOW = Window(_NO_LOOP, _NO_LOOP, 1, 1)


@dataclass(frozen=True, eq=False)
class Stencil:
    """A group has one channel of the image, as in a depthwise convolution, or several that it sums over."""

    contraction: Contraction
    image: Access
    indices: tuple[Affine, ...]  # the image has one for each of its axes
    filter: Expr
    group: Loop  # Both operands read it.
    windows: tuple[Window, ...]  # They have the output's order. The last two are the rows and the columns.
    channel: Loop = _NO_LOOP  # a group's inputs
    member: Loop = _NO_LOOP  # a group's outputs, where it has several inputs

    @property
    def sums_channels(self) -> bool:
        return self.channel.extent > 1

    @cached_property
    def lane_loops(self) -> tuple[Loop, ...]:
        return (self.group, self.member) if self.member.extent > 1 else (self.group,)

    @cached_property
    def lanes(self) -> int:
        return volume(self.lane_loops)

    def fills(self, lanes: int) -> bool:
        """Whether vectors of so many lanes need no padding, and each holds whole groups or lies within one."""
        members = self.member.extent
        return self.lanes % lanes == 0 and (members % lanes == 0 or lanes % members == 0)

    @cached_property
    def filter_loops(self) -> tuple[Loop, ...]:
        """The other spatial loops that choose the filter."""
        read = variables(self.filter) - {loop.name for loop in self.lane_loops}
        return tuple(loop for loop in self.contraction.spatial if loop.name in read)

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
    channels = [loop for loop in contraction.reduce if loop.extent > 1 and loop not in taps]
    steps, shared = access.offset.coefficients, variables(weights)
    groups = [loop for loop in contraction.spatial if loop.name in shared and loop.name in steps]
    if not windows or not groups or len(channels) > 1:
        return None
    group = min(groups, key=lambda loop: abs(steps[loop.name]))
    stencil = Stencil(
        contraction, access, indices, weights, group, (_NO_WINDOW, *windows)[-max(len(windows), 2) :]
    )
    return _with_channels(stencil, channels[0]) if channels else stencil


def _with_channels(stencil: Stencil, channel: Loop) -> Stencil | None:
    """One check of bounds serves all the channels of a pixel, so none of them may be padding."""
    image, read = stencil.image, variables(stencil.contraction.a) & variables(stencil.contraction.b)
    members = [loop for loop in stencil.filter_loops if loop.extent > 1 and loop.name not in read]
    member = members[-1] if members else _NO_LOOP
    if max(channel.extent, member.extent) > MOST_GROUP_CHANNELS or channel.name not in read:
        return None
    for index, size in zip(stencil.indices, image.tensor.shape, strict=True):
        least, most = index.bounds(stencil.contraction.extents)
        if index.coefficients.keys() & {stencil.group.name, channel.name} and (least < 0 or most >= size):
            return None
    return replace(stencil, channel=channel, member=member)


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
