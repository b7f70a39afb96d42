"""Random schedules, spread over the choices that decide which code a kernel runs."""

import itertools
import random
from collections.abc import Iterator

from ..space import Config, Space, Value

SPREAD_KNOBS = ("intrinsic", "shape", "mapping")
REPEATS_BEFORE_GIVING_UP = 50  # a small space holds fewer schedules than were asked for
# Under a rare fixed knob, each of some thousand mappings could take the solver a second to rule out.
_REJECTIONS_BEFORE_ANY_WILL_DO = 300_000


def spread_samples(space: Space, rng: random.Random) -> Iterator[Config]:
    """Distinct schedules. DAGs take turns, and every DAG, shape and mapping is drawn early on if that is cheap."""
    undrawn = {name: _shuffled(space, name, rng) for name in SPREAD_KNOBS}
    dags = itertools.cycle(list(undrawn["intrinsic"]))
    seen: set[Config] = set()
    repeats, last_rejection = 0, space.rejections.total() + _REJECTIONS_BEFORE_ANY_WILL_DO
    for turn in itertools.count():
        if space.rejections.total() > last_rejection:
            undrawn = {name: [] for name in SPREAD_KNOBS}
        # One DAG may have most of the shapes, so a shape chooses the DAG only every other turn.
        leading = next((name for name in SPREAD_KNOBS if undrawn[name]), None)
        if leading is None or (turn % 2 and leading != "intrinsic"):
            config = _draw(space, rng, {"intrinsic": next(dags)}, undrawn)
        else:
            config = _draw(space, rng, {leading: undrawn[leading].pop()}, undrawn)
        if config is None or config in seen:
            repeats += not any(undrawn.values())
            if repeats > REPEATS_BEFORE_GIVING_UP:
                return
            continue
        repeats = 0
        seen.add(config)
        schedule = space.schedule(config)
        for name, values in undrawn.items():
            if schedule[name] in values:
                values.remove(schedule[name])
        yield config


def _draw(
    space: Space, rng: random.Random, required: dict[str, Value], undrawn: dict[str, list[Value]]
) -> Config | None:
    """A schedule with the required value, and with as many undrawn ones as go with it."""
    wished = [
        (name, rng.choice(values)) for name, values in undrawn.items() if values and name not in required
    ]
    for count in range(len(wished), -1, -1):
        for extra in itertools.combinations(wished, count):
            if (config := space.sample(rng, {**required, **dict(extra)})) is not None:
                return config
    return None


def _shuffled(space: Space, name: str, rng: random.Random) -> list[Value]:
    choices = space.knob(name).choices
    return rng.sample(choices, len(choices))
