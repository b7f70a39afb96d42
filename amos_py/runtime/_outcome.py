"""What measuring gives back."""

from dataclasses import dataclass, field

from ..core import AmosError, TimedStage
from ..ir import Program
from ..space import Failure
from ._compiler import Binary


@dataclass(frozen=True)
class Outcome:
    latency_us: float | None = None  # None when it failed, or was verified but not timed
    failure: Failure | None = None
    reason: str = ""
    program: Program | None = None
    binary: Binary | None = None
    compile_seconds: float = 0.0  # generating the source too
    run_seconds: float = 0.0  # verifying and timing
    stages: tuple[TimedStage, ...] = field(default=(), repr=False, compare=False)  # as the workers timed them
    warnings: tuple[str, ...] = ()  # reasons to doubt its latency
    is_cut_short: bool = False  # for lack of time, fewer tiles were emulated than usual


@dataclass(frozen=True)
class Comparison:
    ours_us: list[float]
    vendor_us: float | None
    vendor_call: str  # the fastest PyTorch call
    note: str  # why there is no vendor time, or why to doubt the times
    triton_us: float | None = None  # only when asked for
    peers_us: dict[str, float] = field(default_factory=dict)  # the best of each kind, where there are several


class CandidateError(AmosError):
    """The candidate is at fault, not the operator or the machine."""

    def __init__(self, failure: Failure, reason: str) -> None:
        super().__init__(failure, reason)
        self.failure = failure
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.failure}: {self.reason}"
