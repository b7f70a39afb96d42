"""An operator's expressions as vectors, whose lanes are neighbouring points of some fused loops."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ...core import cached_property
from ...hw_abstraction import VectorArithmetic, from_stored, stored_element, to_stored
from ...ir import (
    Apply,
    Cast,
    Condition,
    Const,
    Expr,
    Index,
    Load,
    Operator,
    Var,
    Vector,
    all_of,
    bounds_of,
    conjuncts,
    select,
    split_guards,
    variables,
)
from .._expressions import float_type, operation_of
from ..mapping._axis import volume
from ._points import Loops, Point, is_index, names_of, offset_of

if TYPE_CHECKING:
    from ...ir import HostBuilder

ZEROS = "page.zeros"  # A read that must not happen goes to this buffer. Its dot keeps it from users' names.
LEAST_ZERO_BYTES = 512  # the widest vector that is read


class Lanes(NamedTuple):
    loops: Loops
    first: Index  # It is a multiple of `width`.
    width: int
    live: int  # The lanes after so many lie past the loops' end.

    @property
    def mask(self) -> Vector | None:
        is_full = self.live == self.width
        return None if is_full else Vector.of([lane < self.live for lane in range(self.width)], "bool")


def vectors_along(
    builder: HostBuilder, loops: Loops, width: int, extent: int | None = None
) -> Iterator[Lanes]:
    """A loop over the vectors that cover the fused loops. A last one that is not full follows it."""
    whole, left_over = divmod(volume(loops) if extent is None else extent, width)
    for vector in builder.steps("vector", whole, 1):
        yield Lanes(loops, vector * width, width, width)
    if left_over:
        yield Lanes(loops, whole * width, width, left_over)


@dataclass(frozen=True, eq=False)
class _Guard:
    """A lane is wanted where both parts hold."""

    for_all: Condition = True
    by_lane: Vector | None = None


class Emitter:
    """It emits no branches: a read that must not happen is masked, or goes to a page of zeros."""

    def __init__(
        self, operator: Operator, point: Point, lanes: Lanes, given: Mapping[str, Vector] | None = None
    ) -> None:
        self._builder = builder = point.builder
        self._arithmetic = VectorArithmetic(builder, float_type(operator))
        self._given = given or {}
        self._width, self._count, self._live = lanes.width, lanes.live, lanes.mask
        # No vector crosses from one turn to the next of a loop whose inside is a whole number of vectors.
        loops = lanes.loops
        split = next((at for at in reversed(range(len(loops))) if volume(loops[at:]) % lanes.width == 0), 0)
        self._loops, inside = loops[split:], volume(loops[split:])
        self._point = point.at(loops[:split], lanes.first // inside) if split else point
        self._first = builder.let("first", lanes.first % inside if split else lanes.first)
        self._known: dict[tuple[str, _Guard], Vector] = {}
        self._unguarded = _Guard()

    def value(self, expr: Expr) -> Vector:
        """The lanes past the end hold zero."""
        value = self._visit(expr, self._unguarded, expr)
        return value if self._live is None else self._builder.let("value", self._live.choose(value, 0))

    def operand(self, expr: Expr, dtype: str, read_type: str, offset: int = 0) -> Vector:
        """The value, cast to the operand's type and then offset, in the bits that the instruction reads."""
        conditions, inside = split_guards(expr)
        if isinstance(inside, Load) and inside.tensor.dtype == dtype:
            stored = self._load(inside, self._guard(self._unguarded, conditions, expr), expr)
        else:
            stored = to_stored(self._builder, self.value(expr), dtype)
        stored = (
            from_stored(stored, dtype) if read_type == "fp32" else stored.astype(stored_element(read_type))
        )
        return self._builder.let("stored", stored + offset if offset else stored)

    def store(self, target: Load, expr: Expr, conditions: Sequence[Expr] = ()) -> None:
        builder, guard = self._builder, self._guard(self._unguarded, conditions, expr)
        with builder.when(guard.for_all):
            value = self._visit(expr, _Guard(True, guard.by_lane), expr)
            stored = builder.let("stored", to_stored(builder, value, target.tensor.dtype))
            if self._stride(target) == 1:
                builder.store(self._address(target), stored, self._mask(guard))
                return
            for lane, address in enumerate(self._addresses(target, guard, target)):
                with builder.when(guard.by_lane is None or guard.by_lane.lane(lane)):
                    builder.store_one(address, stored.lane(lane))

    @cached_property
    def _loop_values(self) -> dict[str, Vector]:
        bits = 32 if volume(self._loops) < 1 << 30 else 64
        unsigned = f"uint{bits}"
        position = Vector.of(range(self._width), unsigned) + self._first
        values = {}
        for loop in reversed(self._loops):
            position = self._builder.let("position", position)
            values[loop.name] = self._builder.let(
                loop.name, position.apply("Mod", loop.extent).view(f"int{bits}")
            )
            position = position.apply("Div", loop.extent)
        return values

    def _is_same_in_all_lanes(self, expr: Expr) -> bool:
        return is_index(expr) and not variables(expr) & names_of(self._loops)

    def _visit(self, node: Expr, guard: _Guard, whole: Expr) -> Vector:
        key = (repr(node), guard)  # The key is text, since 2 equals 2.0 and only one of them is an index.
        if key not in self._known:
            self._known[key] = self._builder.let("term", self._emit(node, guard, whole))
        return self._known[key]

    def _emit(self, node: Expr, guard: _Guard, whole: Expr) -> Vector:
        if self._is_same_in_all_lanes(node):
            index = self._point.index(node)
            bounds = None if isinstance(index, bool) else bounds_of(index)
            element = "bool" if bounds is None else "int32" if max(map(abs, bounds)) < 1 << 31 else "int64"
            return Vector.full(index, element, self._width)
        match node:
            case Const(number):
                return Vector.full(number, self._arithmetic.float_type, self._width)
            case Var(name):
                return self._given.get(name) or self._loop_values[name]
            case Load():
                return from_stored(self._load(node, guard, whole), node.tensor.dtype)
            case Cast(dtype, inner):
                return from_stored(to_stored(self._builder, self._visit(inner, guard, whole), dtype), dtype)
            case Apply("select", (condition, taken, other)):
                holds = self._visit(condition, guard, whole)
                first = self._visit(taken, self._guard(guard, conjuncts(condition), whole), whole)
                second = self._visit(other, self._guard(guard, [Apply("not", (condition,))], whole), whole)
                return holds.choose(*self._arithmetic.alike([first, second]))
        values = [self._visit(arg, guard, whole) for arg in node.args]
        return self._arithmetic.apply(operation_of(node, whole), *values)

    def _guard(self, outer: _Guard, conditions: Sequence[Expr], whole: Expr) -> _Guard:
        for_all, by_lane = outer.for_all, outer.by_lane
        for condition in conditions:
            if self._is_same_in_all_lanes(condition):
                for_all = all_of(for_all, self._point.holds([condition]))
            else:
                holds = self._visit(condition, outer, whole)
                by_lane = self._builder.let("wanted", holds if by_lane is None else by_lane & holds)
        return _Guard(self._builder.let("wanted", for_all), by_lane)

    def _mask(self, guard: _Guard) -> Vector | None:
        return guard.by_lane & self._live if guard.by_lane and self._live else guard.by_lane or self._live

    def _stride(self, load: Load) -> int | None:
        return offset_of(load).stride_along(self._loops)

    def _address(self, load: Load) -> Index:
        """That of the first lane's element, where the lanes are one stride apart."""
        offset = self._point.offset(offset_of(load)) + self._first * (self._stride(load) or 0)
        return self._builder.address(load.tensor.name) + offset * (load.tensor.bits // 8)

    def _addresses(self, load: Load, guard: _Guard, whole: Expr) -> list[Index]:
        builder, element_bytes = self._builder, load.tensor.bits // 8
        if (stride := self._stride(load)) is not None:
            first = builder.let("address", self._address(load))
            return [first + lane * stride * element_bytes for lane in range(self._count)]
        addresses = Vector.full(builder.address(load.tensor.name), "int64", self._width)
        for index, step in zip(load.indices, load.tensor.strides, strict=True):
            addresses += self._visit(index, guard, whole).astype("int64") * (step * element_bytes)
        addresses = builder.let("addresses", addresses)
        return [addresses.lane(lane) for lane in range(self._count)]

    def _load(self, load: Load, guard: _Guard, whole: Expr) -> Vector:
        builder, element, stride = self._builder, stored_element(load.tensor.dtype), self._stride(load)

        def or_zeros(address: Index, is_wanted: Condition) -> Index:
            return address if is_wanted is True else select(is_wanted, address, builder.address(ZEROS))

        if stride == 1:
            return builder.load(
                or_zeros(self._address(load), guard.for_all), element, self._width, self._mask(guard)
            )
        if stride == 0 and guard.by_lane is None:
            same = Vector.full(
                builder.load_one(or_zeros(self._address(load), guard.for_all), element), element, self._width
            )
            return same if self._live is None else self._live.choose(same, 0)
        elements = [
            builder.load_one(
                or_zeros(address, all_of(guard.for_all, guard.by_lane is None or guard.by_lane.lane(lane))),
                element,
            )
            for lane, address in enumerate(self._addresses(load, guard, whole))
        ]
        return builder.let("gathered", Vector.of([*elements, *[0] * (self._width - self._count)], element))


def as_words(stored: Sequence[Vector]) -> Vector:
    """A word for each lane, which holds that lane's elements of the vectors. The rest of it is zero."""
    bits = 8 * stored[0].size_bytes // stored[0].lanes
    words = [each.view(f"uint{bits}").astype("uint32") << bits * at for at, each in enumerate(stored)]
    total = words[0]
    for word in words[1:]:
        total |= word
    return total.view("int32")
