"""A constrained space, and the ways to find its points."""

import random
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial

from ..core import Memo
from ._constraints import Check, Definition
from ._knobs import ParamGenerator, Value
from ._masks import KnobStep, knob_steps
from ._solver import Backtracker, Preference, Solver
from ._solver import Config as Config

_REMEMBERED_POINTS = 1 << 16
_SAMPLE_STEPS = (200, 200, 400, 400, 1_000, 1_000, 5_000, 20_000)  # Restarts beat long searches.
_REPAIR_STEPS = 60
_RESTRICTED_STEPS = 200


def _shuffled(rng: random.Random, knob: ParamGenerator) -> list[Value]:
    """It draws what `rng.sample` would, in a third of the time."""
    left, order, random_bits = list(knob.choices), [], rng.getrandbits
    for count in range(len(left), 0, -1):
        bits = count.bit_length()
        while (at := random_bits(bits)) >= count:
            pass
        order.append(left[at])
        left[at] = left[count - 1]
    return order


class Space:
    """A space is its knobs, the variables derived from them, and the checks that a point must pass.

    A check may assume that the earlier checks have passed only where those read none but its own variables.
    """

    def __init__(
        self, knobs: Sequence[ParamGenerator], definitions: Sequence[Definition], checks: Sequence[Check]
    ) -> None:
        self.knobs = tuple(knobs)
        self.definitions = tuple(definitions)
        self.checks = tuple(checks)
        self._solver = Solver(knobs, definitions, checks)
        self._by_name = {knob.name: knob for knob in knobs}
        self._movable = [knob for knob in knobs if len(knob.choices) > 1]
        self._positions = {name: position for position, name in enumerate(self._by_name)}
        self._found: set[Config] = set()  # A move from one of these rechecks only what it changes.
        self._orders = {knob: Memo(knob.by_distance) for knob in knobs}
        self._moved = lru_cache(_REMEMBERED_POINTS)(self._move)

    @property
    def rejections(self) -> Counter[str]:
        """How often each reason has turned a value down."""
        return self._solver.rejections

    def knob(self, name: str) -> ParamGenerator:
        return self._by_name[name]

    def schedule(self, config: Config) -> dict[str, Value]:
        return dict(zip(self._by_name, config, strict=True))

    def variables(self, config: Config) -> dict[str, Value]:
        """The knobs' values, then those of the derived variables."""
        values = self.schedule(config)
        for name, compute, inputs in self._solver.formulas:
            values[name] = compute(inputs(values))
        return values

    def config(self, schedule: Mapping[str, Value]) -> Config | None:
        """The point with these values, or None when the space does not hold it."""
        if len(schedule) != len(self.knobs):
            return None
        if any(schedule.get(knob.name) not in knob.rank for knob in self.knobs):
            return None
        config: Config = self._solver.config_of(schedule)
        if config in self._found:
            return config
        return self._first(Backtracker(self._solver, lambda knob: [schedule[knob.name]], {}, float("inf")))

    @cached_property
    def steps(self) -> list[KnobStep]:
        """A point can be built by taking these in turn."""
        return knob_steps(self.knobs, self.definitions, self.checks)

    def mask(self, chosen: Sequence[Value]) -> tuple[bool, ...]:
        """Say which choices of the next knob may follow these values of the first knobs."""
        knob, values = self.knobs[len(chosen)], dict[str, Value]()
        for step in self.steps:
            if step.knob is knob:
                return step.mask(values)
            at = self._positions[step.knob.name]
            value = chosen[at] if at < len(chosen) else step.knob.choices[0]
            if value not in step.knob.rank or not step.mask(values)[step.knob.rank[value]]:
                break
            step.assign(values, value)
        return (False,) * len(knob.choices)

    def sample(self, rng: random.Random, pinned: Mapping[str, Value] | None = None) -> Config | None:
        """A random point with the pinned values, or None when none is found."""
        return self.complete(partial(_shuffled, rng), pinned)

    def sample_within(self, rng: random.Random, allowed: Mapping[str, Collection[Value]]) -> Config | None:
        """A random point whose variables, derived ones too, take allowed values. The search gives up early."""
        search = Backtracker(self._solver, partial(_shuffled, rng), {}, _RESTRICTED_STEPS)
        search.restrict(allowed)
        return self._first(search)

    def complete(self, prefer: Preference, pinned: Mapping[str, Value] | None = None) -> Config | None:
        """The first point in an order of preference, which should differ from call to call."""
        for steps in _SAMPLE_STEPS:
            search = Backtracker(self._solver, prefer, pinned or {}, steps)
            config = self._first(search)
            if config is not None or search.steps_left > 0:
                return config
        return None

    def resting_knobs(self, config: Config) -> Collection[str]:
        """The knobs that mean nothing at this point, and that are not worth moving."""
        return ()

    def neighbour(self, config: Config, rng: random.Random) -> Config | None:
        """Move one knob, and as few others as that takes. Return None when the move leads nowhere."""
        resting = self.resting_knobs(config)
        movable = [knob for knob in self._movable if knob.name not in resting] if resting else self._movable
        if not movable:
            return None
        knob = rng.choice(movable)
        return self._moved(config, knob.name, knob.neighbour(config[self._positions[knob.name]], rng))

    def repair(self, config: Config, pinned: Mapping[str, Value] | None = None) -> Config | None:
        """The point with the pinned values that keeps the most of `config`, earlier knobs first, if one is near."""
        return self._repair(config, pinned or {}, _REPAIR_STEPS)

    def _repair(self, config: Config, pinned: Mapping[str, Value], steps: int) -> Config | None:
        current, orders = self.schedule(config), self._orders
        search = Backtracker(self._solver, lambda knob: orders[knob][current[knob.name]], pinned, steps)
        return self._first(search, current if config in self._found else None)

    def solutions(self, prefer: Preference = lambda knob: knob.choices) -> Iterator[Config]:
        """Yield every point, one at a time."""
        return Backtracker(self._solver, prefer, {}, float("inf")).run()

    def _move(self, config: Config, name: str, value: Value) -> Config | None:
        return self.repair(config, {name: value})

    def _first(self, search: Backtracker, near: Mapping[str, Value] | None = None) -> Config | None:
        config = next(search.run(near), None)
        if config is not None:
            if len(self._found) >= _REMEMBERED_POINTS:
                self._found.clear()
            self._found.add(config)
        return config
