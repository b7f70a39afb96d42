"""One contract for every strategy."""

import math
import statistics
from collections import Counter

import pytest

from amos_py import InputError
from amos_py.core._constraints import AtMost, Product
from amos_py.core._space import Space
from amos_py.core._trial import Failure, Trial
from amos_py.search import STRATEGIES, CDParamGenerator, ParamGenerator, make_strategy

PENALTIES = {"good": 1.0, "fair": 1.06, "poor": 2.0}
QUICK = {"chains": "8", "steps": "12", "first_steps": "24"}
every_strategy = pytest.mark.parametrize("name", STRATEGIES)


def make_space(size=16):
    knobs = [
        ParamGenerator("mapping", PENALTIES),
        *(CDParamGenerator(axis, range(1, size + 1)) for axis in "xyz"),
    ]
    return Space(knobs, [Product("area", ("x", "y"))], [AtMost("too large", ("area",), size * size // 2)])


def bowl(config, centre):
    return PENALTIES[config[0]] * (
        1 + sum(math.log(value / best) ** 2 for value, best in zip(config[1:], centre, strict=True))
    )


def latency_us(config):
    return bowl(config, (11, 5, 9))


def make(name, space, seed=0, prior=lambda config: bowl(config, (7, 7, 6))):
    def features(config):
        return [PENALTIES[config[0]], *config[1:]]

    return make_strategy(
        name, space, seed=seed, features=features, prior=prior, options={} if name == "random" else QUICK
    )


def search(strategy, rounds, measure=latency_us):
    tried = []
    for _ in range(rounds):
        batch = strategy.ask(12)
        latencies = [measure(config) for config in batch]
        schedules = map(strategy.space.schedule, batch)
        strategy.tell(
            [
                Trial(schedule, us, None if us else Failure.CRASH)
                for schedule, us in zip(schedules, latencies, strict=True)
            ]
        )
        tried += batch
    return tried


@every_strategy
def test_proposals_are_valid_new_and_repeatable(name):
    space = make_space()
    tried = search(make(name, space), 4)
    assert len(set(tried)) == 48
    assert all(space.config(space.schedule(config)) == config for config in tried)
    assert tried == search(make(name, make_space()), 4)
    assert tried != search(make(name, space, seed=1), 4)


@every_strategy
def test_resumes_without_repeating(name):
    space = make_space()
    earlier = search(make(name, space), 2)
    resumed = make(name, space)
    resumed.tell([Trial(space.schedule(config), latency_us(config)) for config in earlier])
    assert set(search(resumed, 2)).isdisjoint(earlier)


@every_strategy
def test_survives_rounds_in_which_every_trial_fails(name):
    assert len(set(search(make(name, make_space()), 3, lambda config: None))) == 36


@every_strategy
def test_ends_when_the_space_is_used_up(name):
    space = make_space(3)
    strategy = make(name, space)
    assert sorted(search(strategy, 8)) == sorted(space.solutions())
    assert strategy.ask(4) == []


def test_annealing_starts_from_the_priors_best():
    assert make("amos", make_space()).ask(4)[0] == ("good", 7, 7, 6)


@pytest.mark.parametrize(
    "prior", [None, lambda config: bowl(config, (4, 12, 3))], ids=["no prior", "misleading prior"]
)
def test_annealing_learns_from_its_trials(prior):
    def best(name):
        return statistics.mean(
            min(map(latency_us, search(make(name, make_space(), seed, prior), 10))) for seed in range(4)
        )

    assert best("amos") < best("random")


def test_trials_are_shared_among_mappings_by_their_promise():
    counts = Counter(config[0] for config in search(make("amos", make_space(), prior=latency_us), 6))
    assert counts["good"] > counts["fair"] > counts["poor"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("anneal", {}, "unknown strategy"),
        ("amos", {"heat": "1"}, "no option 'heat'"),
        ("amos", {"chains": "1.5"}, "whole number"),
        ("amos", {"temperature": "0"}, "positive"),
    ],
)
def test_bad_names_and_options(name, options, message):
    with pytest.raises(InputError, match=message):
        make_strategy(name, make_space(), seed=0, features=list, prior=None, options=options)
