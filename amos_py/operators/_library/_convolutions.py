"""Convolutions of any rank, in both layouts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from ...core import LARGEST_SIZE, InputError
from ._definition import (
    COMBINE,
    Choice,
    Definition,
    Key,
    Loops,
    MainSum,
    Size,
    Values,
    sizes,
)

if TYPE_CHECKING:
    from ._builder import TeBuilder

T = TypeVar("T")

# Each axis of the image has three names: its size's key, its loop in the output, and its key in the filter.
_AXIS_NAMES = (("d", "d", "t"), ("h", "p", "r"), ("w", "q", "s"))
_LARGEST_STEP = 2**16


@dataclass(frozen=True)
class _Axis:
    key: str
    loop: str
    tap: str
    size: int
    taps: int
    stride: int
    pad: int
    extra_pad: int  # The end of the axis is padded by pad + extra_pad.
    dilation: int
    output_pad: int | None  # Only a transposed convolution has one.

    @property
    def span(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    @property
    def both_pads(self) -> int:
        return 2 * self.pad + self.extra_pad

    @property
    def outputs(self) -> int:
        if self.output_pad is None:
            return (self.size + self.both_pads - self.span) // self.stride + 1
        return (self.size - 1) * self.stride - self.both_pads + self.span + self.output_pad

    def read(self, at: Loops) -> tuple[Any, list[Any]]:
        """The index into the image, and the conditions under which it is no padding."""
        position, offset = at[self.loop], at[self.tap] * self.dilation
        if self.output_pad is None:
            index = position * self.stride + offset - self.pad
            return index, [index >= 0, index < self.size] if self.both_pads else []
        spread = position + self.pad - offset
        inside = [spread >= 0, spread < self.size * self.stride]
        if self.stride == 1:
            return spread, inside
        return spread // self.stride, [*inside, (spread % self.stride).equal(0)]


def _axes(keys: Values) -> list[_Axis]:
    rank = len(keys["stride"])
    names = ("stride", "pad", "extra_pad", "dilation", "output_pad")
    steps = zip(*(keys.get(name, [None] * rank) for name in names), strict=True)
    return [
        _Axis(key, loop, tap, keys[key], keys[tap], *step)
        for (key, loop, tap), step in zip(_AXIS_NAMES[-rank:], steps, strict=True)
    ]


def is_channels_last(keys: Values) -> bool:
    return keys.get("layout", "nhwc").endswith("c")


class _SlidingWindow:
    """What all convolutions share: the image, the sliding window, and the order of axes in a layout."""

    def __init__(self, keys: Values, build: TeBuilder) -> None:
        self.keys, self.build, self.axes = keys, build, _axes(keys)
        self.x = build.placeholder("x", self.order(keys["n"], [axis.size for axis in self.axes], keys["c"]))
        self.taps = [axis.taps for axis in self.axes]

    def order(self, first: T, middle: Sequence[T], channel: T) -> list[T]:
        return [first, *middle, channel] if is_channels_last(self.keys) else [first, channel, *middle]

    def spatial(self, channels: int) -> dict[str, int]:
        positions = [(axis.loop, axis.outputs) for axis in self.axes]
        return dict(self.order(("n", self.keys["n"]), positions, ("k", channels)))

    def reduce(self, channels: int | None) -> dict[str, int]:
        """The loops of the sum, in the order of the filter's axes."""
        taps = {axis.tap: axis.taps for axis in self.axes}
        if channels is None:
            return taps
        return taps | {"c": channels} if is_channels_last(self.keys) else {"c": channels} | taps

    def tap(self, at: Loops) -> list[Any]:
        return [at[axis.tap] for axis in self.axes]

    def pixel(self, at: Loops, channel: Any) -> Any:
        indices, conditions = zip(*(axis.read(at) for axis in self.axes), strict=True)
        element = self.x(*self.order(at["n"], indices, channel))
        return self.build.zero_outside([part for parts in conditions for part in parts], element)


def _input_channel(keys: Values, at: Loops) -> Any:
    groups = keys["groups"]
    return at["c"] if groups == 1 else at["k"] // (keys["k"] // groups) * (keys["c"] // groups) + at["c"]


def _convolution(keys: Values, build: TeBuilder) -> MainSum:
    window, group_channels = _SlidingWindow(keys, build), keys["c"] // keys["groups"]
    w = build.placeholder("w", window.order(keys["k"], window.taps, group_channels))

    def factors(at: Loops) -> tuple[Any, Any]:
        return window.pixel(at, _input_channel(keys, at)), w(*window.order(at["k"], window.tap(at), at["c"]))

    return MainSum(build.contract(window.spatial(keys["k"]), window.reduce(group_channels), factors), "k")


