"""The tuning loop for many operators under one budget: a scheduler grants turns, and the turns overlap."""

import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, wait

from ..core._errors import AmosError
from ..core._stage_timer import stage
from ..search.schedulers._scheduler import Scheduler, Task, Turn
from ._family import Families
from ._interpreter import search_settings
from ._search import IN_FLIGHT_PER_JOB, POLL_SECONDS, Search


class Turns:
    """While the GPU has one turn's trials, the next ones' are proposed and compiled."""

    def __init__(
        self, searches: Mapping[Task, Search], scheduler: Scheduler, prior: str, *, jobs: int, proposers: int
    ) -> None:
        self._searches = searches
        self._scheduler = scheduler
        self._jobs = jobs
        self._proposers = proposers
        self._families = Families(prior) if scheduler.shares_models else None
        self._next: Turn | None = None  # it waits for its task's last proposal
        self.errors: dict[Task, AmosError] = {}
        self.seconds = dict.fromkeys(searches, 0.0)  # shared equally among those at work
        for task, search in searches.items():
            if self._families:
                self._families.join(task, search.generator)
            self._update(task)

    def run(self, is_time_up: Callable[[], bool], on_progress: Callable[[], None]) -> bool:
        """Returns whether the time ran out. However short it is, each open task gets a trial that passes."""
        with search_settings:
            while True:
                started = time.perf_counter()
                if not is_time_up():
                    self._grant(self._scheduler.next_turn)
                elif not self._grant_late():
                    return any(task.under_way for task in self._searches) or bool(self._scheduler.next_turn())
                busy = [task for task in self._searches if task.under_way]
                if not busy:
                    return False
                with stage("wait"):
                    awaited = [future for task in busy for future in self._searches[task].awaited]
                    wait(awaited, POLL_SECONDS, FIRST_COMPLETED)
                if sum(map(self._collect, busy)):
                    with stage("report progress"):
                        on_progress()
                share_seconds = (time.perf_counter() - started) / len(busy)
                for task in busy:
                    self.seconds[task] += share_seconds

    def _grant(self, next_turn: Callable[[], Turn | None]) -> None:
        while self._has_room() and (turn := self._next or next_turn()):
            task, search = turn.task, self._searches[turn.task]
            # Giving the turn to another instead would let the pace of the strategies overrule the scheduler.
            self._next = turn if task.is_open and search.is_proposing else None
            if self._next:
                return
            if task.is_open:
                search.propose(turn.trials, self._families.lessons_for(task) if self._families else None)
                task.under_way = search.under_way

    def _grant_late(self) -> bool:
        """Returns whether any task still lacks a kernel. Those get single trials, within the budget."""
        lacking = [task for task in self._searches if task.is_open and math.isinf(task.best_us())]

        def next_turn() -> Turn | None:
            turn = self._scheduler.next_turn()
            return Turn(turn.task, 1) if turn and turn.task in lacking else None

        self._next = None
        self._grant(next_turn)
        return any(task.under_way for task in self._searches) and bool(lacking)

    def _has_room(self) -> bool:
        searches = [search for task, search in self._searches.items() if task.under_way]
        return (
            sum(search.is_proposing for search in searches) < self._proposers
            and sum(len(search.in_flight) for search in searches) <= IN_FLIGHT_PER_JOB * self._jobs
        )

    def _collect(self, task: Task) -> bool:
        search = self._searches[task]
        try:
            has_news = search.collect()
        except AmosError as error:
            has_news, self.errors[task] = True, error
            search.give_up()
        if has_news:
            self._update(task)
        task.under_way = 0 if task in self.errors else search.under_way
        task.is_open = task not in self.errors and not search.is_used_up
        return has_news

    def _update(self, task: Task) -> None:
        latencies_us = self._searches[task].latencies_us
        task.latencies_us = list(latencies_us.values())
        if self._families:
            self._families.update(task, latencies_us)
