"""The interface of every strategy: ask for a batch of points, tell what came of them."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from ..core import InputError
from ..space import Config, Space, Trial
from ._cost_model import ChosenFeatures, CostModel
from ._xgboost_model import XGBoostCostModel

if TYPE_CHECKING:
    from ._scores import Lesson, Scores

Features = Callable[[Config], Sequence[float]]
Prior = Callable[[Config], float]  # a predicted latency in microseconds

_SAMPLING_PATIENCE = 50


@dataclass(frozen=True)
class NoOptions:
    pass


class EntryGenerator(ABC):
    """A strategy. It sees a space and trials, never a kernel. The same seed and trials give the same proposals."""

    Options: ClassVar[type] = NoOptions  # a dataclass, whose fields `--set` changes
    # The strategy uses these when `--features` or `--cost-model` is left out. None means a choice of its own.
    _usual_features: ClassVar[str | None] = "analytic"
    _usual_cost_model: ClassVar[str | None] = "xgboost"
    _scores: Scores  # Only a strategy that ranks points with a cost model sets this.

    def __init__(
        self,
        space: Space,
        *,
        seed: int,
        features: Features,
        prior: Prior | None = None,
        options: Any = None,
        cost_model: type[CostModel] | None = None,
    ) -> None:
        self._chosen_cost_model = cost_model
        self.space = space
        self.features = features
        self.prior = prior
        self.options = self.Options() if options is None else options
        self.rng = random.Random(seed)
        self.latencies_us: dict[Config, float | None] = {}  # A failed trial has None.
        self.taken: dict[Config, None] = {}  # These were asked for or told, in this order.
        self._enumerated: Iterator[Config] | None = None

    @abstractmethod
    def propose(self, count: int) -> Sequence[Config]:
        """Return up to `count` points. Random ones fill in for any that are missing or already taken."""

    def ask(self, count: int) -> list[Config]:
        """Return `count` new points, or fewer when the space is used up."""
        batch = [config for config in dict.fromkeys(self.propose(count)) if config not in self.taken][:count]
        self.taken.update(dict.fromkeys(batch))
        while len(batch) < count and (config := self._untaken()) is not None:
            self.taken[config] = None
            batch.append(config)
        return batch

    def tell(self, trials: Sequence[Trial]) -> None:
        """Trials may come in any order, and from an earlier run."""
        for trial in trials:
            config = self.space.config(trial.schedule)
            if config is not None:
                self.taken[config] = None
                self.latencies_us[config] = trial.latency_us

    def new_cost_model(self, seed: int) -> CostModel:
        """Make an unfitted model of the kind that `--cost-model` names, for the rows of `features`."""
        shape = self.features.sequence_shape if isinstance(self.features, ChosenFeatures) else None
        return (self._chosen_cost_model or XGBoostCostModel)(seed % (1 << 31), shape)

    @classmethod
    def _cost_model_without_prior(cls, settings: Collection[str]) -> str | None:
        """Name the `--cost-model` that `--prior none` implies when these options are set, if any."""
        return None

    def _learns_a_model(self) -> bool:
        return True

    def _learn_from_relatives(self, lessons: Sequence[Lesson]) -> None:
        """From now on, the cost model is fitted to these trials of related tasks too."""
        # Only the analytic features mean the same in every space.
        if not (hasattr(self, "_scores") and self._learns_a_model() and self._usual_features == "analytic"):
            raise InputError(
                "this scheduler shares a cost model among workloads, and the strategy has none that fits "
                "several; use --strategy auto, amos, gta or pomo"
            )
        self._scores.lessons = lessons

    def _untaken(self) -> Config | None:
        if self._enumerated is None:
            for _ in range(_SAMPLING_PATIENCE):
                config = self.space.sample(self.rng)
                if config is not None and config not in self.taken:
                    return config
            self._enumerated = self.space.solutions()  # So few are left that listing them is quicker.
        return next((config for config in self._enumerated if config not in self.taken), None)
