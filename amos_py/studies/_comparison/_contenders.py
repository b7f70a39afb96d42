"""The strategies of a comparison, each with its options."""

import importlib.util
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...core import InputError, install_hint
from ...search import STRATEGIES
from ...tasks import SearchOptions
from ...tensorization_phases import Target
from ...tuning import StrategyProposer
from ...workers import ProcessPool

_NEED_TORCH = ("pomo", "pomo-heron")


@dataclass(frozen=True)
class Contender:
    label: str  # as it was written, such as heron+keys=random
    strategy: str
    settings: Mapping[str, str]
    features: str | None = None  # None leaves it to the strategy, as for the next
    cost_model: str | None = None

    def start(
        self, generator: Target, prior: str, seed: int, workers: ProcessPool | None = None
    ) -> StrategyProposer:
        options = SearchOptions(
            strategy=self.strategy,
            settings=self.settings,
            prior=prior,
            seed=seed,
            features=self.features,
            cost_model=self.cost_model,
        )
        return StrategyProposer(generator, options, workers)

    def with_each(self, features: Sequence[str], cost_models: Sequence[str]) -> Iterator["Contender"]:
        """Yield it with each pair of an extractor and a model. A label names only the choices that vary."""
        for extractor, model in itertools.product([*features] or [""], [*cost_models] or [""]):
            varied = [name for name, rivals in ((extractor, features), (model, cost_models)) if rivals[1:]]
            label = f"{self.label} ({', '.join(varied)})" if varied else self.label
            yield replace(self, label=label, features=extractor or None, cost_model=model or None)


def choose_contenders(labels: Sequence[str]) -> tuple[list[Contender], list[str]]:
    """The notes name any strategies that are left out."""
    named = dict.fromkeys(each for label in labels for each in (STRATEGIES if label == "all" else [label]))
    contenders = [_contender(label) for label in named]
    left_out = [each.label for each in contenders if each.strategy in _NEED_TORCH]
    if not left_out or importlib.util.find_spec("torch"):
        return contenders, []
    note = f"Left out for want of PyTorch: {', '.join(left_out)}; {install_hint('torch')}."
    if len(left_out) == len(contenders):
        raise InputError(note)
    return [each for each in contenders if each.label not in left_out], [note]


def _contender(label: str) -> Contender:
    strategy, *pairs = re.split(r"\+(?=\w+=)", label)
    return Contender(label, strategy, dict(pair.split("=", 1) for pair in pairs))
