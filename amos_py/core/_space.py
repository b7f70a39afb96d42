"""A constrained space, and the solver that finds its points."""

import random
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import itemgetter
from typing import Any

from ._constraints import Check, Definition
from ._knobs import ParamGenerator, Value

Config = tuple[Value, ...]  # a value for each knob, in the space's order
Preference = Callable[[ParamGenerator], Sequence[Value]]  # a knob's values, in the order to try them

_Values = dict[str, Value]
_Getter = Callable[[_Values], tuple[Value, ...]]

_REMEMBERED_ROWS = 1 << 16
_SAMPLE_STEPS = (200, 200, 400, 400, 1_000, 1_000, 5_000, 20_000)  # restarts beat long searches
_REPAIR_STEPS = 60
_RESTRICTED_STEPS = 200


@dataclass
class _Level:
    """A knob, and the constraints that can be evaluated as soon as it has a value."""

    knob: ParamGenerator
    definitions: list[tuple[Definition, _Getter]] = field(default_factory=list)
    checks: list[tuple[Callable[..., bool], _Getter, str, frozenset[str]]] = field(default_factory=list)


def tuple_getter(keys: Sequence[str] | Sequence[int]) -> Callable[[Any], tuple[Any, ...]]:
    """As `itemgetter`, but one key gives a tuple too."""
    return itemgetter(*keys) if len(keys) > 1 else lambda values: (values[keys[0]],)


class Space:
    """Knobs and constraints. A check may rely on the earlier checks of no other variables than its own."""

    def __init__(
        self, knobs: Sequence[ParamGenerator], definitions: Sequence[Definition], checks: Sequence[Check]
    ) -> None:
        self.knobs = tuple(knobs)
        self.definitions = tuple(definitions)
        self.checks = tuple(checks)
        self.rejections: Counter[str] = Counter()  # how often each reason has turned a value down
        self._by_name = {knob.name: knob for knob in knobs}
        self._movable = [knob for knob in knobs if len(knob.choices) > 1]
        self._config_of = tuple_getter(list(self._by_name))
        self._sources = {name: frozenset([name]) for name in self._by_name}
        for definition in definitions:
            self._sources[definition.name] = self._knobs_behind(definition.inputs)
        self._tests = [lru_cache(_REMEMBERED_ROWS)(check.__call__) for check in checks]
        self._levels = lru_cache(None)(self._arrange)
        self._moved = lru_cache(_REMEMBERED_ROWS)(self._move)
        self._positions = {name: position for position, name in enumerate(self._by_name)}

    def knob(self, name: str) -> ParamGenerator:
        return self._by_name[name]

    def schedule(self, config: Config) -> dict[str, Value]:
        return dict(zip(self._by_name, config, strict=True))

    def variables(self, config: Config) -> dict[str, Value]:
        """The knobs' values, then those of the derived variables."""
        values = self.schedule(config)
        for definition in self.definitions:
            values[definition.name] = definition(*(values[name] for name in definition.inputs))
        return values

    def config(self, schedule: Mapping[str, Value]) -> Config | None:
        """The point with these values, or None when the space does not hold it."""
        if len(schedule) != len(self.knobs):
            return None
        if any(schedule.get(knob.name) not in knob.rank for knob in self.knobs):
            return None
        return next(self.solutions(lambda knob: [schedule[knob.name]]), None)

    def sample(self, rng: random.Random, pinned: Mapping[str, Value] | None = None) -> Config | None:
        """A random point with the pinned values, or None when none is found."""
        return self.complete(lambda knob: rng.sample(knob.choices, len(knob.choices)), pinned)

    def sample_within(self, rng: random.Random, allowed: Mapping[str, Collection[Value]]) -> Config | None:
        """A random point whose variables, derived ones too, take allowed values. It gives up early."""
        search = _Search(
            self, lambda knob: rng.sample(knob.choices, len(knob.choices)), {}, _RESTRICTED_STEPS
        )
        for name, values in allowed.items():
            search.restrict(name, values)
        return next(search.run(), None)

    def complete(self, prefer: Preference, pinned: Mapping[str, Value] | None = None) -> Config | None:
        """The first point in an order of preference, which should differ from call to call."""
        for steps in _SAMPLE_STEPS:
            search = _Search(self, prefer, pinned or {}, steps)
            config = next(search.run(), None)
            if config is not None or search.steps_left > 0:
                return config
        return None

    def neighbour(self, config: Config, rng: random.Random) -> Config | None:
        """Move one knob, and as few others as that takes. None when the move leads nowhere."""
        if not self._movable:
            return None
        knob = rng.choice(self._movable)
        return self._moved(config, knob.name, knob.neighbour(config[self._positions[knob.name]], rng))

    def repair(self, config: Config, pinned: Mapping[str, Value] | None = None) -> Config | None:
        """The point with the pinned values that keeps the most of `config`, earlier knobs first, if one is near."""
        current = self.schedule(config)
        search = _Search(
            self, lambda knob: _ordered_from(knob, current[knob.name]), pinned or {}, _REPAIR_STEPS
        )
        return next(search.run(), None)

    def _move(self, config: Config, name: str, value: Value) -> Config | None:
        return self.repair(config, {name: value})

    def solutions(self, prefer: Preference = lambda knob: knob.choices) -> Iterator[Config]:
        """Every point, lazily."""
        return _Search(self, prefer, {}, float("inf")).run()

    def _knobs_behind(self, names: Sequence[str]) -> frozenset[str]:
        return frozenset().union(*(self._sources[name] for name in names))

    def _arrange(self, pinned: frozenset[str]) -> list[_Level]:
        """Settled knobs go first, so that their constraints prune the others as early as they can."""
        order = sorted(self.knobs, key=lambda knob: knob.name not in pinned and len(knob.choices) > 1)
        levels = [_Level(knob) for knob in order]
        depth = {knob.name: position for position, knob in enumerate(order)}
        for definition in self.definitions:
            level = levels[max(depth[name] for name in self._sources[definition.name])]
            level.definitions.append((definition, tuple_getter(definition.inputs)))
        for check, test in zip(self.checks, self._tests, strict=True):
            behind = self._knobs_behind(check.inputs)
            level = levels[max(depth[name] for name in behind)]
            level.checks.append((test, tuple_getter(check.inputs), check.reason, behind))
        return levels


