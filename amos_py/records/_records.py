"""The records: tasks, their runs, and each run's trials and winners. Nothing is ever deleted."""

import hashlib
import json
import math
import sqlite3
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from ..core import AmosError
from ..ir import Program
from ..space import Failure, LatencySource, Trial, Value
from ._database import DIGESTS_TABLE, WARNINGS_TABLE, Database
from ._program_json import description_to_json, program_from_json

HURRIED_VERIFIER = "emulator, cut short"  # the time limit ended the verification
FROZEN_SUFFIX = " frozen"


class Stop(StrEnum):
    """One of these ends a search."""

    TRIALS = "trials"
    TIME = "time"
    SPACE = "space"  # no schedule was left to try
    INTERRUPT = "interrupt"


@dataclass(frozen=True)
class TaskKey:
    """A task says what is computed, and where. Latencies are comparable only within one task."""

    workload: str
    dtype: str
    accumulate: str
    out_dtype: str
    device: str
    arch: str  # FROZEN_SUFFIX follows it where the second operand is constant.
    sm_count: int  # On the CPU it counts the threads.
    latency_source: LatencySource


@dataclass(frozen=True)
class RunKey:
    """A run says how a task is searched. The mappings leave defaults out, so that a later option orphans no run."""

    generator_version: int
    strategy: str
    seed: int
    options: Mapping[str, Any]
    narrowing: Mapping[str, Any]


@dataclass(frozen=True)
class Winner:
    """A verified kernel, with all that it takes to launch it."""

    schedule: dict[str, Value]
    latency_us: float
    intrinsic: str
    mapping: str
    verified_by: str  # "gpu", "cpu", "emulator" or HURRIED_VERIFIER
    program: Program
    trial_count: int  # its run had this many trials when it was chosen
    stopped_by: Stop
    warnings: tuple[str, ...] = ()  # each is a reason to doubt its latency, or that it is the best

    @property
    def is_hurried(self) -> bool:
        return self.verified_by == HURRIED_VERIFIER


class Run:
    """One search, over however many sittings."""

    def __init__(self, database: Database, run_id: int, key: RunKey) -> None:
        self._database = database
        self._id = run_id
        self.key = key

    @property
    def number(self) -> int:
        """The runs of one file are numbered from 1, in the order in which they began."""
        return self._id

    def trials(self) -> list[Trial]:
        """The trials come in the order in which they finished."""
        rows = self._database.rows("SELECT * FROM trials WHERE run_id = ? ORDER BY id", self._id)
        with _decoding(self._database):
            return [_trial(row) for row in rows]

    def trial_count(self) -> int:
        return self._database.rows("SELECT count(*) FROM trials WHERE run_id = ?", self._id)[0][0]

    def elapsed_seconds(self) -> float:
        """The run's clock at its last trial."""
        query = "SELECT max(elapsed_seconds) FROM trials WHERE run_id = ?"
        with _decoding(self._database):
            return float(self._database.rows(query, self._id)[0][0] or 0.0)

    def add_trials(self, trials: Sequence[Trial], elapsed_seconds: float) -> None:
        """Commit the trials together. A schedule keeps its first result, unless it fails later: that stands."""
        with self._database.transaction():
            for trial in trials:
                self._database.rows(
                    """INSERT INTO trials (run_id, schedule, latency_us, failure, reason, compile_seconds,
                                           run_seconds, elapsed_seconds)
                       VALUES (?, ?, ?, ?, ?, ?, ?, ?)
                       ON CONFLICT (run_id, schedule) DO UPDATE
                       SET latency_us = NULL, failure = excluded.failure, reason = excluded.reason
                       WHERE excluded.failure IS NOT NULL""",
                    self._id,
                    _to_json(trial.schedule, sort_keys=False),
                    trial.latency_us,
                    trial.failure and trial.failure.value,
                    trial.reason,
                    trial.compile_seconds,
                    trial.run_seconds,
                    elapsed_seconds,
                )

    def winner(self) -> Winner | None:
        """Return the latest winner whose schedule has not failed since."""
        rows = self._database.rows(
            """SELECT * FROM winners
               WHERE run_id = ? AND NOT EXISTS (
                   SELECT 1 FROM trials
                   WHERE run_id = winners.run_id AND schedule = winners.schedule AND failure IS NOT NULL)
               ORDER BY id DESC LIMIT 1""",
            self._id,
        )
        if not rows:
            return None
        warnings = self._warnings_of(rows[0]["id"])
        with _decoding(self._database):
            self._require_intact(rows[0])
            return _winner(rows[0], warnings)

    def add_winner(self, winner: Winner) -> None:
        row: dict[str, object] = {
            "run_id": self._id,
            "trial_count": winner.trial_count,
            "stopped_by": winner.stopped_by.value,
            "schedule": _to_json(winner.schedule, sort_keys=False),
            "latency_us": winner.latency_us,
            "intrinsic": winner.intrinsic,
            "mapping": winner.mapping,
            "verified_by": winner.verified_by,
            "program": description_to_json(winner.program),
            "source": winner.program.source,
        }
        with self._database.transaction():
            winner_id = self._database.insert("winners", row)
            self._database.rows(DIGESTS_TABLE)
            self._database.insert("digests", {"winner_id": winner_id, "sha256": _digest(row)})
            for text in dict.fromkeys(winner.warnings):
                self._database.rows(WARNINGS_TABLE)
                self._database.insert("warnings", {"winner_id": winner_id, "text": text})

    def _require_intact(self, winner: sqlite3.Row) -> None:
        """A kernel counts as verified only if it is the one that was stored. Some winners have no digest."""
        query = "SELECT sha256 FROM digests WHERE winner_id = ?"
        stored = self._database.rows(query, winner["id"]) if self._database.has_table("digests") else []
        if "\0" in winner["source"] or (stored and stored[0][0] != _digest(winner)):
            raise ValueError("its kernel is not the one that was verified")

    def _warnings_of(self, winner_id: int) -> tuple[str, ...]:
        if not self._database.has_table("warnings"):
            return ()
        query = "SELECT text FROM warnings WHERE winner_id = ? ORDER BY rowid"
        return tuple(str(text) for (text,) in self._database.rows(query, winner_id))


