"""Finds the points that meet a set of constraints. Sets of knobs are bit masks here."""

import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

from ..core import Memo
from ._constraints import Check, Definition, OneOf, Rule
from ._knobs import ParamGenerator, Value

Config = tuple[Value, ...]  # a value for each knob, in the space's order
Preference = Callable[[ParamGenerator], Sequence[Value]]  # a knob's values, in the order to try them

_Row = tuple[Value, ...]
_Getter = Callable[[Mapping[str, Value]], _Row]


def tuple_getter(keys: Sequence[str] | Sequence[int]) -> Callable[[Any], tuple[Any, ...]]:
    """This is `itemgetter`, except that one key gives a tuple too."""
    return operator.itemgetter(*keys) if len(keys) > 1 else lambda values: (values[keys[0]],)


def row_test(check: Check) -> Callable[[_Row], bool]:
    """The test takes the check's inputs as one tuple, and remembers its answers."""
    if isinstance(check, OneOf):
        return check.rows.__contains__
    allows = check.allows if isinstance(check, Rule) else check
    return Memo[_Row, bool](lambda row: allows(*row)).__getitem__


class _Formula(NamedTuple):
    name: str
    compute: Callable[[_Row], Value]
    inputs: _Getter


class _Test(NamedTuple):
    knobs: int  # The test depends on these.
    passes: Callable[[_Row], bool]
    inputs: _Getter
    reason: str


class _Level(NamedTuple):
    """A knob, and the constraints that can be evaluated as soon as it has a value."""

    knob: ParamGenerator
    name: str
    bit: int
    formulas: list[_Formula]
    tests: list[_Test]


class Solver:
    """The solver holds a space's constraints in the form that all its backtrackers share."""

    def __init__(
        self, knobs: Sequence[ParamGenerator], definitions: Sequence[Definition], checks: Sequence[Check]
    ) -> None:
        self.rejections: Counter[str] = Counter()
        self.config_of = tuple_getter([knob.name for knob in knobs])
        self.sources = {knob.name: 1 << position for position, knob in enumerate(knobs)}
        for definition in definitions:
            self.sources[definition.name] = self._knobs_behind(definition.inputs)
        self._knobs = knobs
        self.formulas = [_formula(definition) for definition in definitions]
        self._tests = [
            _Test(self._knobs_behind(check.inputs), row_test(check), tuple_getter(check.inputs), check.reason)
            for check in checks
        ]
        self.levels = cache(self._arrange)
        self.depths = cache(self._find_depths)

    def _knobs_behind(self, names: Sequence[str]) -> int:
        return reduce(operator.or_, (self.sources[name] for name in names))

    def _arrange(self, pinned: frozenset[str]) -> list[_Level]:
        """Settled knobs go first, so that their constraints prune the others as early as they can."""
        order = sorted(self._knobs, key=lambda knob: knob.name not in pinned and len(knob.choices) > 1)
        levels = [_Level(knob, knob.name, self.sources[knob.name], [], []) for knob in order]
        for formula in self.formulas:
            levels[_depth(levels, self.sources[formula.name])].formulas.append(formula)
        for test in self._tests:
            levels[_depth(levels, test.knobs)].tests.append(test)
        return levels

    def _find_depths(self, pinned: frozenset[str]) -> dict[str, int]:
        return {name: _depth(self.levels(pinned), knobs) for name, knobs in self.sources.items()}


def _formula(definition: Definition) -> _Formula:
    compute = Memo[_Row, Value](lambda row: definition(*row)).__getitem__
    return _Formula(definition.name, compute, tuple_getter(definition.inputs))


def _depth(levels: Sequence[_Level], knobs: int) -> int:
    """The last of the knobs gets its value at this depth."""
    return next(depth for depth in reversed(range(len(levels))) if levels[depth].bit & knobs)


class Backtracker:
    """Depth-first search that jumps from a dead end back to the latest knob that had a part in it."""

    def __init__(self, solver: Solver, prefer: Preference, pinned: Mapping[str, Value], steps: float) -> None:
        self.steps_left = steps
        self._solver = solver
        self._prefer = prefer
        self._pinned = pinned
        self._levels = solver.levels(frozenset(pinned))

    def restrict(self, allowed: Mapping[str, Collection[Value]]) -> None:
        """Add a check on each of these variables, which holds for this search alone."""
        levels = self._levels = list(self._levels)
        depths = self._solver.depths(frozenset(self._pinned))
        for name, values in allowed.items():
            knobs, level = self._solver.sources[name], levels[depths[name]]
            test = _Test(
                knobs, values.__contains__, operator.itemgetter(name), "the strategy rules the value out"
            )
            levels[depths[name]] = _Level(*level[:-1], [test, *level.tests])

    def run(self, near: Mapping[str, Value] | None = None) -> Iterator[Config]:
        """`near` is a valid point. A check is skipped while its knobs keep that point's values."""
        levels, pinned, prefer, rejections = self._levels, self._pinned, self._prefer, self._solver.rejections
        near = near or {}
        values: dict[str, Value] = {}
        pending: list[Any] = [None] * len(levels)  # Each depth keeps the values that are left to try.
        blamed = [0] * len(levels)
        depth = changed = 0
        pending[0] = iter((pinned[levels[0].name],) if levels[0].name in pinned else prefer(levels[0].knob))
        while depth >= 0 and self.steps_left > 0:
            _, name, bit, formulas, tests = levels[depth]
            for value in pending[depth]:
                values[name] = value
                changed = changed & ~bit if value == near.get(name) else changed | bit
                for derived, compute, inputs in formulas:
                    values[derived] = compute(inputs(values))
                for knobs, passes, inputs, reason in tests:
                    if knobs & changed and not passes(inputs(values)):
                        blamed[depth] |= knobs
                        rejections[reason] += 1
                        self.steps_left -= 1
                        break
                else:
                    break
            else:  # This knob has no value left.
                culprits = blamed[depth] & ~bit
                while depth >= 0 and not levels[depth].bit & culprits:
                    depth -= 1
                blamed[depth] |= culprits
                continue
            if depth + 1 < len(levels):
                depth += 1
                knob, blamed[depth] = levels[depth].knob, 0
                pending[depth] = iter((pinned[knob.name],) if knob.name in pinned else prefer(knob))
            else:
                yield self._solver.config_of(values)
                blamed[depth] = -1  # After a solution, no knob may be jumped over.
