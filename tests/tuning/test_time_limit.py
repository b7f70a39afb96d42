import json
import math
import sqlite3
from contextlib import closing
from unittest import mock

import pytest
from plans import generator_for

import amos_py as amos
from amos_py.cli import main
from amos_py.evaluators import _device_choice
from amos_py.evaluators._evaluator import Finalist
from amos_py.evaluators._predicted import PredictedEvaluator
from amos_py.ir._program import Program
from amos_py.runtime._outcome import Outcome
from amos_py.space._trial import Failure
from amos_py.tuning._finals import Finals

DENSE = "dense:m=64,n=128,k=256"
HURRIED = "passes, but is cut short"
QUICK = {"strategy": "random", "progress": False}
ON_A_MODEL = {**QUICK, "device": "model:h100"}


def network(folder, size):
    path = folder / "network.txt"
    path.write_text("".join(f"dense:m=64,n=64,k={64 * (1 + row)}\n" for row in range(size)))
    return path


@pytest.fixture
def emulations(monkeypatch, clock):
    """Lists the seconds and the failure of each one to come. The last stands for all that follow."""
    script = []

    def confirm(self, generator, finalists, deadline=None):
        config = finalists[0].config
        seconds, failure = script.pop(0) if script[1:] else script[0]
        operator = generator.plan(config).operator
        program = Program("", "sm_90a", operator.inputs, operator.output, (), ())
        verdict = {"is_cut_short": True} if failure == HURRIED else {"failure": failure}
        outcome = Outcome(generator.predict_us(config), program=program, run_seconds=seconds, **verdict)
        return clock.after(seconds, [outcome])

    monkeypatch.setattr(PredictedEvaluator, "confirm", confirm)
    return script


def interrupted_once(condition):
    collect = Finals.collect

    def interrupted(self, seconds_left):
        collect(self, seconds_left)
        if condition(self):
            raise KeyboardInterrupt

    return mock.patch.object(Finals, "collect", interrupted)


def test_the_finals_of_a_network_shrink_to_the_time_that_is_left(slow_finals, tmp_path):
    summary = amos.tune_network(network(tmp_path, 6), scheduler="round-robin", trials=10**6, time=10, **QUICK)
    assert summary["seconds"] == pytest.approx(10, rel=0.1)
    assert [task["best"]["verified"] for task in summary["tasks"]] == [True] * 6


def test_a_commands_start_up_counts(clock, slow_finals, monkeypatch, capsys):
    find_gpu = _device_choice.find_gpu
    monkeypatch.setattr(_device_choice, "find_gpu", lambda index: clock.sleep(2) or find_gpu(index))
    started = clock.perf_counter()
    assert main(["tune", DENSE, "--strategy=random", "--trials=1000000", "--time=8", "--json"]) == 0
    assert clock.perf_counter() - started == pytest.approx(8, rel=0.1)
    assert json.loads(capsys.readouterr().out)["seconds"] == pytest.approx(8, rel=0.1)


def test_a_slow_emulation_is_given_up_for_an_earlier_leader_and_made_up_for_later(emulations):
    emulations += [(0.1, None), (60, None)]
    result = amos.tune(DENSE, trials=200, time=8, **ON_A_MODEL)
    fastest_us = min(trial.latency_us for trial in result.trials)
    assert result.seconds == pytest.approx(8, rel=0.1)
    assert (result.verified, result.stopped_by) == (True, "time") and result.latency_us > fastest_us
    assert f"before a schedule of {fastest_us:.2f} us was verified" in result.warnings[0]

    emulations[:] = [(0.1, None)]
    again = amos.tune(DENSE, trials=len(result.trials), time=60, **ON_A_MODEL)
    assert (again.new_trials, again.latency_us, again.warnings) == (0, fastest_us, ())


def test_however_short_the_time_a_leader_that_the_emulator_rejects_does_not_win(emulations):
    emulations += [(0.1, Failure.WRONG_RESULT), (0.1, None)]
    result = amos.tune(DENSE, trials=10**6, time=0.01, **ON_A_MODEL)
    (rejected,) = [trial for trial in result.trials if trial.failure]
    assert result.verified and result.schedule != rejected.schedule
    assert "longer than --time 0.01" in result.to_dict()["notes"][-1]


