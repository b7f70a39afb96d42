"""What the stage timer itself costs."""

from time import thread_time_ns

from ._stage_timer import StageTimer, stage

_STAGES = 2000
_ROUNDS = 5


def stage_cost_us() -> dict[str, float]:
    """The CPU time of one empty stage, with the timer off and on. Call it outside any recording."""
    off_us = _empty_stage_us()
    with StageTimer().recording("cost"):
        return {"off": off_us, "on": _empty_stage_us()}


def _empty_stage_us() -> float:
    rounds_ns = []
    for _ in range(_ROUNDS):
        start_ns = thread_time_ns()
        for _ in range(_STAGES):
            with stage("empty"):
                pass
        rounds_ns.append(thread_time_ns() - start_ns)
    return min(rounds_ns) / _STAGES / 1e3
