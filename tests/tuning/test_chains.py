"""The choice between an ordinary launch and the dependent ones."""

import time
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

import amos_py as amos
from amos_py.evaluators import choose_evaluator
from amos_py.operators import parse_workload
from amos_py.records import Records
from amos_py.runtime import Outcome
from amos_py.space import Failure
from amos_py.tasks import Workload
from amos_py.tuning import StoredKernel, TimeLimit, best_winner, fastest_in_a_chain

WORKLOAD = "dense:m=64,n=64,k=128"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    db = tmp_path_factory.mktemp("chains") / "records.db"
    fix = {"producers": 1}
    amos.tune(WORKLOAD, device="model:h100", trials=1, strategy="random", fix=fix, db=db, progress=False)
    operator, evaluator = parse_workload(WORKLOAD), choose_evaluator("model:h100")
    with Records(db) as records:
        return StoredKernel(
            Workload(WORKLOAD), evaluator.device, *best_winner(records, operator, evaluator, None)
        )


def card_that_measures(*latencies_us):
    """None is a wrong result. Trials beyond the latencies never end."""
    left = list(latencies_us)

    def submit(operator, plan, anew):
        future = Future()
        if left:
            program, latency_us = plan.build() if hasattr(plan, "build") else plan, left.pop(0)
            failure = None if latency_us else Failure.WRONG_RESULT
            future.set_result(Outcome(program=program, latency_us=latency_us, failure=failure))
        return future

    return SimpleNamespace(name_in_records="a card", chain_timer=SimpleNamespace(submit=submit))


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("AMOS_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize(
    ("latencies_us", "is_dependent", "prefetches"),
    [
        ((5, 4, 4.5), True, False),
        ((5, None, 4.5), True, True),
        ((5, 4.99, 6), False, False),
    ],
)
def test_the_fastest_right_one_wins_and_is_remembered(stored, latencies_us, is_dependent, prefetches):
    (program,) = fastest_in_a_chain([stored], card_that_measures(*latencies_us), TimeLimit())
    assert (program.launches[-1].is_dependent, "tma_prefetch" in program.source) == (is_dependent, prefetches)
    assert list(fastest_in_a_chain([stored], card_that_measures(1, 9, 0.1), TimeLimit())) == [program]


def test_a_kernel_that_the_time_does_not_reach_is_timed_by_the_next_compilation(stored):
    limit = TimeLimit(0.05, time.perf_counter())
    assert list(fastest_in_a_chain([stored], card_that_measures(), limit)) == [stored.winner.program]
    (program,) = fastest_in_a_chain([stored], card_that_measures(5, 4, 4.5), TimeLimit())
    assert program.launches[-1].is_dependent
