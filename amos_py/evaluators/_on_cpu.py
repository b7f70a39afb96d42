"""Latencies measured on this machine's processor."""

import atexit
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace

from ..hw_abstraction import Processor
from ..ir import Operator, Program
from ..runtime import Comparison, HostMeasurer, Outcome, require_host_room
from ..space import Config, LatencySource
from ..tasks import Narrowing, Workload
from ..tensorization_phases import Target
from ._evaluator import Checker, Evaluator, Finalist, Runner, VendorTimer, build_failure, finished

_LEAST_SECONDS_PER_FINALIST = 0.7
_RETIMING_FACTOR = 5  # A long kernel runs so many times as often in the finals as in its trial.


# Its workers take seconds to start, so the calls in one process share it.
_running: list[HostMeasurer] = []


@atexit.register
def _close() -> None:
    while _running:
        _running.pop().close()


class CpuEvaluator(Evaluator):
    """It has no `jobs`, so a strategy proposes only between batches, and never takes a core from a timing."""

    device: Processor
    source = LatencySource.MEASURED
    verifier = "cpu"
    finalist_count = 5

    def __init__(self, processor: Processor, jobs: int | None) -> None:
        self.device = processor
        self._building_jobs = jobs

    @property
    def _measurer(self) -> HostMeasurer:
        self.start()
        return _running[0]

    def operator(self, workload: Workload) -> Operator:
        """A processor multiplies float32 as it is, where a GPU would take tf32. That is its default too."""
        operator = workload.operator()
        is_fp32 = operator.dtype == "tf32" or (workload.dtype is None and operator.workload is not None)
        is_fp32 |= workload.dtype is None and bool(operator.scales)
        return replace(workload, dtype="fp32").operator() if is_fp32 else operator

    def generator(self, operator: Operator, narrowing: Narrowing) -> Target:
        require_host_room(operator)
        return super().generator(operator, narrowing)

    def start(self) -> None:
        if _running and self._building_jobs not in (None, _running[0].builds.jobs):
            _close()
        if not _running:
            _running.append(HostMeasurer(self._building_jobs))

    def submit(self, generator: Target, config: Config) -> Future[Outcome]:
        return self._submit(generator, config, timed=True)

    def verify(self, generator: Target, config: Config) -> Future[Outcome]:
        return self._submit(generator, config, timed=False)

    def confirm(
        self, generator: Target, finalists: Sequence[Finalist], deadline: float | None = None
    ) -> Future[list[Outcome]]:
        operator = generator.plan(finalists[0].config).operator
        return self._measurer.retime(
            operator, [each.program or generator.plan(each.config) for each in finalists]
        )

    def seconds_per_finalist(self, trial_seconds: float) -> float:
        return _LEAST_SECONDS_PER_FINALIST + _RETIMING_FACTOR * trial_seconds

    def verified_program(self, generator: Target, config: Config) -> Program:
        return generator.plan(config).build()

    def cancel_pending(self) -> None:
        self._measurer.cancel_pending()

    def warm_vendor(self) -> None:
        """PyTorch is imported when its turn comes, since that too would disturb the trials."""

    def beside_vendor(
        self, operator: Operator, programs: Sequence[Program], *, triton: bool = False
    ) -> Comparison:
        return self._measurer.beside_vendor(operator, programs, self.device.threads)

    @property
    def checker(self) -> Checker:
        return self

    @property
    def runner(self) -> Runner:
        return self._measurer

    @property
    def vendor_timer(self) -> VendorTimer:
        return self

    def _submit(self, generator: Target, config: Config, *, timed: bool) -> Future[Outcome]:
        try:
            plan = generator.plan(config)
        except Exception as error:
            return finished(build_failure(error))
        return self._measurer.submit(plan.operator, plan, self.device.threads, timed=timed)