@lru_cache(4096)
def _ordered_from(knob: ParamGenerator, value: Value) -> list[Value]:
    return knob.by_distance(value)


class _Search:
    """Depth-first search that jumps from a dead end back to the latest knob that had a part in it."""

    def __init__(self, space: Space, prefer: Preference, pinned: Mapping[str, Value], steps: float) -> None:
        self.steps_left = steps
        self._space = space
        self._prefer = prefer
        self._pinned = pinned
        self._levels = space._levels(frozenset(pinned))
        self._values: _Values = {}

    def restrict(self, name: str, allowed: Collection[Value]) -> None:
        """One more check, for this search alone."""
        behind = self._space._sources[name]
        levels = self._levels = list(self._levels)
        depth = max(at for at, level in enumerate(levels) if level.knob.name in behind)
        check = (allowed.__contains__, tuple_getter([name]), "the strategy rules the value out", behind)
        levels[depth] = replace(levels[depth], checks=[check, *levels[depth].checks])

    def run(self) -> Iterator[Config]:
        levels = self._levels
        pending = [self._candidates(levels[0])]
        blamed: list[set[str]] = [set()]
        while pending and self.steps_left > 0:
            depth = len(pending) - 1
            if not self._advance(levels[depth], pending[-1], blamed[-1]):
                pending.pop()
                culprits = blamed.pop()
                while pending and levels[len(pending) - 1].knob.name not in culprits:
                    pending.pop()
                    blamed.pop()
                if pending:
                    blamed[-1] |= culprits
            elif depth + 1 < len(levels):
                pending.append(self._candidates(levels[depth + 1]))
                blamed.append(set())
            else:
                yield self._space._config_of(self._values)
                blamed[-1].update(self._values)  # after a solution nothing may be jumped over

    def _candidates(self, level: _Level) -> Iterator[Value]:
        name = level.knob.name
        return iter((self._pinned[name],) if name in self._pinned else self._prefer(level.knob))

    def _advance(self, level: _Level, candidates: Iterator[Value], blamed: set[str]) -> bool:
        """Give the knob its next value that passes the level's checks."""
        values = self._values
        for value in candidates:
            values[level.knob.name] = value
            for definition, inputs in level.definitions:
                values[definition.name] = definition(*inputs(values))
            for test, inputs, reason, behind in level.checks:
                if not test(*inputs(values)):
                    blamed |= behind
                    self._space.rejections[reason] += 1
                    self.steps_left -= 1
                    break
            else:
                return True
        return False
