"""One contract for every strategy."""

import statistics
from collections import Counter
from functools import partial

import pytest
from toy_search import QUICK, bowl, latency_us, make, make_space, search

from amos_py import InputError
from amos_py.search import STRATEGIES, make_strategy
from amos_py.space._knobs import CDParamGenerator
from amos_py.space._space import Space
from amos_py.space._trial import Trial

LEARNERS = {name: partial(make, name) for name in STRATEGIES if name not in ("random", "prior-only")}
MAKERS = {
    **{name: partial(make, name) for name in STRATEGIES},
    "amos as released": partial(make, "amos", release="true"),
    "heron with random keys": partial(make, "heron", keys="random"),
    "pomo untrained": partial(make, "pomo", policy="untrained", steps="1", baseline="all"),
}
MAKERS |= {f"{name}, no prior": partial(maker, prior=None) for name, maker in MAKERS.items()}
every_strategy = pytest.mark.parametrize("maker", MAKERS.values(), ids=list(MAKERS))


@every_strategy
def test_proposals_are_valid_new_and_repeatable(maker):
    space = make_space()
    tried = search(maker(space), 4)
    assert len(set(tried)) == 48
    assert all(space.config(space.schedule(config)) == config for config in tried)
    assert tried == search(maker(make_space()), 4)
    assert tried != search(maker(space, seed=1), 4)


@every_strategy
def test_resumes_without_repeating(maker):
    space = make_space()
    earlier = search(maker(space), 2)
    resumed = maker(space)
    resumed.tell([Trial(space.schedule(config), latency_us(config)) for config in earlier])
    assert set(search(resumed, 2)).isdisjoint(earlier)


@every_strategy
def test_survives_rounds_in_which_every_trial_fails(maker):
    assert len(set(search(maker(make_space()), 3, lambda config: None))) == 36


@every_strategy
def test_ends_when_the_space_is_used_up(maker):
    space = make_space(3)
    strategy = maker(space)
    assert sorted(search(strategy, 8)) == sorted(space.solutions())
    assert strategy.ask(4) == []


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("size", [1, 30])
def test_needs_no_particular_knob(name, size):
    space = Space([CDParamGenerator("x", range(size))], [], [])
    maker = MAKERS[name]
    prior = None if "prior" in maker.keywords else lambda config: 1.0 + config[0]
    strategy = maker(space, prior=prior, features=list)
    assert sorted(search(strategy, 3, lambda config: 5.0)) == sorted(space.solutions())


def test_auto_anneals_as_amos_does_once_an_option_of_the_annealing_is_set():
    annealed = search(make("amos", make_space()), 3)
    assert search(make("auto", make_space(), **QUICK["amos"]), 3) == annealed
    assert search(make("auto", make_space(), exploration="0.3"), 3) != annealed


def test_auto_hurries_to_a_first_batch_of_a_few_trials():
    def points_seen(count):
        seen = set()
        make("auto", make_space(), prior=lambda config: seen.add(config) or bowl(config, (7, 7, 6))).ask(
            count
        )
        return len(seen)

    assert points_seen(4) < 0.75 * points_seen(5)


def test_annealing_starts_from_the_priors_best():
    assert make("amos", make_space()).ask(4)[0] == ("good", 7, 7, 6)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(
    "prior", [None, lambda config: bowl(config, (4, 12, 3))], ids=["no prior", "misleading prior"]
)
def test_beats_random_on_a_learnable_space(name, prior):
    def best_us(name):
        return statistics.mean(
            min(map(latency_us, search(make(name, make_space(), seed, prior), 10))) for seed in range(4)
        )

    assert best_us(name) < best_us("random")


@pytest.mark.parametrize("name", [*LEARNERS, "amos as released", "prior-only"])
def test_a_true_prior_improves_the_first_batch(name):
    def typical_us(prior):
        return statistics.geometric_mean(map(latency_us, MAKERS[name](make_space(), prior=prior).ask(24)))

    assert typical_us(latency_us) < 0.8 * typical_us(None)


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
        ("amos", {"temperature": "nan"}, "positive"),
        ("amos", {"release": "maybe"}, "true or false; its default is False"),
        ("heron", {"keys": "best"}, "one of importance, random"),
        ("gta", {"pair_share": "20"}, "from 0 to 1"),
    ],
)
def test_bad_names_and_options(name, options, message):
    with pytest.raises(InputError, match=message):
        make_strategy(name, make_space(), seed=0, features=list, prior=None, options=options)
