"""Where latencies come from: the interface that the tuning loop sees, and the capabilities beside it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from ..core import AmosError, one_line
from ..hw_abstraction import Device, Machine, can_multiply
from ..ir import Operator, Program
from ..records import Stop, Winner
from ..runtime import Comparison, Outcome
from ..space import Config, Failure, LatencySource, Trial, Value
from ..tasks import Narrowing, Workload, build_generator
from ..tensorization_phases import Target
from ..workers import settle

REPLAY_VERIFIER = "replay"

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Finalist:
    config: Config
    program: Program | None  # where the search has built it already


class Checker(Protocol):
    def verify(self, generator: Target, config: Config) -> Future[Outcome]:
        """Build the program and compare its result with the reference, without timing it."""


class Runner(Protocol):
    def run(self, operator: Operator, program: Program, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Run the program once on the real device, without verifying it."""


class VendorTimer(Protocol):
    def warm_vendor(self) -> None:
        """Begin to load the vendor's library, without waiting for it."""

    def beside_vendor(
        self, operator: Operator, programs: Sequence[Program], *, triton: bool = False
    ) -> Comparison:
        """Time the programs afresh, in turns with the vendor's best call."""


class ChainTimer(Protocol):
    def submit(self, operator: Operator, plan: Any, *, anew: bool) -> Future[Outcome]:
        """Verify a program, or what `plan.build()` gives, and time many launches of it in a row."""


class Evaluator(ABC):
    """It gives a schedule its latency: `submit` for a trial, and `confirm` for the finals."""

    device: Machine
    source: LatencySource
    verifier: str  # It verifies a winner: "gpu", "cpu", "emulator" or REPLAY_VERIFIER, as in the records.
    verifies_winner = True  # False for a replay of predictions, whose kernels nobody has run
    finalist_count: int  # the most that one round of the finals takes
    finals_at_once = 1  # how many calls of `confirm` it can work on side by side

    @property
    def name_in_records(self) -> str:
        """Latencies under one name and source can be compared with each other."""
        return self.device.name

    def operator(self, workload: Workload) -> Operator:
        """What the workload means on its device."""
        operator, card = workload.operator(), self.device
        lacks_the_type = isinstance(card, Device) and not can_multiply(card, operator.dtype)
        if operator.scales and workload.dtype is None and lacks_the_type:
            # The scales then join their operands.
            return replace(workload, dtype="tf32").operator()
        return operator

    def generator(self, operator: Operator, narrowing: Narrowing) -> Target:
        """The space whose points it can try."""
        return build_generator(operator, self.device, narrowing)

    def start(self) -> None:  # noqa: B027
        """Begin whatever is slow to start, without waiting for it."""

    @property
    def jobs(self) -> int:
        """How many candidates it works on in the background; 0 if nothing else may run beside them."""
        return 0

    @abstractmethod
    def submit(self, generator: Target, config: Config) -> Future[Outcome]:
        """Begin one trial. An outcome that passed carries a program only if that program was verified."""

    def repeat(self, generator: Target, config: Config) -> Future[Outcome]:
        """Begin a second trial of a point, which takes no result from the first."""
        return self.submit(generator, config)

    @abstractmethod
    def confirm(
        self, generator: Target, finalists: Sequence[Finalist], deadline: float | None = None
    ) -> Future[list[Outcome]]:
        """Each finalist gets a failure, or else a verified program and a fresh latency.

        With no `deadline` the caller has nothing else to do, so the work may be done before this returns.
        With one, on `time.monotonic()` and perhaps infinite, a check may be cut short to be in time.
        """

    @abstractmethod
    def seconds_per_finalist(self, trial_seconds: float) -> float | None:
        """About how long `confirm` takes for a kernel whose trial ran so long. None if nobody can tell."""

    def verified_program(self, generator: Target, config: Config) -> Program | None:
        """The program of a trial that passed in an earlier sitting. None if a trial verifies nothing."""
        return None

    def build_ahead(self, generator: Target, configs: Sequence[Config]) -> None:  # noqa: B027
        """Take the hint that these will be submitted soon."""

    def cancel_pending(self) -> None:  # noqa: B027
        """Drop all the work that has not finished."""

    def notes(self) -> list[str]:
        """What a reader of its results must be told."""
        return []

    # The commands other than `tune` need these capabilities. Each is None where the evaluator lacks it.

    @property
    def checker(self) -> Checker | None:
        return None

    @property
    def runner(self) -> Runner | None:
        return None

    @property
    def vendor_timer(self) -> VendorTimer | None:
        return None

    @property
    def chain_timer(self) -> ChainTimer | None:
        """Only a card on which a kernel can start beside the one before it has this."""
        return None


def finished(result: _Result) -> Future[_Result]:
    future: Future[_Result] = Future()
    future.set_result(result)
    return future


def recovering(future: Future[_Result], recover: Callable[[AmosError], _Result]) -> Future[_Result]:
    """A future that has what `recover` returns or raises, where the given one has an AmosError."""
    recovered: Future[_Result] = Future()

    def pass_on(_: object) -> None:
        try:
            try:
                result = future.result()
            except AmosError as error:
                result = recover(error)
        except BaseException as error:
            settle(recovered, error=error)
        else:
            settle(recovered, result)

    future.add_done_callback(pass_on)
    return recovered


def crash(reason: str) -> Outcome:
    return Outcome(failure=Failure.CRASH, reason=reason)


def build_failure(error: Exception) -> Outcome:
    """One schedule that cannot be built must not end a search."""
    return Outcome(failure=Failure.COMPILE_ERROR, reason=one_line(error))


def trial_of(schedule: dict[str, Value], outcome: Outcome) -> Trial:
    latency_us = None if outcome.failure else outcome.latency_us
    return Trial(
        schedule, latency_us, outcome.failure, outcome.reason, outcome.compile_seconds, outcome.run_seconds
    )


def winner_of(
    schedule: dict[str, Value],
    program: Program,
    latency_us: float,
    verified_by: str,
    trial_count: int,
    stopped_by: Stop,
) -> Winner:
    intrinsic, mapping = f"{schedule['intrinsic']}:{schedule['shape']}", str(schedule["mapping"])
    return Winner(schedule, latency_us, intrinsic, mapping, verified_by, program, trial_count, stopped_by)
