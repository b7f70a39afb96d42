"""Timed stages, summed up in the columns of Nsight Systems."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ._stage_timer import KINDS, Kind, TimedStage

UNCLAIMED = "(unclaimed)"
TIMER = "(timer)"


class StageRow(NamedTuple):
    """Times are by the wall clock unless the name says CPU."""

    recording: str
    kind: Kind
    name: str  # nested stages are joined by "/"
    time_percent: float  # of all the time of this kind in this recording
    total_us: float
    instances: int
    avg_us: float
    med_us: float
    min_us: float
    max_us: float
    stddev_us: float
    self_us: float
    cpu_us: float
    self_cpu_us: float


def stage_rows(stages: Iterable[TimedStage]) -> list[StageRow]:
    """For each recording and kind: the stages as they first ran, the timer's own time, and the unclaimed."""
    tables: dict[str, dict[tuple[Kind, tuple[str, ...]], list[TimedStage]]] = defaultdict(dict)
    whole_ns: Counter[tuple[str, Kind]] = Counter()
    for timed in sorted(stages, key=lambda timed: (timed.start_ns, len(timed.path))):
        recording = timed.path[0]
        whole_ns[recording, timed.kind] += timed.self_wall_ns + timed.timer_ns
        parts = [
            timed if len(timed.path) > 1 else _part(timed, UNCLAIMED, timed.self_wall_ns, timed.self_cpu_ns)
        ]
        if timed.timer_ns:
            parts.append(_part(timed, TIMER, timed.timer_ns, timed.timer_ns))
        for part in parts:
            tables[recording].setdefault((part.kind, part.path[1:]), []).append(part)
    last: dict[tuple[str, ...], int] = {(TIMER,): 1, (UNCLAIMED,): 2}
    return [
        _row(table[kind, inner], whole_ns[recording, kind])
        for recording, table in tables.items()
        for kind, inner in sorted(table, key=lambda key: (KINDS.index(key[0]), last.get(key[1], 0)))
    ]


def _part(timed: TimedStage, name: str, wall_ns: int, cpu_ns: int) -> TimedStage:
    return timed._replace(
        path=(timed.path[0], name), wall_ns=wall_ns, cpu_ns=cpu_ns, self_wall_ns=wall_ns, self_cpu_ns=cpu_ns
    )


def _row(instances: list[TimedStage], whole_ns: int) -> StageRow:
    first = instances[0]
    walls_us = [timed.wall_ns / 1e3 for timed in instances]
    return StageRow(
        recording=first.path[0],
        kind=first.kind,
        name="/".join(first.path[1:]),
        time_percent=100 * sum(timed.wall_ns for timed in instances) / max(whole_ns, 1),
        total_us=sum(walls_us),
        instances=len(instances),
        avg_us=statistics.fmean(walls_us),
        med_us=statistics.median(walls_us),
        min_us=min(walls_us),
        max_us=max(walls_us),
        stddev_us=statistics.stdev(walls_us) if len(instances) > 1 else 0.0,
        self_us=sum(timed.self_wall_ns for timed in instances) / 1e3,
        cpu_us=sum(timed.cpu_ns for timed in instances) / 1e3,
        self_cpu_us=sum(timed.self_cpu_ns for timed in instances) / 1e3,
    )
