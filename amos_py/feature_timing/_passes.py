"""Runs one extractor over candidates: a warm-up, then each batch cold and once more."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..core._errors import InputError
from ..core._stage_timer import Kind, StageTimer

BATCH = 64
_WARM_UP_CANDIDATES = 4


def time_passes(
    timer: StageTimer,
    name: str,
    extract: Callable[[Sequence[Any]], Any],
    candidates: Sequence[Any],
    forget: Callable[[], None] | None,
) -> int:
    """Returns the length of a vector. Without `forget` there is no cache, and so no second pass."""
    lengths = set()

    def run(kind: Kind, batch: Sequence[Any]) -> None:
        with _no_collection(), timer.recording(name, kind):
            rows = extract(batch)
        lengths.add(_vector_length(name, rows, len(batch)))
        if len(lengths) > 1:
            raise InputError(
                f"{name} gave vectors of {min(lengths)} and of {max(lengths)}; keep to one length"
            )

    run("warm-up", candidates[:_WARM_UP_CANDIDATES])
    for first in range(0, len(candidates), BATCH):
        batch = candidates[first : first + BATCH]
        if forget:
            forget()
        run("cold", batch)
        if forget:
            run("cache hit", batch)
    return lengths.pop()


@contextmanager
def _no_collection() -> Iterator[None]:
    """As in timeit: one full collection outweighs a cheap extractor, and falls in a stage by chance."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _vector_length(name: str, rows: Any, count: int) -> int:
    try:
        table = np.asarray(rows, np.float64)
    except (TypeError, ValueError):
        table = np.empty(0)
    if table.ndim != 2 or len(table) != count or not table.size or not np.isfinite(table).all():
        raise InputError(f"{name} must return one row of finite numbers for each config, all of one length")
    return table.shape[1]