class Records:
    """A file of records, for use from one thread."""

    def __init__(self, path: Path, *, create: bool = True) -> None:
        self.path = path
        self._database = Database(path, create=create)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def open_run(self, task: TaskKey, key: RunKey, *, fresh: bool = False) -> Run:
        """Open the latest run with these keys. A new run starts if there is none, or if `fresh`."""
        with self._database.transaction():
            task_id = self._find("tasks", _task_row(task)) or self._database.insert("tasks", _task_row(task))
            row = _run_row(task_id, key)
            run_id = None if fresh else self._find("runs", row)
            return Run(self._database, run_id or self._database.insert("runs", row), key)

    def latest_key(self, task: TaskKey, keys: Sequence[RunKey]) -> RunKey | None:
        """The last of these keys that has a run."""
        task_id = self._find("tasks", _task_row(task))
        return next((key for key in reversed(keys) if self._find("runs", _run_row(task_id, key))), None)

    def runs(self, task: TaskKey) -> list[Run]:
        """The oldest run comes first."""
        task_id = self._find("tasks", _task_row(task))
        rows = self._database.rows("SELECT * FROM runs WHERE task_id = ? ORDER BY id", task_id)
        with _decoding(self._database):
            return [Run(self._database, row["id"], _run_key(row)) for row in rows]

    def tasks(self) -> list[TaskKey]:
        rows = self._database.rows("SELECT * FROM tasks ORDER BY id")
        with _decoding(self._database):
            return [_task_key(row) for row in rows]

    def tasks_beside(self, task: TaskKey) -> list[TaskKey]:
        """List the tasks of other workloads with the same types, device and latency source."""
        shared = {column: value for column, value in _task_row(task).items() if column != "workload"}
        condition = " AND ".join(f"{column} = ?" for column in shared)
        rows = self._database.rows(
            f"SELECT workload FROM tasks WHERE {condition} ORDER BY id", *shared.values()
        )
        return [replace(task, workload=name) for (name,) in rows if name != task.workload]

    def _find(self, table: str, row: dict[str, object]) -> int | None:
        condition = " AND ".join(f"{column} = ?" for column in row)
        return self._database.rows(f"SELECT max(id) FROM {table} WHERE {condition}", *row.values())[0][0]


def _to_json(values: Mapping[str, Any], *, sort_keys: bool = True) -> str:
    """SQL compares this text. A schedule needs no sorting: its generator always orders the knobs alike."""
    return json.dumps(dict(values), sort_keys=sort_keys, separators=(",", ":"))


def _digest(winner: Mapping[str, object] | sqlite3.Row) -> str:
    return hashlib.sha256(f"{winner['program']}\n{winner['source']}".encode()).hexdigest()


def _from_json(text: str) -> dict[str, Any]:
    if not isinstance(values := json.loads(text), dict):
        raise ValueError("a JSON object is due")
    return values


def _schedule(text: str) -> dict[str, Value]:
    values = _from_json(text)
    if not {int, str, bool}.issuperset(map(type, values.values())):
        raise ValueError("a knob's value is neither a number nor a name")
    return {sys.intern(knob): value for knob, value in values.items()}  # trials share the knobs' names


def _latency_us(row: sqlite3.Row) -> float:
    if not 0 < row["latency_us"] < math.inf:
        raise ValueError(f"a latency of {row['latency_us']} us")
    return row["latency_us"]


def _task_row(task: TaskKey) -> dict[str, object]:
    return {**asdict(task), "latency_source": task.latency_source.value}


def _task_key(row: sqlite3.Row) -> TaskKey:
    task = TaskKey(*(row[each.name] for each in fields(TaskKey)))
    return replace(task, latency_source=LatencySource(task.latency_source))


def _run_row(task_id: int | None, key: RunKey) -> dict[str, object]:
    return {
        "task_id": task_id,
        "generator_version": key.generator_version,
        "strategy": key.strategy,
        "seed": str(key.seed),
        "options": _to_json(key.options),
        "narrowing": _to_json(key.narrowing),
    }


def _run_key(row: sqlite3.Row) -> RunKey:
    options, narrowing = _from_json(row["options"]), _from_json(row["narrowing"])
    return RunKey(row["generator_version"], row["strategy"], int(row["seed"]), options, narrowing)


def _trial(row: sqlite3.Row) -> Trial:
    failure = None if row["failure"] is None else Failure(row["failure"])
    return Trial(
        _schedule(row["schedule"]),
        None if failure else _latency_us(row),
        failure,
        str(row["reason"]),
        float(row["compile_seconds"]),
        float(row["run_seconds"]),
    )


def _winner(row: sqlite3.Row, warnings: tuple[str, ...]) -> Winner:
    return Winner(
        _schedule(row["schedule"]),
        _latency_us(row),
        row["intrinsic"],
        row["mapping"],
        row["verified_by"],
        program_from_json(row["program"], row["source"]),
        int(row["trial_count"]),
        Stop(row["stopped_by"]),
        warnings,
    )


@contextmanager
def _decoding(database: Database) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise AmosError(
            f"a record in {database.path} is damaged or comes from a newer version ({error}): "
            "upgrade amos-py, or name another file with --db"
        ) from error