def test_a_network_is_emulated_beside_its_search(emulations, tmp_path):
    emulations.append((2.5, None))
    summary = amos.tune_network(network(tmp_path, 4), trials=10**6, time=8, **ON_A_MODEL)
    assert summary["seconds"] == pytest.approx(8, rel=0.1)
    assert [task["best"]["verified"] for task in summary["tasks"]] == [True] * 4


def test_a_winner_from_the_emulators_worker_computes_and_brings_its_stages():
    result = amos.tune("dense:m=16,n=24,k=32", trials=4, time=60, jobs=2, profile=True, **ON_A_MODEL)
    assert result.latency_us == min(trial.latency_us for trial in result.trials)
    assert result.verified and "amos_main" in result.kernel.source
    assert ("emulator workers", "verify") in {
        (row["recording"], row["name"]) for row in result.profile["stages"]
    }


def test_a_check_that_the_limit_cuts_short_says_so_and_is_made_in_full_later():
    workload, flags = "dense:m=1024,n=512,k=32", {"trials": 4, "intrinsic": "wmma", **ON_A_MODEL}
    hurried = amos.tune(workload, time=0.01, **flags)
    assert hurried.verified and "before the emulator had checked its usual sample" in hurried.warnings[0]
    again = amos.tune(workload, **flags)
    assert (again.new_trials, again.schedule, again.warnings) == (0, hurried.schedule, ())


def test_a_hurried_winner_is_loaded_last_and_with_a_warning(emulations, capsys):
    emulations.append((0.1, HURRIED))
    hurried = amos.tune(DENSE, trials=64, time=1, **ON_A_MODEL)
    assert amos.load(DENSE, device="model:h100").plan.schedule._asdict() == hurried.schedule
    assert "cut its check short" in capsys.readouterr().err

    emulations[:] = [(0.1, None)]
    checked = amos.tune(DENSE, trials=1, time=60, seed=1, **ON_A_MODEL)
    assert checked.latency_us > hurried.latency_us
    assert amos.load(DENSE, device="model:h100").plan.schedule._asdict() == checked.schedule
    assert not capsys.readouterr().err


def test_a_hurried_winner_that_the_full_check_rejects_does_not_win(emulations):
    emulations += [(0.1, HURRIED), (0.1, Failure.WRONG_RESULT), (0.1, None)]
    result = amos.tune(DENSE, trials=8, time=60, **ON_A_MODEL)
    (rejected,) = [trial for trial in result.trials if trial.failure]
    assert result.schedule != rejected.schedule and not result.warnings
    emulations[:] = [(0.1, HURRIED), (0.1, Failure.WRONG_RESULT), (60, None)]
    with pytest.raises(KeyboardInterrupt) as caught, interrupted_once(lambda finals: finals.rejected):
        amos.tune(DENSE, trials=8, time=60, fresh=True, **ON_A_MODEL)
    assert not caught.value.result.verified


def test_a_python_calls_start_up_counts(gpu, clock, monkeypatch):
    find_gpu = _device_choice.find_gpu
    monkeypatch.setattr(_device_choice, "find_gpu", lambda index: clock.sleep(1) or find_gpu(index))
    assert amos.tune(DENSE, trials=2, **QUICK).seconds > 1


def test_a_sitting_with_no_time_for_a_trial_keeps_the_winner(gpu, tmp_path):
    db = tmp_path / "records.db"
    first = amos.tune(DENSE, trials=40, db=db, **QUICK)
    again = amos.tune(DENSE, trials=80, time=1e-6, db=db, **QUICK)
    assert (again.new_trials, again.schedule) == (0, first.schedule)
    with closing(sqlite3.connect(db)) as records:
        assert records.execute("SELECT count(*) FROM winners").fetchone() == (1,)


def test_ctrl_c_keeps_a_leader_that_the_emulator_has_passed(emulations):
    emulations.append((0.1, None))
    with pytest.raises(KeyboardInterrupt) as caught, interrupted_once(lambda finals: finals.winner()):
        amos.tune(DENSE, trials=10**6, time=60, fresh=True, **ON_A_MODEL)
    assert (caught.value.result.verified, caught.value.result.stopped_by) == (True, "interrupt")


def test_one_job_emulates_in_a_worker_too():
    evaluator = _device_choice.choose_evaluator("model:h100", 1)
    generator = generator_for(DENSE)
    assert not evaluator.confirm(
        generator, [Finalist(next(generator.space.solutions()), None)], math.inf
    ).done()
    evaluator.cancel_pending()
