import numpy as np
import pytest

import amos_py as amos
from amos_py import runtime
from amos_py.runtime import _compiler

DENSE = "dense:m=16,n=24,k=32"
QUICK = {"device": "model:h100", "strategy": "random", "trials": 8, "progress": False}


def random_halves(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(np.float16) for shape in shapes]


def test_a_model_device_gives_a_predicted_latency_and_a_kernel_that_computes():
    result = amos.tune(DENSE, **QUICK)
    assert (result.latency_source, result.verified) == ("predicted", True)
    assert result.latency_us == min(trial.latency_us for trial in result.trials)
    assert result.to_dict()["new_verified_trials"] == 0
    a, w = random_halves((16, 32), (24, 32))
    for kernel in (result.kernel, amos.load(DENSE, device="model:h100")):
        np.testing.assert_allclose(kernel.emulate(a, w), a.astype(float) @ w.astype(float).T, atol=0.02)


def test_a_seed_repeats_a_search():
    first, second = (
        amos.tune(DENSE, **QUICK | {"strategy": "auto", "trials": 20, "set": {"chains": 4}}, fresh=True)
        for _ in "12"
    )
    assert second.new_trials == 20
    assert first.trials == second.trials


def test_an_operator_of_ones_own_takes_its_inputs_in_the_order_given():
    from tvm import te

    x, y = te.placeholder((16, 32), "float16", "x"), te.placeholder((32, 8), "float16", "y")
    r = te.reduce_axis((0, 32), "r")
    z = te.compute(
        (16, 8), lambda i, j: te.sum(x[i, r].astype("float32") * y[r, j].astype("float32"), axis=r)
    )
    amos.tune(z, inputs=[y, x], **QUICK)
    x_array, y_array = random_halves((16, 32), (32, 8))
    output = amos.load(z, inputs=[y, x], device="model:h100").emulate(y_array, x_array)
    np.testing.assert_allclose(output, x_array.astype(float) @ y_array.astype(float), atol=1e-3)


def test_a_finalist_that_the_emulator_rejects_does_not_win(monkeypatch):
    verdicts = iter(["planted race", None])
    monkeypatch.setattr(runtime, "verify", lambda plan, sample: next(verdicts))
    result = amos.tune(DENSE, **QUICK)
    (rejected,) = [trial for trial in result.trials if trial.failure]
    assert rejected.reason == "planted race"
    assert rejected.schedule != result.schedule


def test_ctrl_c_before_the_emulator_has_run_stores_no_winner(monkeypatch):
    def press_ctrl_c(plan, sample):
        raise KeyboardInterrupt

    monkeypatch.setattr(runtime, "verify", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt) as caught:
        amos.tune(DENSE, **QUICK)
    assert not caught.value.result.verified
    with pytest.raises(amos.AmosError, match="before a kernel was verified"):
        _ = caught.value.result.kernel
    with pytest.raises(amos.InputError, match="tune it first"):
        amos.load(DENSE, device="model:h100")


@pytest.mark.parametrize(("frozen", "advice"), [(True, "give --frozen"), (False, "drop --frozen")])
def test_load_points_to_a_kernel_that_differs_only_in_being_frozen(tmp_path, frozen, advice):
    request = {"workload": "dense:m=16,n=16,k=16", "device": "model:a100", "db": tmp_path / "records.db"}
    with pytest.raises(amos.InputError, match=r"tune it first$"):
        amos.load(**request, frozen=not frozen)
    amos.tune(**request, frozen=frozen, trials=1, strategy="random")
    with pytest.raises(amos.InputError, match=advice):
        amos.load(**request, frozen=not frozen)


def test_without_nvrtc_it_tunes_and_says_that_nothing_was_compiled(monkeypatch):
    monkeypatch.setattr(_compiler, "_find_nvrtc", lambda: None)
    summary = amos.tune(DENSE, **QUICK).to_dict()
    assert summary["best"]["verified"]
    assert "Nothing was compiled" in summary["notes"][0]


def test_an_exception_in_the_emulator_fails_one_finalist(monkeypatch):
    calls = []

    def fail_once(plan, sample):
        calls.append(plan)
        if len(calls) == 1:
            raise OverflowError("planted")

    monkeypatch.setattr(runtime, "verify", fail_once)
    result = amos.tune(DENSE, **QUICK)
    (crashed,) = [trial for trial in result.trials if trial.failure]
    assert (crashed.failure, result.verified) == ("crash", True)
    assert crashed.reason.startswith("OverflowError: planted")
