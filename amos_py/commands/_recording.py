"""One space on its way into a file: which points it wants, and what has come of them."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ..core import AmosError, InputError, require_format, require_writable
from ..evaluators import Evaluator
from ..recorded import Measurement, Origin, RecordedSpace, StatedCheck, load_space, save_space, space_name
from ..reference import require_defined
from ..runtime import Outcome
from ..space import Config, LatencySource, ParamGenerator, Space
from ..tasks import Narrowing, Workload, build_generator, require_integer
from ..tensorization_phases import GENERATOR_VERSION, RESUMED_VERSIONS
from ..tuning import HOPELESS_AFTER_FAILURES, Finals, ListProposer, Results, Search

MOST_POINTS = 100_000  # two hours of measuring
RETIMED_POINTS, _RETIMED_OF_A_SAMPLE = 16, 5
REASON_CHARACTERS = 200
_REPEATS_BEFORE_LISTING = 200


@dataclass(frozen=True)
class SpaceRequest:
    workload: Workload
    narrowing: Narrowing = field(default_factory=Narrowing)
    sample: int | None = None  # None for every point
    seed: int = 0
    whole: int | None = None  # A whole space is to have so many points.

    def __post_init__(self) -> None:
        require_integer("seed", self.seed, least=0)
        if self.sample is not None and self.whole is not None:
            raise InputError("--sample takes random points alone, and --whole searched ones too; drop one")
        for flag, count in (("sample", self.sample), ("whole", self.whole)):
            if count is not None:
                require_integer(flag, count, least=1)
                if count > MOST_POINTS:
                    raise InputError(f"--{flag} is {count}; give {MOST_POINTS} or fewer")


def wanted_configs(space: Space, request: SpaceRequest) -> list[Config]:
    """The order is random, so that an unfinished recording is a fair sample and no drift follows a knob."""
    if count := request.sample or request.whole:
        return random_points(space, request.seed, count)
    configs = list(islice(space.solutions(), MOST_POINTS + 1))
    if len(configs) > MOST_POINTS:
        raise InputError(
            f"the space has over {MOST_POINTS} points; narrow it with --fix, or take a --sample or --whole"
        )
    return random.Random(request.seed).sample(configs, len(configs))


def random_points(space: Space, seed: int, count: int, taken: Collection[Config] = ()) -> list[Config]:
    """Draw distinct points that are not taken. There are fewer than `count` only if the space runs out."""
    rng = random.Random(seed)
    drawn: dict[Config, None] = {}
    seen: set[Config] = set()
    repeats = 0
    while len(drawn) < count and repeats < _REPEATS_BEFORE_LISTING:
        config = space.sample(rng)
        repeats = repeats + 1 if config is None or config in seen else 0
        if config is not None:
            seen.add(config)
            if config not in taken:
                drawn[config] = None
    rest = (config for config in space.solutions() if config not in drawn and config not in taken)
    return [*drawn, *islice(rest, count - len(drawn))]


class BaseRecording(ABC):
    """A session drives its `search`, and then its `finals` if it has any.

    It resumes from the file at `path`, and refuses one that holds anything else.
    """

    search: Search
    finals: Finals | None = None
    points: dict[Config, Any]
    wanted_count: int
    round_number = 0
    _saved_points: dict[Config, Any]

    def __init__(self, request: SpaceRequest, path: Path, evaluator: Evaluator) -> None:
        require_format(path, "json.xz", "xz", "json")
        require_writable(path)
        self.path = path
        self.name = space_name(path)
        self.operator = operator = evaluator.operator(request.workload)
        require_defined(operator)
        self._request = request
        self._evaluator = evaluator
        self._origin = Origin(
            workload=operator.name,
            dtype=operator.dtype,
            accumulate=operator.accumulate,
            out_dtype=operator.output.dtype,
            narrowing=request.narrowing.without_defaults(),
            sample=request.sample,
            seed=request.seed,
            card=asdict(evaluator.device),
            latency_source=evaluator.source,
            generator_version=GENERATOR_VERSION,
            frozen=operator.is_frozen,
        )
        self.generator = build_generator(operator, evaluator.device, request.narrowing)
        self.missing_count: int | None = None  # This is known once its turn has come.
        self.new_points = 0

    @property
    def is_between_rounds(self) -> bool:
        """Whether its next points depend on the results of all its earlier ones."""
        return False

    @abstractmethod
    def take_retimed(self) -> None:
        """Keep any second timings that have come in, beside those of the trials."""

    @abstractmethod
    def _write(self) -> None: ...

    @abstractmethod
    def _best_us(self) -> float | None: ...

    def _is_complete(self) -> bool:
        return self._has_every_point()

    def save(self) -> None:
        """A file of failures alone is not written: it tells of a broken machine, and would block a new try."""
        if self.points != self._saved_points and self._has_success():
            self._write()
            self._saved_points = dict(self.points)

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "file": str(self.path),
            "workload": self.operator.name,
            "dtype": self.operator.dtype,
            "points": len(self.points),
            "wanted_points": self.wanted_count,
            "new_points": self.new_points,
            "failed": sum(bool(point.failure) for point in self.points.values()),
            "complete": self._is_complete(),
            "best_us": self._best_us(),
            "bytes": self.path.stat().st_size if self.path.exists() else 0,
        }

    def _has_every_point(self) -> bool:
        return 0 < len(self.points) == self.wanted_count

    def _has_success(self) -> bool:
        return any(point.latency_us for point in self.points.values())

    def _require_hope(self) -> None:
        if len(self.points) >= min(HOPELESS_AFTER_FAILURES, self.wanted_count) and not self._has_success():
            first = next(iter(self.points.values()))
            raise AmosError(
                f"all {len(self.points)} trials of {self.name} failed, the first with {first.failure} "
                f"({' '.join(first.reason.split())}); run `amos doctor`"
            )

    def _go_on_from(self, origin: Origin, knobs: Sequence[ParamGenerator]) -> None:
        """A recording keeps the space with which it began. A file of any other space is refused."""
        if (version := origin.generator_version) in RESUMED_VERSIONS:
            self._origin = replace(self._origin, generator_version=version)
            self.generator = self.generator.as_of(version)
        before, now = asdict(origin), asdict(self._origin)
        if differing := [name.replace("_", " ") for name in now if before[name] != now[name]]:
            raise self._refusal(" and ".join(differing))
        stored, todays = (
            [(knob.name, knob.choices) for knob in each] for each in (knobs, self.generator.space.knobs)
        )
        if stored != todays:
            raise self._refusal("knobs or features")

    def _refusal(self, difference: str) -> InputError:
        return InputError(
            f"{self.path} holds a recording that differs in its {difference}; name another file"
        )


class Recording(BaseRecording):
    """It lists its points beforehand: all those of a sub-space, or a random sample."""

    points: dict[Config, Measurement]

    def __init__(self, request: SpaceRequest, path: Path, evaluator: Evaluator) -> None:
        super().__init__(request, path, evaluator)
        self._earlier = self._load_earlier() if path.exists() else None
        self.points = dict(self._earlier.points) if self._earlier else {}
        self._saved_points = dict(self.points)
        self.wanted_count = self._earlier.wanted_points if self._earlier else 0
        self.search = Search(
            ListProposer(self._list_missing),
            partial(map, partial(evaluator.submit, self.generator)),
            self._add,
            earlier={
                config: Outcome(point.latency_us, point.failure) for config, point in self.points.items()
            },
        )
        size = RETIMED_POINTS if request.sample is None else _RETIMED_OF_A_SAMPLE
        self.finals = (
            Finals(self.search, self.generator, evaluator, size=size) if self._needs_retiming() else None
        )

    def take_retimed(self) -> None:
        """Once the finals are over, keep their latencies beside those of the trials."""
        if self.finals and self.finals.is_over:
            for config, latency_us in self.finals.fresh_us.items():
                self.points[config] = self.points[config]._replace(retimed_us=latency_us)
            self.finals = None
            try:
                self.save()
            except AmosError as error:
                self.search.fail(error)

    def _list_missing(self) -> list[Config]:
        """This lists the space, which takes seconds, unless the file has every point."""
        missing = []
        if not self._has_every_point():
            wanted = wanted_configs(self.generator.space, self._request)
            if not self.points.keys() <= set(wanted):
                raise self._refusal("schedules")
            self.wanted_count = len(wanted)
            missing = [config for config in wanted if config not in self.points]
        self.missing_count = len(missing)
        return missing

    def _add(self, results: Results) -> None:
        for config, outcome in results:
            reason = outcome.reason[:REASON_CHARACTERS]
            if point := self.points.get(config):  # it has failed in the finals
                self.points[config] = point._replace(latency_us=None, failure=outcome.failure, reason=reason)
                continue
            self.new_points += 1
            self.points[config] = Measurement(
                latency_us=None if outcome.failure else outcome.latency_us,
                failure=outcome.failure,
                reason=reason,
                compile_seconds=outcome.compile_seconds,
                run_seconds=outcome.run_seconds,
                retimed_us=None,
                predicted_us=self.generator.predict_us(config),
                features=tuple(map(float, self.generator.features(config))),
            )
        self._require_hope()
        if self._has_every_point():
            self.save()

    def _needs_retiming(self) -> bool:
        """Measured points end with finals, in which the fastest are timed together."""
        is_measured = self._origin.latency_source == LatencySource.MEASURED
        return is_measured and not any(point.retimed_us for point in self.points.values())

    def recorded(self) -> RecordedSpace:
        space = self.generator.space
        return RecordedSpace(
            name=self.name,
            origin=self._origin,
            knobs=space.knobs,
            definitions=space.definitions,
            checks=[StatedCheck.of(check) for check in space.checks],
            feature_names=list(self.generator.feature_names),
            points=dict(self.points),
            wanted_points=self.wanted_count,
            jobs=max(self._evaluator.jobs, 1),
        )

    def _write(self) -> None:
        save_space(self.recorded(), self.path)

    def _best_us(self) -> float | None:
        return min(self.recorded().settled_us.values(), default=None)

    def _is_complete(self) -> bool:
        return self._has_every_point() and not self._needs_retiming()

    def _load_earlier(self) -> RecordedSpace:
        earlier = load_space(self.path.absolute())
        self._go_on_from(earlier.origin, earlier.knobs)
        if earlier.feature_names != list(self.generator.feature_names):
            raise self._refusal("knobs or features")
        return earlier
