"""One workload's sitting: its run in the records, its search and finals, and its result."""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from ..core import AmosError
from ..evaluators import Evaluator, trial_of, winner_of
from ..hw_abstraction import is_rate_a_guess
from ..ir import Program
from ..operators import Operator
from ..records import Records, Stop, Winner
from ..reference import require_defined
from ..runtime import Kernel, Outcome
from ..search import InOrderScheduler, Scheduler, Task, make_strategy
from ..space import Config, Trial
from ..tasks import SearchOptions, Workload, operator_warnings
from ..tensorization_phases import Target
from ._features import analytic_features
from ._finals import Finals, is_final
from ._proposer import StrategyProposer, strategy_workers
from ._result import TuneResult
from ._search import HOPELESS_AFTER_FAILURES, Results, Search
from ._session import TimeLimit
from ._stored import known_fault, run_for, stored_kernel, task_key

# A strategy takes about as long to propose one candidate as to propose a batch.
MIN_BATCH, MAX_BATCH = 16, 32
_LEAST_BATCHES = 4  # to learn from, where the budget allows it


def task_of(operator: Operator, count: int) -> Task:
    """A family is one kind of operator in one type, whatever its sizes and epilogue."""
    kind = operator.workload.kind if operator.workload else "custom"
    return Task(count, operator.operations, f"{kind} {operator.dtype}")


def find_analytic_picks(generator: Target, seed: int = 0) -> list[Config]:
    """The analytic model's best schedules, fastest first. No trial will follow, so they are annealed."""
    features = analytic_features(generator, "analytic")
    strategy = make_strategy(
        "amos", generator.space, seed=seed, features=features, prior=generator.predict_us
    )
    return sorted(strategy.ask(MIN_BATCH), key=generator.predict_us)


