"""Tune the layers of a compiled graph together, so that their compiling overlaps and they share the time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..core import AmosError, progress_bar
from ..evaluators import Evaluator
from ..records import Records, Winner
from ..search import LayerScheduler
from ..space import Config
from ..tasks import Narrowing, SearchOptions, Workload
from ..tensorization_phases import Target
from ..workers import ProcessPool
from ._nearest import carried_over
from ._session import TimeLimit
from ._tune import tune_together
from ._tuning import Tuning, find_analytic_picks

_LEAST_PICKS_FOR_WORKERS = 3  # A worker takes about as long to start as one pick does.
_OUT_OF_TIME = "the time ran out before it had a kernel; compile again to go on, or give more time"


class LayerSearch(NamedTuple):
    narrowing: Narrowing
    relatives: Sequence[Winner]  # It starts from their schedules.


def tune_layers(
    searches: Mapping[Workload, LayerSearch],
    evaluator: Evaluator,
    records: Records,
    options: SearchOptions,
    limit: TimeLimit,
    *,
    progress: bool,
) -> dict[Workload, AmosError]:
    """Store a kernel for each workload, and give the errors of those that got none.

    Each may have `options.trials` trials.
    """
    errors: dict[Workload, AmosError] = {}
    generators: dict[Workload, Target] = {}
    evaluator.start()
    for workload, search in searches.items():
        try:
            generators[workload] = evaluator.generator(evaluator.operator(workload), search.narrowing)
        except AmosError as error:
            errors[workload] = error

    tunings: list[Tuning] = []
    with progress_bar("amos sets up", len(generators), "workload", shown=progress) as bar:
        all_starts: Iterator[list[Config]]
        if options.trials:
            all_starts = (
                carried_over(generator, searches[each].relatives) for each, generator in generators.items()
            )
        else:
            all_starts = _analytic_picks(list(generators.values()), evaluator, options.seed)
        for workload, starts in zip(generators, all_starts, strict=True):
            narrowed = replace(options, narrowing=searches[workload].narrowing)
            try:
                tunings.append(Tuning(workload, evaluator, records, narrowed, starts=starts))
            except AmosError as error:
                errors[workload] = error
            bar.update()

    # The finals go in this order, and the time may end before the last.
    tunings.sort(key=lambda each: -each.workload.count * each.operator.operations)
    if unfinished := [each for each in tunings if not each.is_concluded]:
        tasks = [each.search.task for each in unfinished]
        spent_share = (lambda: 1 - limit.seconds_left / limit.seconds) if options.seconds else None
        scheduler = LayerScheduler(tasks, options.trials, spent_share)
        tune_together(unfinished, scheduler, limit, progress=progress)
    lacking = [each for each in tunings if not (each.result and each.result.verified)]
    return errors | {each.workload: each.error or AmosError(_OUT_OF_TIME) for each in lacking}


def _analytic_picks(generators: Sequence[Target], evaluator: Evaluator, seed: int) -> Iterator[list[Config]]:
    """Each takes seconds, so they are found side by side where there are cores to spare."""
    pick = partial(find_analytic_picks, seed=seed)
    if (size := min(len(generators), evaluator.jobs)) < _LEAST_PICKS_FOR_WORKERS:
        yield from map(pick, generators)
        return
    # The compile workers' cores are idle until the picks are known.
    with ProcessPool(size) as workers:
        for future in [workers.submit(pick, each) for each in generators]:
            yield future.result()
