"""Several spaces as one, in which a knob says whose point it is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ._constraints import Check, Definition, OneOf, Rule, Select
from ._knobs import ParamGenerator, Value
from ._solver import Config, tuple_getter
from ._space import Space


def joined_knobs(spaces: Sequence[Space]) -> list[ParamGenerator]:
    """A knob that several of them have gets the choices of them all."""
    knobs: dict[str, ParamGenerator] = {}
    for knob in (knob for space in spaces for knob in space.knobs):
        if earlier := knobs.get(knob.name):
            knob = type(earlier)(knob.name, (*earlier.choices, *knob.choices), earlier.has_default)
        knobs[knob.name] = knob
    return list(knobs.values())


class Either(Space):
    """No two of the spaces share a choice of `selector`. A knob that a point's space lacks rests at its first choice.

    `knobs` are their `joined_knobs`, with all their choices or with fewer.
    """

    def __init__(self, selector: str, spaces: Sequence[Space], knobs: Sequence[ParamGenerator]) -> None:
        whole = {knob.name: knob for knob in joined_knobs(spaces)}
        self._selector, self._selector_at = selector, list(whole).index(selector)
        self._owners = {choice: space for space in spaces for choice in space.knob(selector).choices}
        self._own_values = {
            space: tuple_getter([list(whole).index(knob.name) for knob in space.knobs]) for space in spaces
        }
        self._resting = {
            choice: {name: knob.choices[0] for name, knob in whole.items() if name not in space._by_name}
            for choice, space in self._owners.items()
        }
        # These come first, so that no space's own check meets a value of another's.
        checks: list[Check] = [self._membership(name) for name in whole if name != selector]
        checks += [_when_selected(check, space.knob(selector)) for space in spaces for check in space.checks]
        definitions = [_widened(each, whole) for space in spaces for each in space.definitions]
        super().__init__(knobs, definitions, checks)

    def split(self, config: Config) -> tuple[Space, Config]:
        """The point's own space, and the same point there."""
        space = self._owners[config[self._selector_at]]
        return space, self._own_values[space](config)

    def resting_knobs(self, config: Config) -> Mapping[str, Value]:
        return self._resting[config[self._selector_at]]

    def config(self, schedule: Mapping[str, Value]) -> Config | None:
        """The knobs that rest may be left out."""
        return super().config({**self._resting.get(schedule.get(self._selector, ""), {}), **schedule})

    def _membership(self, name: str) -> OneOf:
        rows = (
            (choice, value)
            for choice, resting in self._resting.items()
            for value in ([resting[name]] if name in resting else self._owners[choice].knob(name).choices)
        )
        return OneOf(f"this {self._selector} has no such {name}", (self._selector, name), frozenset(rows))


def _when_selected(check: Check, selector: ParamGenerator) -> Rule:
    def allows(choice: Value, *values: Any) -> bool:
        return choice not in selector.rank or check(*values)

    return Rule(check.reason, (selector.name, *check.inputs), allows, check.is_limit)


def _widened(definition: Definition, knobs: Mapping[str, ParamGenerator]) -> Definition:
    """A derived variable needs some value at the points of the other spaces too."""
    if not isinstance(definition, Select) or definition.inputs[0] not in knobs:
        return definition
    return replace(
        definition, table={**dict.fromkeys(knobs[definition.inputs[0]].choices, 1), **definition.table}
    )
