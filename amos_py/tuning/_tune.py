"""Tune one workload from start to end: find its run, search, and store and report the winner."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ..core._errors import AmosError
from ..core._stage_timer import StageTimer, recording, stage
from ..core._trial import Trial
from ..operators import Operator
from ..operators._undefined import require_defined
from ..runtime._kernel import Kernel
from ..search._records import Records, Stop, Winner
from ._evaluator import Evaluator
from ._options import SearchOptions
from ._progress import progress_bar
from ._result import TuneResult, TuningInterrupted
from ._search import Search
from ._stored import run_key, stored_kernel, task_key
from ._workloads import Workload

MOST_TIME_FOR_FINALS = 0.3  # as a share of --time


class Tuning:
    """Making one starts its strategy in the background, so the next may be made while this one ends."""

    def __init__(
        self, workload: Workload, evaluator: Evaluator, records: Records, options: SearchOptions
    ) -> None:
        started = time.perf_counter()
        self.operator: Operator = workload.operator()
        self._workload = workload
        self._evaluator = evaluator
        self._records = records
        self._options = options
        self._run = records.open_run(
            task_key(self.operator, evaluator), run_key(options), fresh=options.fresh
        )
        self._search: Search | None = None
        self._stored_winner = self._run.winner()
        if not _is_complete(self._stored_winner, len(self._run.trials()), options.trials):
            require_defined(self.operator)
            evaluator.start()
            generator = evaluator.generator(self.operator, options.narrowing)
            self._search = Search(generator, evaluator, self._run, options)
            self._search.propose_ahead(options.trials)
        self._stage_seconds = {"set_up": time.perf_counter() - started}

    def finish(self, *, progress: bool, when_idle: Callable[[], None] = lambda: None) -> TuneResult:
        """Raises TuningInterrupted on Ctrl-C, once there is a best so far.

        `when_idle` is called, perhaps often, once the strategy has made its last proposal.
        """
        started = time.perf_counter() - self._stage_seconds["set_up"]
        search = self._search
        if search is None:
            assert self._stored_winner is not None
            return self._result(self._stored_winner, started)
        try:
            stopped_by = self._advance(search, started, progress, when_idle)
            finals_started = time.perf_counter()
            with stage("finals"):
                winner = search.choose_winner(stopped_by)
                self._run.add_winner(winner)
            self._stage_seconds["finals"] = time.perf_counter() - finals_started
        except KeyboardInterrupt:
            # There is no time for finals, so the leader is stored only if its trial has verified it.
            leader, is_verified = search.leader_as_winner(), self._evaluator.verifies_trials
            if leader is None:
                raise
            if is_verified:
                self._run.add_winner(leader)
            raise TuningInterrupted(self._result(leader, started, verified=is_verified)) from None
        return self._result(winner, started)

    def build_ahead(self) -> None:
        if self._search:
            self._search.build_ahead()

    def abandon(self) -> None:
        """In place of `finish`."""
        if self._search:
            self._search.stop_proposing()

    def untuned(self) -> TuneResult:
        """The same request with --trials 0, sparing the analytic search where this one began with it."""
        options = replace(self._options, trials=0, seconds=None, prior="analytic")
        tuning = Tuning(self._workload, self._evaluator, self._records, options)
        if tuning._search and self._search:
            tuning._search.analytic_picks = self._search.analytic_picks
        return tuning.finish(progress=False)

    def _advance(self, search: Search, started: float, progress: bool, when_idle: Callable[[], None]) -> Stop:
        options, deadline = self._options, None
        if options.seconds is not None:
            kept_back = min(self._evaluator.finals_seconds, MOST_TIME_FOR_FINALS * options.seconds)
            deadline = started + options.seconds - kept_back
        counted = search.trial_count
        shown = progress and counted < options.trials
        with progress_bar(self.operator.name, options.trials, "trial", shown=shown, initial=counted) as bar:

            def on_progress(is_all_proposed: bool) -> None:
                if search.best_us is not None:
                    bar.set_postfix_str(
                        f"best {search.best_us:.2f} us {self._evaluator.source}", refresh=False
                    )
                bar.update(search.trial_count - bar.n)
                if is_all_proposed:
                    when_idle()

            try:
                return search.advance(options.trials, deadline, on_progress)
            finally:
                search.stop_proposing()

    def _result(self, winner: Winner, started: float, *, verified: bool = True) -> TuneResult:
        operator, evaluator = self.operator, self._evaluator
        new: list[Trial] = []
        stage_seconds = {}
        if self._search is not None:
            new = self._search.new_trials
            stage_seconds = {
                **self._stage_seconds,
                "search": self._search.search_seconds,
                "compile": sum(trial.compile_seconds for trial in new),
                "measure": sum(trial.run_seconds for trial in new),
            }
        build_kernel = partial(stored_kernel, operator, evaluator.device, self._run.key, winner)
        return TuneResult(
            workload=operator.name,
            dtype=operator.dtype,
            device=evaluator.device.name,
            latency_us=winner.latency_us,
            latency_source=evaluator.source,
            intrinsic=winner.intrinsic,
            mapping=winner.mapping,
            schedule=winner.schedule,
            verified=verified and evaluator.verifies_winner,
            floor_us=evaluator.device.floor_us(operator),
            tflops=operator.operations / winner.latency_us / 1e6,
            trials=tuple(self._run.trials()),
            new_trials=len(new),
            stopped_by=winner.stopped_by.value,
            seconds=time.perf_counter() - started,
            _program=winner.program,
            _verified_trials=sum(not trial.failure for trial in new) if evaluator.verifies_trials else 0,
            _stage_seconds=stage_seconds,
            _notes=tuple(evaluator.notes()),
            _build_kernel=build_kernel if verified else _refuse_unverified,
        )


def tune_one(
    workload: Workload,
    evaluator: Evaluator,
    records: Records,
    options: SearchOptions,
    timer: StageTimer | None,
    *,
    progress: bool,
) -> TuneResult:
    with recording(timer, "tuner"):
        with stage("set up"):
            tuning = Tuning(workload, evaluator, records, options)
        return tuning.finish(progress=progress)


def _is_complete(winner: Winner | None, trial_count: int, trial_limit: int) -> bool:
    if winner is None or winner.trial_count != trial_count or winner.stopped_by == Stop.INTERRUPT:
        return False
    return trial_count >= trial_limit or winner.stopped_by == Stop.SPACE


def _refuse_unverified() -> Kernel:
    raise AmosError("tuning was interrupted before a kernel was verified; run it again to resume")
