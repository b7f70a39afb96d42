"""The `round-robin` scheduler: equal shares."""

from collections.abc import Sequence

from ._scheduler import Scheduler, Task, Turn


class RoundRobinScheduler(Scheduler):
    def choose(self, candidates: Sequence[Task]) -> Turn:
        return Turn(min(candidates, key=lambda task: task.granted), self.turn_trials)
