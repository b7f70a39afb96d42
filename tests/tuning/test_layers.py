"""How the layers of a compiled graph share a budget, on the stand-in GPU."""

from collections import Counter

import amos_py as amos
from amos_py.evaluators._device_choice import choose_evaluator
from amos_py.pytorch import _supply
from amos_py.pytorch._options import BackendOptions
from amos_py.pytorch._supply import KernelRequest, supply
from amos_py.records._records import Records
from amos_py.search.schedulers._layers import LayerScheduler
from amos_py.search.schedulers._scheduler import Task
from amos_py.space._trial import Failure
from amos_py.tasks._options import Narrowing
from amos_py.tuning import _tune_layers
from amos_py.tuning._nearest import carried_over, nearest_winners
from amos_py.tuning._session import TimeLimit
from amos_py.tuning._stored import records_path, task_key
from amos_py.workers._pool import ProcessPool


def layer(m=64, n=64):
    return KernelRequest(f"dense:m={m},n={n},k=128", "fp16", "cuda:0")


def supplied(requests, **options):
    return list(supply(requests, BackendOptions(progress=False, **options)).values())


def widths(programs):
    return [program.output.shape[1] for program in programs]


def test_each_has_a_short_turn_before_the_costliest_gets_more_and_none_passes_its_trials():
    tasks = [Task(count, 10**6, "dense") for count in (1, 50, 2)]
    tasks[0].latencies_us = [10.0]
    scheduler, turns = LayerScheduler(tasks, 70, lambda: 0.0), []
    while turn := scheduler.next_turn():
        turns.append((turn.task.count, turn.trials))
        turn.task.latencies_us += [10.0] * turn.trials
        tasks[0].is_open = tasks[0].granted < 20  # Its space is small, and its trials go to no other.
    assert turns[:5] == [(50, 4), (2, 4), (1, 3), (50, 16), (50, 16)]
    assert [task.granted for task in tasks] == [20, 70, 70]


def test_first_turns_shrink_while_they_lag_behind_the_clock():
    tasks = [Task(1, 10**6, "dense") for _ in range(4)]
    scheduler, turns = LayerScheduler(tasks, 4, lambda: 0.6), []
    while turn := scheduler.next_turn():
        turns.append(turn.trials)
        turn.task.latencies_us += [10.0] * turn.trials
    assert turns == [1, 1, 4, 4, 3, 3]


def test_layers_take_turns_and_tune_resumes_their_runs(gpu):
    results = supplied([layer(n=32), layer(n=128), *[layer(n=64)] * 3], trials=10, time=1000)
    assert [each.origin for each in results] == ["search"] * 3
    assert widths(gpu.submitted)[:12] == [64] * 4 + [128] * 4 + [32] * 4
    assert Counter(widths(gpu.submitted)) == {32: 10, 64: 10, 128: 10}
    assert amos.tune(layer(n=32).workload, trials=12, progress=False).new_trials == 2
    assert [each.origin for each in supplied([layer(n=64)], trials=10, time=1000)] == ["records"]


def test_a_layer_from_the_records_needs_no_operator_until_one_is_asked_for(gpu, monkeypatch):
    request = layer(n=40)
    amos.tune(request.workload, trials=1, strategy="random", progress=False)
    with monkeypatch.context() as patch:
        patch.setattr("amos_py.operators._workload._build", None)  # It would import TVM.
        (result,) = supplied([request])
    assert result.origin == "records" and result.kernel.operator.name == request.workload


def test_a_distant_record_starts_a_search_but_serves_where_there_is_no_budget(gpu):
    amos.tune(layer(m=8).workload, trials=1, strategy="random", progress=False)
    assert supplied([layer(m=512)])[0].origin == "nearest record"
    evaluator, operator = choose_evaluator("cuda:0"), layer(m=512).operator()
    generator = evaluator.generator(operator, Narrowing())
    with Records(records_path(None)) as records:
        relatives = nearest_winners(records, task_key(operator, evaluator), any_epilogue=False)
    (start,) = carried_over(generator, relatives)

    gpu.submitted.clear()
    supplied([layer(m=512)], trials=9)
    assert len(gpu.submitted) == 9 and gpu.submitted[0].source == generator.plan(start).describe()


def test_when_the_time_is_gone_a_verified_trial_serves_and_a_layer_without_one_is_left(gpu, monkeypatch):
    gpu.jobs = 0  # The turns then do not overlap.
    monkeypatch.setattr(TimeLimit, "has_given_up", property(lambda _: 32 in widths(gpu.submitted)))
    gpu.trial_failure = lambda number: Failure.CRASH if number > 4 else None
    first, second = supplied([layer(n=128), layer(n=32)], trials=64, time=1000)
    assert first.kernel.program in gpu.submitted[:4] and not gpu.retimed
    assert "the time ran out" in str(second)


def test_an_untuned_kernel_serves_where_no_time_is_left_for_a_search(gpu, monkeypatch):
    amos.tune(layer(m=60).workload, trials=1, strategy="random", progress=False)
    assert supplied([layer(m=512)])[0].origin == "nearest record"
    monkeypatch.setattr(_supply, "_LEAST_GIVE_UP_SECONDS", 0)
    gpu.submitted.clear()
    kept, near = supplied([layer(m=512), layer(m=64)], trials=64, time=1e-9)
    assert kept.origin == "nearest record" and "the time ran out" in str(near) and not gpu.submitted


def test_near_records_are_finished_as_they_go_and_leave_the_rest_to_a_search(gpu, monkeypatch):
    sizes = (16, 32, 48, 64, 80)
    for n in sizes:
        amos.tune(layer(m=48, n=n).workload, trials=1, strategy="random", progress=False)
    gpu.retimed.clear()
    monkeypatch.setattr(TimeLimit, "seconds_left", property(lambda it: it.seconds - 600 * bool(gpu.retimed)))
    results = supplied([layer(n=n) for n in sizes], trials=2, time=1000)
    assert [each.origin for each in results] == ["nearest record"] * 2 + ["search"] * 3


def test_a_search_that_was_cut_off_at_its_start_goes_on_once_there_is_a_budget(gpu, monkeypatch):
    gpu.jobs = 0
    with monkeypatch.context() as patch:
        patch.setattr(TimeLimit, "seconds_left", 0)
        supplied([layer()], trials=8, time=1000)
    assert len(gpu.submitted) == 1 and supplied([layer()])[0].origin == "records"
    assert supplied([layer()], trials=8)[0].origin == "search" and len(gpu.submitted) == 8


def test_analytic_picks_are_the_same_from_workers(gpu, monkeypatch):
    pools = []
    monkeypatch.setattr(_tune_layers, "_LEAST_PICKS_FOR_WORKERS", 1)
    monkeypatch.setattr(_tune_layers, "ProcessPool", lambda size: pools.append(size) or ProcessPool(1))
    first, second = supplied([layer(n=32), layer(n=128)])
    assert pools
    assert first.origin == second.origin == "analytic model"
    alone = amos.tune(layer(n=128).workload, trials=0, fresh=True, progress=False)
    assert second.stored.winner.schedule == alone.schedule
