import _thread
import gc
import sys
import time

import pytest

import amos_py as amos
from amos_py.evaluators import _measured
from amos_py.runtime._cuda._discovery import Capacity
from amos_py.space._trial import Failure
from amos_py.tuning import _stored
from amos_py.tuning._interpreter import search_settings

DENSE = "dense:m=64,n=128,k=256"


def tune(**flags):
    return amos.tune(DENSE, **{"strategy": "random", "progress": False, **flags})


def test_the_reported_latency_is_a_fresh_one_of_the_best_finalist(gpu):
    result = tune(trials=40)
    assert (len(result.trials), result.new_trials, len(gpu.submitted)) == (40, 40, 40)
    assert len({str(trial.schedule) for trial in result.trials}) == 40
    assert sorted(map(gpu.latency_us, gpu.retimed)) == sorted(map(gpu.latency_us, gpu.submitted))[:5]
    assert result.latency_us == min(map(gpu.latency_us, gpu.submitted))
    assert result.latency_us > min(trial.latency_us for trial in result.trials)
    assert (result.latency_source, result.verified) == ("measured", True)
    assert gpu.latency_us(result.kernel.program) == result.latency_us


def test_the_next_batch_is_asked_for_while_earlier_ones_are_in_flight(gpu):
    gpu.trial_seconds = 0.08
    tune(trials=48)
    assert min(gpu.in_flight_at_finish[4:32]) >= 2
    assert max(gpu.in_flight_at_finish) <= 24


def test_the_default_strategy_works_with_results_that_lag(gpu):
    gpu.trial_failure = lambda number: Failure.TIMEOUT if number % 5 == 0 else None
    summary = tune(trials=40, strategy="auto", set={"chains": 4}).to_dict()
    assert (summary["trials"], summary["failed"], summary["new_verified_trials"]) == (40, 8, 32)
    assert summary["failures"] == [{"failure": "timeout", "count": 8, "first_reason": "planted timeout"}]
    assert summary["stage_seconds"]["compile"] == pytest.approx(40 * 0.25)


def test_a_run_resumes_and_a_complete_one_touches_no_gpu(gpu):
    first = tune(trials=10)
    second = tune(trials=24)
    assert (second.new_trials, second.trials[:10]) == (14, first.trials)
    assert len({str(trial.schedule) for trial in second.trials}) == 24
    work = len(gpu.submitted), len(gpu.retimed)
    third = tune(trials=24)
    assert (third.new_trials, third.latency_us, third.schedule) == (0, second.latency_us, second.schedule)
    assert (len(gpu.submitted), len(gpu.retimed)) == work
    assert gpu.starts == 1


@pytest.mark.parametrize(
    "change", [{"fresh": True}, {"seed": 1}, {"prior": "none"}, {"intrinsic": "wmma"}, {"out_dtype": "fp32"}]
)
def test_another_request_starts_another_run(gpu, change):
    tune(trials=3)
    assert tune(trials=3, **change).new_trials == 3


def test_finalists_that_fail_do_not_win_now_or_later(gpu):
    gpu.final_failure = lambda number: Failure.WRONG_RESULT if number <= 6 else None
    result = tune(trials=40)
    assert result.latency_us == sorted(map(gpu.latency_us, gpu.submitted[:40]))[6]
    assert [trial.reason for trial in result.trials if trial.failure] == ["planted late"] * 6
    assert amos.load(DENSE).program == gpu.retimed[6]


def test_when_every_trial_fails_it_stops_early_with_the_commonest_cause(gpu):
    gpu.trial_failure = lambda number: Failure.ILLEGAL_ACCESS if number % 4 else Failure.TIMEOUT
    with pytest.raises(amos.AmosError, match=r"trials failed.*planted illegal-access"):
        tune(trials=256)
    assert len(gpu.submitted) <= 64
    with pytest.raises(amos.InputError, match="tune it first"):
        amos.load(DENSE)


