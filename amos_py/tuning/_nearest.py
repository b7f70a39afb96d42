"""A kernel for a new batch size or sequence length, from the records of the same layer at other sizes."""

import contextlib
import difflib
import math
import random
from collections.abc import Mapping, Sequence

from ..core import InputError
from ..evaluators import Evaluator, trial_of
from ..ir import Operator, WorkloadSpec
from ..operators import read_workload
from ..records import Records, Run, RunKey, TaskKey, Winner
from ..search import InOrderScheduler
from ..space import Config, ParamGenerator, Value
from ..tasks import Narrowing, build_generator
from ..tensorization_phases import GENERATOR_VERSION, Target
from ._finals import Finals
from ._proposer import ListProposer
from ._search import Search
from ._session import Session
from ._stored import task_key

NEAREST_STRATEGY = "nearest"
_MOST_RELATIVES = 2
_DESCENT_STEPS = 600
_MOST_CANDIDATES = 6
# The keys that follow the input, where the others follow the weights. Attention has its length in m, n and k.
_FREE_KEYS = {
    "dense": ("m",),
    "batch_matmul": ("b", "m", "n", "k"),
    "attention": ("b", "q", "kv"),
    "gated_dense": ("m",),
}
_FREE_IN_CONVOLUTIONS = ("n", "d", "h", "w")


def own_winner(runs: list[Run]) -> Winner | None:
    """The fastest that was not carried over from another size. A search's goes before an analytic pick."""
    winners = filter(None, (run.winner() for run in runs if run.key.strategy != NEAREST_STRATEGY))
    return min(
        winners, key=lambda each: (not each.trial_count, each.is_hurried, each.latency_us), default=None
    )


def nearest_winners(
    records: Records, task: TaskKey, *, any_epilogue: bool, most_size_ratio: float = math.inf
) -> list[Winner]:
    """The nearest first; analytic picks only where no relative has been searched."""
    wanted, relatives = read_workload(task.workload), []
    for other in records.tasks_beside(task):
        with contextlib.suppress(InputError):  # an operator of the user's own has no sizes to compare
            workload = read_workload(other.workload)
            is_alike = workload.epilogue == wanted.epilogue
            ratio = _size_ratio(wanted, workload)
            if (is_alike or any_epilogue) and ratio is not None and ratio <= most_size_ratio:
                relatives.append((ratio, not is_alike, other))
    relatives.sort(key=lambda each: each[:2])
    winners = list(filter(None, (own_winner(records.runs(other)) for *_, other in relatives)))
    return ([winner for winner in winners if winner.trial_count] or winners)[:_MOST_RELATIVES]


def _size_ratio(first: WorkloadSpec, second: WorkloadSpec) -> float | None:
    """The product of the factors, each above 1, by which their sizes differ. None if they are no relatives."""
    if first.kind != second.kind or first.keys.keys() != second.keys.keys():
        return None
    name = first.kind
    free = _FREE_IN_CONVOLUTIONS if "conv" in name else _FREE_KEYS.get(name, ())
    changed = {key for key in first.keys if first.keys[key] != second.keys[key]}
    if not changed <= set(free) or (name == "batch_matmul" and {"n", "k"} <= changed):
        return None
    pairs = [(first.keys[key], second.keys[key]) for key in changed]
    return math.prod(max(pair) / min(pair) for pair in pairs)


class Adaptation:
    """Making one submits its few trials, so those of several workloads compile side by side."""

    def __init__(
        self, operator: Operator, narrowing: Narrowing, relatives: list[Winner], evaluator: Evaluator
    ) -> None:
        self._operator = operator
        self._narrowing = narrowing
        self._evaluator = evaluator
        evaluator.start()
        self._generator = build_generator(operator, evaluator.device, narrowing)
        configs = _candidates(self._generator, carried_over(self._generator, relatives))
        self._futures = {config: evaluator.submit(self._generator, config) for config in configs}

    def finish(self, records: Records) -> Winner | None:
        """Store the trials, and the fastest that passes the finals. None if none does."""
        generator, evaluator = self._generator, self._evaluator
        search = Search(
            ListProposer(self._futures.keys), lambda batch: [self._futures[each] for each in batch]
        )
        scheduler = InOrderScheduler([search.task], _MOST_CANDIDATES, len(self._futures))
        finals = Finals(search, generator, evaluator, size=1)
        with Session([search], scheduler, finals=[finals]) as session:
            for _ in session.steps():
                search.raise_error()
        winner = finals.winner()
        key = RunKey(GENERATOR_VERSION, NEAREST_STRATEGY, 0, {}, self._narrowing.without_defaults())
        run = records.open_run(task_key(self._operator, evaluator), key, fresh=True)
        trials = [trial_of(generator.space.schedule(each), search.outcomes[each]) for each in self._futures]
        run.add_trials(trials, 0.0)
        if winner:
            run.add_winner(winner)
        return winner


def _candidates(generator: Target, starts: list[Config]) -> list[Config]:
    """The starts, then the best that the analytic model sees from there."""
    space, rng, found = generator.space, random.Random(0), []
    for config in starts:
        for _ in range(_DESCENT_STEPS):
            move = space.neighbour(config, rng)
            if move is not None and generator.predict_us(move) < generator.predict_us(config):
                found.append(config := move)
    return list(dict.fromkeys([*starts, *sorted(found, key=generator.predict_us)]))[:_MOST_CANDIDATES]


def carried_over(generator: Target, relatives: Sequence[Winner]) -> list[Config]:
    """The schedule of each, as nearly as this space holds it."""
    configs = (_nearest_config(generator, each.schedule) for each in relatives)
    return list(dict.fromkeys(config for config in configs if config is not None))


def _nearest_config(generator: Target, schedule: Mapping[str, Value]) -> Config | None:
    def prefer(knob: ParamGenerator) -> list[Value]:
        value = schedule.get(knob.name, knob.choices[0])
        if value in knob.rank:
            return knob.by_distance(value)
        return sorted(knob.choices, key=lambda choice: _unlikeness(choice, value))

    return generator.space.complete(prefer)


def _unlikeness(choice: Value, value: Value) -> int:
    """Names differ by their letters: a batch of one has the same mapping, less a loop."""
    if isinstance(choice, int) and isinstance(value, int):
        return abs(choice - value)
    return -round(1000 * difflib.SequenceMatcher(None, str(choice), str(value)).ratio())
