"""A recorded space in the place of a schedule generator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..core import InputError
from ..hw_abstraction import Device, Machine, Processor
from ..ir import Operator
from ..recorded import Measurement, RecordedSpace, WholeSpace
from ..runtime import Outcome
from ..space import Config, Space
from ..tasks import Narrowing, Workload, build_generator
from ..tensorization_phases import Target


class RecordedGenerator(Target):
    """Only plans need today's generator. All else comes from the file."""

    def __init__(self, recorded: RecordedSpace) -> None:
        self.recorded = recorded
        self.space = recorded.new_space()
        self.feature_names = recorded.feature_names

    def __reduce__(self) -> tuple[type, tuple[RecordedSpace]]:
        return RecordedGenerator, (replace(self.recorded),)  # the copy has no caches

    def plan(self, config: Config) -> Any:
        return self.planning.plan(config)

    def predict_us(self, config: Config) -> float:
        return _point(self.recorded, config).predicted_us

    def features(self, config: Config) -> list[float]:
        return list(_point(self.recorded, config).features)

    @cached_property
    def planning(self) -> Target:
        """Today's generator of the same points."""
        recorded, origin = self.recorded, self.recorded.origin
        outdated = InputError(
            f"this needs plans, and the generator has changed since the space {recorded.name} was recorded; "
            "it must be recorded again, unless it only lacks the --load of its instructions"
        )
        operator = operator_of(recorded)
        try:
            today = build_generator(operator, card_of(recorded), Narrowing(**origin.narrowing))
            today = today.as_of(origin.generator_version)
        except (InputError, TypeError) as error:
            raise outdated from error
        todays_configs = {}
        for config in recorded.points:
            found = today.stored_config(self.space.schedule(config), origin.generator_version)
            if found is None:
                raise outdated
            todays_configs[config] = found
        is_unchanged = all(config == found for config, found in todays_configs.items())
        return today if is_unchanged else _WithLaterKnobs(self.space, today, todays_configs)


class _WithLaterKnobs(Target):
    """Today's generator, for points that were recorded before it had all its knobs."""

    def __init__(self, space: Space, today: Target, todays_configs: Mapping[Config, Config]) -> None:
        self.space = space
        self.feature_names = today.feature_names
        self._today = today
        self._todays = todays_configs

    def plan(self, config: Config) -> Any:
        return self._today.plan(self._todays[config])

    def predict_us(self, config: Config) -> float:
        return self._today.predict_us(self._todays[config])

    def features(self, config: Config) -> list[float]:
        return self._today.features(self._todays[config])

    def feature_table(self, configs: Sequence[Config]) -> np.ndarray:
        return self._today.feature_table([self._todays[config] for config in configs])

    def map_loops(self, config: Config) -> None:
        self._today.map_loops(self._todays[config])

    def forget(self) -> None:
        self._today.forget()


def operator_of(recorded: RecordedSpace | WholeSpace) -> Operator:
    origin = recorded.origin
    types = (origin.dtype, origin.accumulate, origin.out_dtype)
    return Workload(origin.workload, *types, frozen=origin.frozen).operator()


def require_recorded_workload(recorded: RecordedSpace | WholeSpace, operator: Operator) -> None:
    origin = recorded.origin
    held = (origin.workload, origin.dtype, origin.accumulate, origin.out_dtype)
    asked = (operator.name, operator.dtype, operator.accumulate, operator.output.dtype)
    if (asked, operator.is_frozen) != (held, origin.frozen):
        flags = "{} with --dtype {} --accumulate {} --out-dtype {}".format(*held)
        frozen = " --frozen" if origin.frozen else ", without --frozen" * operator.is_frozen
        raise InputError(f"the space {recorded.name} holds only {flags}{frozen}")


def card_of(recorded: RecordedSpace | WholeSpace) -> Machine:
    card = recorded.origin.card
    try:
        return Processor(**card) if "threads" in card else Device(**card)
    except TypeError as error:
        raise InputError(f"the space {recorded.name} describes its card wrongly; record it again") from error


def replayed_outcome(recorded: RecordedSpace, config: Config) -> Outcome:
    point = _point(recorded, config)
    return Outcome(
        point.latency_us,
        point.failure,
        point.reason,
        compile_seconds=point.compile_seconds,
        run_seconds=point.run_seconds,
    )


def _point(recorded: RecordedSpace, config: Config) -> Measurement:
    if config not in recorded.points:
        values = " ".join(f"{knob.name}={value}" for knob, value in zip(recorded.knobs, config, strict=False))
        raise InputError(f"the space {recorded.name} has no record of the schedule {values}")
    return recorded.points[config]