def test_a_workload_past_the_cards_memory_is_refused_before_any_proposal(gpu, monkeypatch):
    monkeypatch.setattr(_measured, "find_capacity", lambda index: Capacity(1 << 30, is_exclusive=False))
    with pytest.raises(amos.InputError, match=r"and the card has 1\.0 GiB"):
        amos.tune("dense:m=32768,n=32768,k=64")
    assert gpu.submitted == []


def test_with_no_trials_the_analytic_model_picks_and_falls_to_its_next_pick(gpu):
    gpu.trial_failure = lambda number: Failure.COMPILE_ERROR if number == 1 else None
    result = tune(trials=0)
    assert gpu.retimed == gpu.submitted[1:] == [result.kernel.program]
    assert result.latency_us == gpu.latency_us(gpu.retimed[0])
    assert [trial.failure for trial in result.trials] == [Failure.COMPILE_ERROR]
    assert tune(trials=3).new_trials == 3


def test_the_time_limit_is_kept_and_the_interpreter_left_as_it_was(clock, slow_finals):
    clock.trial_seconds = 0.004
    interpreter = sys.getswitchinterval(), gc.get_threshold()
    with search_settings:  # An earlier test's search may have left them on.
        assert sys.getswitchinterval() != interpreter[0] and gc.get_threshold() != interpreter[1]
    result = tune(trials=1000, time=1.5)
    assert (sys.getswitchinterval(), gc.get_threshold()) == interpreter
    assert result.stopped_by == "time"
    assert result.seconds == pytest.approx(1.5, rel=0.1)


def test_a_space_that_is_used_up_ends_the_run_for_good(gpu):
    schedule = tune(trials=1).schedule
    result = tune(fix=schedule)
    assert (result.schedule, result.new_trials, result.stopped_by) == (schedule, 1, "space")
    retimed = len(gpu.retimed)
    assert tune(fix={knob: [str(value)] for knob, value in schedule.items()}).new_trials == 0
    assert len(gpu.retimed) == retimed


def test_ctrl_c_keeps_the_best_so_far_and_the_run_resumes(gpu):
    pressed = []

    def press_ctrl_c(number):
        if number == 20:
            pressed.append(time.perf_counter())
            _thread.interrupt_main()

    gpu.trial_failure, gpu.trial_seconds = press_ctrl_c, 0.02
    with pytest.raises(KeyboardInterrupt) as caught:
        tune(trials=256)
    assert time.perf_counter() - pressed[0] < 2
    result = caught.value.result
    assert (result.stopped_by, result.verified, gpu.retimed) == ("interrupt", True, [])
    assert gpu.latency_us(amos.load(DENSE).program) * gpu.SEARCH_FLATTERY == result.latency_us

    resumed = tune(trials=len(result.trials))
    assert (resumed.new_trials, resumed.stopped_by) == (0, "trials")
    assert resumed.latency_us > result.latency_us


def test_load_takes_the_fastest_winner_of_this_device_and_family(gpu):
    results = {family: tune(trials=3, intrinsic=family) for family in ("wmma", "mma", "wgmma")}
    assert gpu.latency_us(amos.load(DENSE).program) == min(each.latency_us for each in results.values())
    for family, result in results.items():
        assert amos.load("DENSE:k=256,n=128,m=64", intrinsic=family).program == result.kernel.program
    with pytest.raises(amos.InputError, match="predicted"):
        amos.load(DENSE, device="model:h100")


def test_a_winner_still_loads_after_the_generator_changes(gpu, monkeypatch):
    kernel = tune(trials=2).kernel
    monkeypatch.setattr(_stored, "GENERATOR_VERSION", _stored.GENERATOR_VERSION + 1)
    monkeypatch.setattr(_stored, "RESUMED_VERSIONS", [_stored.GENERATOR_VERSION])
    monkeypatch.setattr(
        "amos_py.tensorization_phases.CUDAScheduleGenerator.stored_config", lambda *arguments: None
    )
    loaded = amos.load(DENSE)
    assert (loaded.program, loaded.plan) == (kernel.program, None)
    assert kernel.plan is not None
    assert tune(trials=2).new_trials == 2