class Tuning:
    """A session drives its `search` and `finals`, and then `conclude` sets its `result` or its `error`.

    Where a workload has a budget of its own and the records hold the finished run, there is no search:
    the `result` is set at once, and no worker starts.
    """

    search: Search
    finals: Finals

    def __init__(
        self,
        workload: Workload,
        evaluator: Evaluator,
        records: Records,
        options: SearchOptions,
        started: float | None = None,
        starts: Sequence[Config] = (),
    ) -> None:
        """The `starts` are tried first. With no trials they stand for the analytic model's picks."""
        started = started or time.perf_counter()
        self.workload = workload
        self.operator = evaluator.operator(workload)
        self.evaluator = evaluator
        self.options = options
        self.result: TuneResult | None = None
        self.error: AmosError | None = None
        self._run = run_for(records, task_key(self.operator, evaluator), options)
        stored = self._run.winner()
        self._stored = None if stored and known_fault(self.operator, stored.program) else stored
        self._new_trials: list[Trial] = []
        self._verified_count = 0
        self._first_batch: Future[list[Config]] | None = None
        if self._stored and not options.scheduler and self._is_complete(self._stored):
            self.set_up_seconds = time.perf_counter() - started
            self.result = self._result(self._stored, self.set_up_seconds, {})
            return
        self._set_up_search(starts)
        self.set_up_seconds = time.perf_counter() - started

    @property
    def is_concluded(self) -> bool:
        return bool(self.result or self.error)

    def own_scheduler(self) -> Scheduler:
        """The scheduler of a workload that shares its budget with no other."""
        batch = min(max(self.options.trials // _LEAST_BATCHES, MIN_BATCH), MAX_BATCH)
        return InOrderScheduler([self.search.task], batch, self.options.trials)

    def propose_ahead(self) -> None:
        """Have the strategy begin on its first batch, before the session does."""
        if not (self.is_concluded or self.search.is_proposing) and (turn := self.own_scheduler().next_turn()):
            self._first_batch = self.search.propose(turn.trials)

    def build_ahead(self) -> None:
        """Let idle workers compile that batch if it is ready, while the GPU is busy with another operator."""
        if (batch := self._first_batch) and batch.done() and not batch.exception():
            self._first_batch = None
            self.evaluator.build_ahead(self._generator, batch.result())

    def abandon(self) -> None:
        """No session will drive it."""
        if not self.is_concluded:
            self.search.stop(Stop.INTERRUPT)

    def conclude(self, limit: TimeLimit) -> None:
        """Store and report the winner. After Ctrl-C that is the best so far, if a trial has passed."""
        if self.search.error:
            self.error = self.search.error
            return
        winner, is_verified = self.finals.winner(), True
        if not winner and self.finals.is_over:
            self.error = self._nothing_worked()
            return
        if not winner:
            winner, is_verified = self._leader_as_winner()
        if not winner:
            return
        try:
            if is_verified and winner is not self._stored:
                self._run.add_winner(winner)
            seconds = self.set_up_seconds + self.search.seconds
            result = self._result(winner, seconds, self._stage_seconds(), limit.notes())
        except AmosError as error:
            self.error = error
        else:
            self.result = result if is_verified else replace(result, verified=False, _build_kernel=_refuse)

    def _is_complete(self, stored: Winner) -> bool:
        trial_count = self._run.trial_count()
        is_spent = trial_count >= self.options.trials or stored.stopped_by == Stop.SPACE
        return is_spent and is_final(stored, trial_count)

    def _set_up_search(self, starts: Sequence[Config]) -> None:
        evaluator, options = self.evaluator, self.options
        require_defined(self.operator)
        evaluator.start()
        todays = evaluator.generator(self.operator, options.narrowing)
        self._generator = generator = todays.as_of(self._run.key.generator_version)
        self._clock_origin = time.perf_counter() - self._run.elapsed_seconds()
        earlier = {
            config: Outcome(
                trial.latency_us,
                trial.failure,
                trial.reason,
                run_seconds=trial.run_seconds,
                compile_seconds=trial.compile_seconds,
            )
            for trial in self._run.trials()
            if (config := generator.space.config(trial.schedule)) is not None
        }
        untried = [each for each in starts if each not in earlier]
        self._proposer = StrategyProposer(
            generator, options, strategy_workers(evaluator.jobs), starts=untried
        )
        self.search = Search(
            self._proposer,
            partial(map, partial(evaluator.submit, generator)),
            self._store,
            task=task_of(self.operator, self.workload.count),
            earlier=earlier,
        )
        if options.trials == 0:
            picks = starts or find_analytic_picks(generator, options.seed)
            picks_us = {each: generator.predict_us(each) for each in picks}
            self.finals = Finals(self.search, generator, evaluator, size=1, untried_us=picks_us)
        else:
            has_time_limit = options.seconds is not None
            self.finals = Finals(
                self.search, generator, evaluator, has_time_limit=has_time_limit, stored=self._stored
            )

    def _store(self, results: Results) -> None:
        trials = [trial_of(self._generator.space.schedule(config), outcome) for config, outcome in results]
        self._run.add_trials(trials, time.perf_counter() - self._clock_origin)
        for (config, outcome), trial in zip(results, trials, strict=True):
            if config not in self.search.outcomes:
                self._new_trials.append(trial)
                self._verified_count += bool(outcome.program and not outcome.failure)
        new = self._new_trials
        if (
            not self.search.leaders
            and len(new) >= HOPELESS_AFTER_FAILURES
            and all(each.failure for each in new)
        ):
            raise _all_failed(new, "trials")

    def _leader_as_winner(self) -> tuple[Winner | None, bool]:
        """The best trial, with no finals, and whether its program has been verified."""
        if not self.search.leaders:
            return None, False
        config, evaluator, stored = self.search.leaders[0], self.evaluator, self._stored
        schedule, program = self._generator.space.schedule(config), self.search.programs.get(config)
        if not program and stored and stored.schedule == schedule and not stored.is_hurried:
            program = stored.program
        program = program or evaluator.verified_program(self._generator, config)  # this is slow
        nothing = Program("", evaluator.device.arch, self.operator.inputs, self.operator.output, (), ())
        trial_count = len(self.search.outcomes)
        winner = winner_of(
            schedule, program or nothing, self.search.best_us, evaluator.verifier, trial_count, Stop.INTERRUPT
        )
        return replace(winner, warnings=tuple(self.search.warnings)), program is not None

    def _nothing_worked(self) -> AmosError:
        if self.finals.rejected:
            return _all_failed(self.finals.rejected, "finalists")
        if self.search.outcomes:
            return _all_failed(list(self.search.outcomes.values()), "trials")
        return AmosError("no schedule meets every constraint; loosen --fix or --intrinsic")

    def _stage_seconds(self) -> dict[str, float]:
        return {
            "set_up": self.set_up_seconds,
            "finals": self.finals.seconds,
            "search": self._proposer.seconds,
            "compile": sum(trial.compile_seconds for trial in self._new_trials),
            "measure": sum(trial.run_seconds for trial in self._new_trials),
        }

    def _result(
        self, winner: Winner, seconds: float, stage_seconds: dict[str, float], notes: Sequence[str] = ()
    ) -> TuneResult:
        operator, evaluator = self.operator, self.evaluator
        return TuneResult(
            workload=operator.name,
            dtype=operator.dtype,
            device=evaluator.device.name,
            latency_us=winner.latency_us,
            latency_source=evaluator.source,
            intrinsic=winner.intrinsic,
            mapping=winner.mapping,
            schedule=winner.schedule,
            verified=evaluator.verifies_winner,
            floor_us=evaluator.device.floor_us(operator),
            floor_is_guess=is_rate_a_guess(evaluator.device, operator.dtype),
            tflops=operator.operations / winner.latency_us / 1e6,
            trials=tuple(self._run.trials()),
            new_trials=len(self._new_trials),
            stopped_by=winner.stopped_by.value,
            seconds=seconds,
            warnings=(*winner.warnings, *operator_warnings(operator, winner.program)),
            _program=winner.program,
            _verified_trials=self._verified_count,
            _stage_seconds=stage_seconds,
            _notes=(*evaluator.notes(), *notes),
            _build_kernel=partial(stored_kernel, operator, evaluator.device, self._run.key, winner),
        )


def _all_failed(failed: Sequence[Trial] | Sequence[Outcome], what: str) -> AmosError:
    failure, count = Counter(each.failure for each in failed).most_common(1)[0]
    reason = Counter(each.reason for each in failed if each.failure == failure).most_common(1)[0][0]
    return AmosError(
        f"all {len(failed)} {what} failed, {count} of them with {failure} ({' '.join(reason.split())}); "
        "run `amos doctor`, then try again with --fresh"
    )


def _refuse() -> Kernel:
    raise AmosError("tuning was interrupted before a kernel was verified; run it again to resume")
