"""Finals that are held while a search goes on, where nobody knows beforehand how long they take."""

import math
from concurrent.futures import Future
from dataclasses import replace

from ..core._errors import AmosError
from ..core._space import Config
from ..core._trial import Failure
from ..runtime._outcome import Outcome
from ..search._records import Stop, Winner
from ._evaluator import Evaluator
from ._search import FINAL_ROUNDS, Search


class EarlyFinals:
    """Verifies one leader after another in the background. `winner` is the fastest that has passed."""

    def __init__(self, search: Search, evaluator: Evaluator, winner: Winner | None) -> None:
        self.winner = winner
        self.under_way: dict[Future[Outcome], tuple[Config, int]] = {}  # with the run's trials by then
        self._search = search
        self._evaluator = evaluator
        evaluator.may_block = False
        self._rejections = 0
        self._last_seconds = 0.0

    @property
    def has_work(self) -> bool:
        return bool(self.under_way) or (self._is_overtaken and self._rejections < FINAL_ROUNDS)

    def is_settled(self, is_late: bool) -> bool:
        return self.winner is not None and (is_late or not self._is_overtaken)

    def collect(self) -> None:
        for future in [future for future in self.under_way if future.done()]:
            config, trial_count = self.under_way.pop(future)
            try:
                outcome = future.result()
            except AmosError as error:
                outcome = Outcome(failure=Failure.CRASH, reason=f"while verifying, {error}")
            self._last_seconds = outcome.compile_seconds + outcome.run_seconds
            if (passed := self._search.judge(config, outcome)) is None:
                self._rejections += 1
            elif passed.latency_us < self._winner_us:
                self.winner = replace(passed, trial_count=trial_count)

    def verify_leader(self, seconds_left: float, is_search_over: bool) -> None:
        """During the search one leader is verified at a time. After it, the last need not wait."""
        leader = self._search.leader
        if leader is None or not self._is_overtaken or self._rejections >= FINAL_ROUNDS:
            return
        if self.winner and self._last_seconds >= seconds_left:
            return
        begun = [config for config, _ in self.under_way.values()]
        if not begun or (is_search_over and seconds_left > 0 and leader not in begun):
            future = self._evaluator.verify(self._search.generator, leader)
            self.under_way[future] = (leader, self._search.trial_count)

    def conclude(self, stopped_by: Stop) -> Winner | None:
        """One that was overtaken keeps its earlier count of trials, so the next sitting holds finals again."""
        if self.winner is None:
            return None
        if self._is_overtaken:
            remark = (
                f"the time ran out before a schedule of {self._search.best_us:.2f} us was verified; "
                "run the command again with more --time"
            )
            return replace(self.winner, stopped_by=Stop.TIME, warnings=(remark,))
        return replace(self.winner, stopped_by=stopped_by, trial_count=self._search.trial_count, warnings=())

    @property
    def _is_overtaken(self) -> bool:
        return (self._search.best_us or math.inf) < self._winner_us

    @property
    def _winner_us(self) -> float:
        return self.winner.latency_us if self.winner else math.inf
