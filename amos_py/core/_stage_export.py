"""Timed stages in the forms that other programs read."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

from ._printable import spreadsheet_cell
from ._stage_table import StageRow, stage_rows
from ._stage_timer import TimedStage

FORMAT_VERSION = 1


def as_data(stages: Sequence[TimedStage]) -> dict[str, Any]:
    """For JSON."""
    return {"format_version": FORMAT_VERSION, "stages": [row._asdict() for row in stage_rows(stages)]}


def as_csv(stages: Sequence[TimedStage]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["format_version", *StageRow._fields])
    for row in stage_rows(stages):
        writer.writerow([FORMAT_VERSION, *map(_cell, row)])
    return text.getvalue()


def _cell(value: object) -> object:
    return round(value, 3) if isinstance(value, float) else spreadsheet_cell(value)


def as_chrome_trace(stages: Sequence[TimedStage]) -> str:
    """The Trace Event format, whose times are in microseconds."""
    origin_ns = min((timed.start_ns for timed in stages), default=0)
    events = [
        {
            "name": timed.path[-1],
            "cat": timed.kind,
            "ph": "X",
            "ts": (timed.start_ns - origin_ns) / 1e3,
            "dur": timed.wall_ns / 1e3,
            "pid": timed.process,
            "tid": timed.thread,
            "args": {"cpu_us": timed.cpu_ns / 1e3},
        }
        for timed in sorted(stages, key=lambda timed: (timed.start_ns, len(timed.path)))
    ]
    return json.dumps({"traceEvents": events, "otherData": {"format_version": FORMAT_VERSION}})
