"""`--device surrogate:SPACE`. Nothing is built or run."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property

from ...core import InputError
from ...ir import Operator, Program
from ...recorded import WholeSpace
from ...runtime import Outcome
from ...space import Config
from ...tasks import Narrowing
from ...tensorization_phases import Target
from .._evaluator import REPLAY_VERIFIER, Evaluator, Finalist, finished
from .._recorded_generator import card_of, require_recorded_workload
from ._model import Surrogate, TodaysSpace, todays_space


class SurrogateEvaluator(Evaluator):
    verifier = REPLAY_VERIFIER
    verifies_winner = False
    finalist_count = 5

    def __init__(self, whole: WholeSpace) -> None:
        self.whole = whole
        self.device = card_of(whole)
        self.source = whole.answer_source

    @cached_property
    def _space(self) -> TodaysSpace:
        return todays_space(self.whole)

    @cached_property
    def _surrogate(self) -> Surrogate:
        return Surrogate(self._space)

    @cached_property
    def name_in_records(self) -> str:  # type: ignore[override]
        """The name follows the content, so that a run on one data set never resumes on another."""
        latencies = [(config, point.latency_us) for config, point in self.whole.points.items()]
        return f"surrogate:{hashlib.sha256(repr(latencies).encode()).hexdigest()[:16]}"

    def generator(self, operator: Operator, narrowing: Narrowing) -> Target:
        """The flags may narrow the space that was measured, but not widen it."""
        require_recorded_workload(self.whole, operator)
        own, names = self._space.narrowing, [knob.name for knob in self._space.generator.space.knobs]
        if lacking := [name for name in narrowing.fixed if name not in names]:
            raise InputError(
                f"the whole space {self.whole.name} has no knob {lacking[0]!r}; use one of {', '.join(names)}"
            )
        asked = {**narrowing.without_defaults(), "fixed": {**own.fixed, **narrowing.fixed}}
        generator = (
            super().generator(operator, replace(own, **asked)).as_of(self.whole.origin.generator_version)
        )
        for knob in generator.space.knobs:
            measured = self._space.generator.space.knob(knob.name)
            if unknown := [choice for choice in knob.choices if choice not in measured.rank]:
                raise InputError(
                    f"the whole space {self.whole.name} was measured without {knob.name}={unknown[0]}; "
                    f"use {' or '.join(map(str, measured.choices))}"
                )
        return generator

    def submit(self, generator: Target, config: Config) -> Future[Outcome]:
        return finished(self._surrogate.trials([config])[0])

    def confirm(
        self, generator: Target, finalists: Sequence[Finalist], deadline: float | None = None
    ) -> Future[list[Outcome]]:
        operator = self._space.operator
        no_program = Program("", self.device.arch, operator.inputs, operator.output, (), ())
        settled_us = self._surrogate.settled_us([each.config for each in finalists])
        return finished([Outcome(latency_us, program=no_program) for latency_us in settled_us])

    def seconds_per_finalist(self, trial_seconds: float) -> float:
        return 0.0

    def notes(self) -> list[str]:
        return [
            f"Latencies come from a surrogate fitted to the {len(self._space.points)} "
            f"{self.whole.origin.latency_source} points of the whole space {self.whole.name}; no kernel was built."
        ]
