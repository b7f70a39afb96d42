"""Latencies predicted for a model of a GPU. Finalists are still built, and verified in the emulator."""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property

from ..core._errors import AmosError
from ..core._space import Config
from ..core._stage_timer import stage
from ..core._trial import Failure, LatencySource
from ..hw_abstraction._devices import Device
from ..runtime._compiler import compile_source, require_arch
from ..runtime._outcome import Outcome
from ..tensorization_phases import CUDAScheduleGenerator
from ..tensorization_phases._plan import Plan
from ._emulator_pool import EmulatorPool
from ._error_text import one_line
from ._evaluator import Evaluator, Finalist, build_failure, finished


class PredictedEvaluator(Evaluator):
    source = LatencySource.PREDICTED
    verifier = "emulator"
    verifies_trials = False
    finalist_count = 1  # a prediction is the same the second time
    finals_seconds = 2.0

    def __init__(self, device: Device, jobs: int | None) -> None:
        self.device = device
        self._jobs = jobs
        self._pool: EmulatorPool | None = None

    def start(self) -> None:
        """Only `verify` needs workers, and it starts them."""

    @property
    def jobs(self) -> int:
        return 0

    def submit(self, generator: CUDAScheduleGenerator, config: Config) -> Future[Outcome]:
        return finished(Outcome(latency_us=generator.predict_us(config)))

    def verify(self, generator: CUDAScheduleGenerator, config: Config) -> Future[Outcome]:
        self._pool = self._pool or EmulatorPool(self._jobs)
        return self._pool.submit(_build_and_emulate, generator.plan(config), not self._compiler_obstacle)

    def confirm(self, generator: CUDAScheduleGenerator, finalists: Sequence[Finalist]) -> list[Outcome]:
        outcomes = []
        for finalist in finalists:
            outcome = _build_and_emulate(generator.plan(finalist.config), not self._compiler_obstacle)
            latency_us = None if outcome.failure else generator.predict_us(finalist.config)
            outcomes.append(replace(outcome, latency_us=latency_us))
        return outcomes

    def cancel_pending(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.close()

    def notes(self) -> list[str]:
        return [f"Nothing was compiled: {self._compiler_obstacle}."] if self._compiler_obstacle else []

    @cached_property
    def _compiler_obstacle(self) -> str | None:
        try:
            require_arch(self.device.arch)
        except AmosError as error:
            return str(error)
        return None


def _build_and_emulate(plan: Plan, compiles: bool) -> Outcome:
    from ..runtime._emulator import verify
    from ..tensorization_phases._lowering import generate

    started = time.perf_counter()
    try:
        with stage("lower"):
            program = generate(plan)
        if compiles:
            with stage("compile"):
                compile_source(program.source, program.arch)
    except Exception as error:
        return build_failure(error)
    built = time.perf_counter()
    try:
        with stage("verify"):
            failure, reason = Failure.WRONG_RESULT, verify(plan)
    except Exception as error:
        failure, reason = Failure.CRASH, one_line(error)
    return Outcome(
        failure=None if reason is None else failure,
        reason=reason or "",
        program=program,
        compile_seconds=built - started,
        run_seconds=time.perf_counter() - built,
    )
