"""Runs a batch of programs under a tool of compute-sanitizer, and reads what it reports."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import _launch_programs
from _launch_programs import FINISHED, Compiled, write_batch

from amos_py.core._tensor import Tensor
from amos_py.ir._program import Launch, Program
from amos_py.runtime._compiler import compile_source
from amos_py.workers._worker_process import worker_environment

GRACE_SECONDS = 12.0  # after the deadline, for the kernel under way and the control

_CONTROL = "amos_control"
# For each tool: its flags, and a harmless fault that it must find, or else its silence means nothing.
_TOOLS = {
    "memcheck": (
        ["--padding", "1024", "--destroy-on-device-error", "kernel"],
        "if (threadIdx.x == 0) y[0] = x[64];",
    ),
    "racecheck": (
        ["--racecheck-num-workers", "2"],
        "__shared__ volatile int cells[64]; cells[threadIdx.x] = x[0]; y[threadIdx.x] = cells[63 - threadIdx.x];",
    ),
}
_FLAGS = ["--print-limit", "0", "--show-backtrace", "no", "--report-api-errors", "no"]
_PREFIX = "========= "
_SUMMARY = re.compile(rf"^{_PREFIX}(ERROR|RACECHECK) SUMMARY", re.MULTILINE)


@dataclass(frozen=True)
class Sample:
    compiled: Compiled
    parts: dict[str, str]
    origin: dict[str, Any]

    @property
    def name(self) -> str:
        return self.compiled[0].launches[-1].kernel

    @property
    def pipeline(self) -> str:
        has_async_arrival = "cp.async.mbarrier.arrive.noinc" in self.compiled[0].source
        return (
            "async-arrive" if has_async_arrival else self.parts.get("pipeline", "cooperative")
        )  # Strips have none.


@dataclass(frozen=True)
class Verdict:
    clean: list[str]  # programs, each by the name of its last kernel
    flagged: dict[str, str]  # with the first report
    doubt: str | None = None  # why nothing counts as clean


def tagged(program: Program, tag: str) -> Program:
    """Reports name only the kernel, so each program's kernels get names of their own."""
    names = "|".join(launch.kernel for launch in program.launches)
    launches = tuple(replace(launch, kernel=f"{tag}_{launch.kernel}") for launch in program.launches)
    return replace(program, source=re.sub(rf"\b({names})\b", rf"{tag}_\1", program.source), launches=launches)


def control(tool: str, arch: str) -> Compiled:
    source = f'extern "C" __global__ void {_CONTROL}(const int* x, int* y) {{ {_TOOLS[tool][1]} }}'
    x, y = (Tensor(name, (64,), "int32") for name in "xy")
    program = Program(source, arch, (x,), y, (), (Launch(_CONTROL, 1, 64, 1, 0, ("x", "y")),))
    return program, compile_source(source, arch).cubin


def run_batch(
    sanitizer: str, tool: str, batch: Sequence[Compiled], gpu_index: int, deadline: float, stem: Path
) -> Verdict:
    """The batch and all that was printed are written beside `stem`."""
    file, log = stem.with_suffix(".json"), stem.with_suffix(".log")
    write_batch(file, [*batch, control(tool, batch[0][0].arch)])
    command = [sanitizer, "--tool", tool, *_FLAGS, *_TOOLS[tool][0], "--log-file", str(log)]
    command += [sys.executable, "-P", _launch_programs.__file__, str(file), str(gpu_index), str(deadline)]
    printed = stem.with_suffix(".out")
    with printed.open("w") as output:
        process = subprocess.Popen(
            command, stdout=output, stderr=subprocess.STDOUT, env=worker_environment(), start_new_session=True
        )
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.time(), 0) + GRACE_SECONDS)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    said = log.read_text(errors="replace") if log.exists() else ""
    return read_verdict([program for program, _ in batch], said, printed.read_text(errors="replace"))


def read_verdict(programs: Sequence[Program], log: str, printed: str) -> Verdict:
    owners = {
        launch.kernel: program.launches[-1].kernel for program in programs for launch in program.launches
    }
    owners[_CONTROL] = _CONTROL
    flagged: dict[str, str] = {}
    strays = []
    # A report starts at the margin, and its further lines are indented.
    for report in re.split(rf"^{_PREFIX}(?=\S)", log, flags=re.MULTILINE):
        text = " ".join(report.replace(_PREFIX.strip(), " ").split())
        if owner := next((owners[word] for word in re.findall(r"\w+", text) if word in owners), None):
            flagged.setdefault(owner, text)
        elif text and not re.match(r"COMPUTE-SANITIZER$|\w+ SUMMARY", text):
            strays.append(text)
    lines = (line.partition(" ") for line in printed.splitlines())
    endings = {name: ending for name, _, ending in lines if name in owners}
    saw_control = flagged.pop(_CONTROL, None)
    endings.pop(_CONTROL, None)
    flagged = {name: ending for name, ending in endings.items() if ending != FINISHED} | flagged
    if strays:
        return Verdict([], flagged, f"the tool said: {strays[0]}")
    if not _SUMMARY.search(log):
        return Verdict([], flagged, f"the tool did not reach its summary: {printed.strip()[-300:]}")
    if not saw_control:
        return Verdict([], flagged, f"the tool did not flag the control: {printed.strip()[-300:]}")
    return Verdict([name for name in endings if name not in flagged], flagged)
