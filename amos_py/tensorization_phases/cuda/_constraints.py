"""What the parts state their constraints with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from ...space import AtMost, Check, Definition, OneOf, ParamGenerator, Rule, Space, Value
from ..mapping._applier import UnfitError
from ..mapping._applier import require as require

if TYPE_CHECKING:
    from ._planner import Planner

# These variables decide how the loops are cut into tiles.
TILE_VARIABLES = ("merge", "phases", "mapping", "swap", "tile_m", "tile_n", "tile_k", "halo", "box")


class Constraints:
    """This collects the constraints of one space. A check that reads few variables prunes early.

    The solver blames the first check that fails, so their order decides the path of a seeded search.
    """

    def __init__(self, knobs: Sequence[ParamGenerator]) -> None:
        self._knobs = {knob.name: knob for knob in knobs}
        self._definitions: list[Definition] = []
        self._checks: list[Check] = []

    def choices(self, knob: str) -> Sequence[Value]:
        """Those that are left once the user has fixed some."""
        return self._knobs[knob].choices

    def define(self, *definitions: Definition) -> None:
        self._definitions += definitions

    def at_most(self, reason: str, name: str, limit: int) -> None:
        self._checks.append(AtMost(reason, (name,), limit))

    def one_of(self, reason: str, names: tuple[str, ...], rows: Iterable[tuple[Value, ...]]) -> None:
        self._checks.append(OneOf(reason, names, frozenset(rows)))

    def table(self, reason: str, first: str, second: str, allows: Callable[[Any, Any], object]) -> None:
        """Check two knobs against each other."""
        pairs = ((x, y) for x in self._knobs[first].choices for y in self._knobs[second].choices)
        self.one_of(reason, (first, second), (pair for pair in pairs if allows(*pair)))

    def rule(
        self, reason: str, names: Iterable[str], allows: Callable[..., object], *, is_limit: bool = False
    ) -> None:
        """Check any variables. `allows` refuses their values with a false result, or with UnfitError."""

        def test(*values: Any) -> bool:
            try:
                return bool(allows(*values))
            except UnfitError:
                return False

        self._checks.append(Rule(reason, tuple(names), test, is_limit))

    def finish(self) -> Space:
        return Space(list(self._knobs.values()), self._definitions, self._checks)


class SpaceBuilder(Constraints):
    """The constraints of a kernel that is composed of parts."""

    def __init__(self, planner: Planner, knobs: Sequence[ParamGenerator]) -> None:
        super().__init__(
            [*knobs, *(ParamGenerator(name, [value]) for name, value in planner.lacking.items())]
        )
        self.planner = planner

    def finish(self) -> Space:
        """The knobs that the planner lacks are constants of the checks, and no part of the space."""
        lacking = self.planner.lacking
        checks = [
            _with_constants(check, lacking) for check in self._checks if set(check.inputs) - set(lacking)
        ]
        knobs = [knob for name, knob in self._knobs.items() if name not in lacking]
        return Space(knobs, self._definitions, checks)

    def on_tile(
        self, reason: str, names: Iterable[str], allows: Callable[..., object], *, is_limit: bool = False
    ) -> None:
        """Add a rule whose `allows` takes the `TiledLoops` first, and then the named variables."""
        tiled, count = self.planner.tiled, len(TILE_VARIABLES)

        def test(*values: Any) -> bool:
            try:
                return bool(allows(tiled(*values[:count]), *values[count:]))
            except UnfitError:
                return False

        self._checks.append(Rule(reason, (*TILE_VARIABLES, *names), test, is_limit))


def _with_constants(check: Check, constants: Mapping[str, Value]) -> Check:
    names = tuple(name for name in check.inputs if name not in constants)
    if len(names) == len(check.inputs):
        return check

    known, added = (*names, *constants), tuple(constants.values())
    in_order = itemgetter(*map(known.index, check.inputs))
    return Rule(check.reason, names, lambda *values: check(*in_order(values + added)), check.is_limit)
