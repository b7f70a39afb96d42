"""The `familyseer` scheduler: each turn by the gradient is followed by a short one for a relative."""

from collections.abc import Sequence

from ._gradient import GradientScheduler
from ._scheduler import Task, Turn

_FORESEE_SHARE = 0.25  # of a turn


class FamilySeerScheduler(GradientScheduler):
    shares_models = True
    _last: Task | None = None  # whose relatives are owed a foresee turn

    def choose(self, candidates: Sequence[Task]) -> Turn:
        last, self._last = self._last, None
        if last and (
            relatives := [each for each in candidates if each.family == last.family and each != last]
        ):
            return Turn(super().choose(relatives).task, max(int(_FORESEE_SHARE * self.turn_trials), 1))
        turn = super().choose(candidates)
        self._last = turn.task
        return turn