def _depthwise(keys: Values, build: TeBuilder) -> MainSum:
    window, filters = _SlidingWindow(keys, build), keys["c"] * keys["multiplier"]
    w = build.placeholder("w", window.order(filters, window.taps, 1))

    def factors(at: Loops) -> tuple[Any, Any]:
        return window.pixel(at, at["k"] // keys["multiplier"]), w(*window.order(at["k"], window.tap(at), 0))

    return MainSum(build.contract(window.spatial(filters), window.reduce(None), factors), "k")


def _transposed(keys: Values, build: TeBuilder) -> MainSum:
    window, groups = _SlidingWindow(keys, build), keys["groups"]
    w = build.placeholder("w", window.order(keys["c"], window.taps, keys["k"] // groups))

    def factors(at: Loops) -> tuple[Any, Any]:
        channel = _input_channel(keys, at)
        within_group = at["k"] if groups == 1 else at["k"] % (keys["k"] // groups)
        return window.pixel(at, channel), w(*window.order(channel, window.tap(at), within_group))

    total = build.contract(window.spatial(keys["k"]), window.reduce(keys["c"] // groups), factors)
    return MainSum(total, "k")


def _capsule(keys: Values, build: TeBuilder) -> MainSum:
    window = _SlidingWindow(keys, build)
    w = build.placeholder("w", (keys["k"], keys["capsules"], *window.taps, keys["c"]))

    def factors(at: Loops) -> tuple[Any, Any]:
        return window.pixel(at, at["c"]), w(at["k"], at["capsule"], *window.tap(at), at["c"])

    spatial = window.spatial(keys["k"]) | {"capsule": keys["capsules"]}
    return MainSum(build.contract(spatial, window.reduce(keys["c"]), factors), ("k", "capsule"))


def _batched(keys: Values, build: TeBuilder) -> MainSum:
    window = _SlidingWindow(keys, build)
    w = build.placeholder("w", (keys["n"], *window.order(keys["k"], window.taps, keys["c"])))

    def factors(at: Loops) -> tuple[Any, Any]:
        return window.pixel(at, at["c"]), w(at["n"], *window.order(at["k"], window.tap(at), at["c"]))

    return MainSum(build.contract(window.spatial(keys["k"]), window.reduce(keys["c"]), factors), "k")


def _check(keys: Values) -> None:
    groups = keys.get("groups", 1)
    for name in ("c", "k"):
        if keys.get(name, groups) % groups:
            raise InputError(f"groups={groups} does not divide {name}={keys[name]}; use a divisor of c and k")
    if keys["c"] * keys.get("multiplier", 1) > LARGEST_SIZE:
        raise InputError(f"c * multiplier is above {LARGEST_SIZE}; use smaller sizes")
    for axis in _axes(keys):
        if axis.pad + axis.extra_pad < 0:
            raise InputError(
                f"extra_pad={axis.extra_pad} takes away more than pad={axis.pad} gives; raise it"
            )
        padded = axis.size + axis.both_pads
        if axis.output_pad is None and axis.span > padded:
            raise InputError(
                f"the filter spans {axis.span} along {axis.key}, but the padded input only {padded}; "
                f"raise {axis.key} or pad, or lower {axis.tap} or dilation"
            )
        if axis.output_pad is not None and axis.output_pad >= max(axis.stride, axis.dilation):
            raise InputError(f"output_pad={axis.output_pad} is too large; keep it below stride or dilation")
        if axis.outputs < 1:
            raise InputError(f"pad={axis.pad} leaves no output along {axis.key}; lower it")
        reach = padded if axis.output_pad is None else padded * axis.stride + axis.span + axis.output_pad
        if reach > LARGEST_SIZE:
            raise InputError(
                f"the padded image is longer than {LARGEST_SIZE} along {axis.key}; use a smaller one"
            )


def _steps(rank: int) -> tuple[Key, ...]:
    return (
        Size("stride", 1, maximum=_LARGEST_STEP, axes=rank),
        Size("pad", 0, minimum=0, axes=rank),
        Size("extra_pad", 0, minimum=-LARGEST_SIZE, axes=rank),
        Size("dilation", 1, maximum=_LARGEST_STEP, axes=rank),
    )


def _output_pad(rank: int) -> Size:
    return Size("output_pad", 0, minimum=0, axes=rank)


def _layout(image: str) -> Choice:
    last, first = f"n{image}c", f"nc{image}"
    return Choice("layout", (last, first), {"nhwc": last, "nchw": first})


_GROUPS = Size("groups", 1)
_PLANAR = (*sizes("n c h w k r s"), *_steps(2))
_VOLUME = (*sizes("n c d h w k t r s"), *_steps(3))

DEFINITIONS = tuple(
    Definition(name, (*keys, COMBINE), build, _check)
    for name, keys, build in (
        ("conv1d", (*sizes("n c w k s"), *_steps(1), _GROUPS, _layout("w")), _convolution),
        ("conv2d", (*_PLANAR, _GROUPS, _layout("hw")), _convolution),
        ("conv3d", (*_VOLUME, _GROUPS, _layout("dhw")), _convolution),
        (
            "depthwise_conv2d",
            (*sizes("n c h w r s"), *_steps(2), Size("multiplier", 1), _layout("hw")),
            _depthwise,
        ),
        ("conv2d_transpose", (*_PLANAR, _output_pad(2), _GROUPS, _layout("hw")), _transposed),
        ("conv3d_transpose", (*_VOLUME, _output_pad(3), _GROUPS, _layout("dhw")), _transposed),
        ("capsule_conv2d", (*sizes("n c h w k r s capsules"), *_steps(2)), _capsule),
        ("batched_conv2d", (*_PLANAR, _layout("hw")), _batched),
    )
)
