"""A stand-in for the GPU and its workers. Spaces, strategies and records are the real ones."""

import runpy
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from amos_py.evaluators import _device_choice, _measured
from amos_py.hw_abstraction._devices import MODELS
from amos_py.ir._program import Program
from amos_py.reference._reference import reference
from amos_py.runtime._outcome import Comparison, Outcome
from amos_py.tasks._options import narrow
from amos_py.tasks._workloads import Workload, build_generator
from amos_py.workers._futures import in_background

EXPERIMENTS = Path(__file__).parents[1] / "experiments"


class StandInGpu:
    """Answers as a Measurer does, from threads. A program's source is its plan's description."""

    SEARCH_FLATTERY = 0.9  # a trial's latency over the same program's fresh one

    def __init__(self):
        self.jobs = 4
        self.trial_seconds = 0.001
        self.starts = 0
        self.submitted = []
        self.built_ahead = []
        self.retimed = []
        self.in_flight_at_finish = []
        self.trial_failure = lambda number: None
        self.final_failure = lambda number: None
        self.output_error = 0
        self._futures = []
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(self.jobs)

    def start(self, gpu_index, jobs):
        self.starts += 1
        return self

    @staticmethod
    def latency_us(program):
        return 5 + zlib.crc32(program.source.encode()) % 10_000 / 1000

    def submit(self, operator, plan, *, timed=True, anew=False):
        program = Program(plan.describe(), "sm_90a", operator.inputs, operator.output, (), ())
        with self._lock:
            self.submitted.append(program)
            number = len(self.submitted)
            self._futures.append(self._threads.submit(self._measure, program, timed, anew, number))
            return self._futures[-1]

    def _measure(self, program, timed, anew, number):
        time.sleep(self.trial_seconds)
        with self._lock:
            self.in_flight_at_finish.append(sum(not future.done() for future in self._futures))
        outcome = Outcome(program=program, compile_seconds=0.25, run_seconds=0.01)
        if failure := self.trial_failure(number):
            return replace(outcome, failure=failure, reason=f"planted {failure}")
        latency_us = self.SEARCH_FLATTERY * self.latency_us(program) * (1.01 if anew else 1)
        return replace(outcome, latency_us=latency_us if timed else None)

    def retime(self, operator, programs):
        return in_background(self._retime, programs)

    def _retime(self, programs):
        outcomes = []
        for program in programs:
            self.retimed.append(program)
            if failure := self.final_failure(len(self.retimed)):
                outcomes.append(Outcome(failure=failure, reason="planted late", program=program))
            else:
                outcomes.append(Outcome(self.latency_us(program), program=program))
        return outcomes

    def build_ahead(self, plan):
        self.built_ahead.append(plan.describe())

    def warm_vendor(self):
        pass

    def beside_vendor(self, operator, programs, *, triton=False):
        ours_us = [self.latency_us(program) for program in programs]
        return Comparison(
            ours_us,
            ours_us[0] * operator.output.shape[0] / 16,
            "linear",
            "",
            3 * ours_us[0] if triton else None,
        )

    def run(self, operator, program, inputs):
        expected, _ = reference(operator, inputs)
        expected = expected.reshape(operator.output.shape)
        return (expected + self.output_error).astype("float16" if operator.dtype == "fp16" else "int32")

    def cancel_pending(self):
        for future in self._futures:
            future.cancel()

    def close(self):
        self._threads.shutdown(cancel_futures=True)


@pytest.fixture(autouse=True)
def own_cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AMOS_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def gpu(monkeypatch):
    stand_in = StandInGpu()
    monkeypatch.setattr(_device_choice, "find_gpu", lambda index: MODELS["h100"])
    monkeypatch.setattr(_measured, "Measurer", stand_in.start)
    monkeypatch.setattr(_measured, "_measurers", {})
    yield stand_in
    stand_in.close()


@pytest.fixture
def run_script(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.syspath_prepend(EXPERIMENTS)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments), "--out", str(tmp_path)])
        runpy.run_path(str(EXPERIMENTS / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


class SmallSpace:
    """About a hundred schedules. Every knob that is not listed takes its first choice."""

    workload = "dense:m=64,n=64,k=256"
    intrinsic = "mma_fp16_fp32:16x8x16"
    varying = {
        "warps_m": [1, 2],
        "frags_m": [1, 2],
        "frags_n": [1, 2, 4],
        "tile_k": [16, 32, 64],
        "stages": [1, 2, 4],
    }

    def __init__(self):
        self.fixes = {}
        self.fixes = {
            knob.name: knob.choices[:1] for knob in self.generator().space.knobs if knob.choices[1:]
        }
        self.fixes |= {**self.varying, "producers": [0]}
        fixes = [f"--fix={knob}={','.join(map(str, values))}" for knob, values in self.fixes.items()]
        self.flags = [self.workload, "--intrinsic", self.intrinsic, *fixes]

    def generator(self):
        narrowing = narrow(self.intrinsic, "all", False, self.fixes)
        return build_generator(Workload(self.workload).operator(), MODELS["h100"], narrowing)


@pytest.fixture(scope="session")
def small_space():
    return SmallSpace()
