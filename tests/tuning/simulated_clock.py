"""A clock that only trials and finals move, so that a time limit is tested alike on any machine."""

import threading
import time
from concurrent.futures import Future, wait

import pytest

from amos_py.commands import _api
from amos_py.evaluators._measured import MeasuredEvaluator
from amos_py.evaluators._predicted import PredictedEvaluator
from amos_py.tuning import _finals, _session, _start_up, _summary, _tune, _tuning


class SimulatedClock:
    """It stands in for the module `time`. The tuner's own work takes no time on it."""

    def __init__(self):
        self.trial_seconds = 0.01
        self._now = time.perf_counter()
        self._due = {}  # the moment and the result of each future
        self._lock = threading.Lock()

    def perf_counter(self):
        return self._now

    monotonic = perf_counter

    def sleep(self, seconds):
        with self._lock:
            self._now += seconds
            for future, (moment, result) in list(self._due.items()):
                if moment <= self._now:
                    del self._due[future]
                    future.set_result(result)

    def after(self, seconds, result):
        """A future for work that goes on beside the trials."""
        with self._lock:
            self._due[future := Future()] = (self._now + seconds, result)
        return future

    def wait(self, futures, timeout_seconds, until):
        if all(future in self._due for future in futures):
            self.sleep(timeout_seconds)
        else:
            wait(futures, timeout_seconds, until)


@pytest.fixture
def clock(monkeypatch):
    simulated = SimulatedClock()
    for module in (_finals, _session, _start_up, _summary, _tune, _tuning):
        monkeypatch.setattr(module, "time", simulated)
    monkeypatch.setattr(_api, "perf_counter", simulated.perf_counter)
    monkeypatch.setattr(_session, "wait", simulated.wait)
    for evaluator in (MeasuredEvaluator, PredictedEvaluator):

        def submit(*arguments, usual=evaluator.submit):
            simulated.sleep(simulated.trial_seconds)
            return usual(*arguments)

        monkeypatch.setattr(evaluator, "submit", submit)
    return simulated


@pytest.fixture
def slow_finals(gpu, clock):
    """Each finalist takes a fifth of a second on the clock, and passes."""
    gpu.final_failure = lambda number: clock.sleep(0.2)
