"""An operator with two matrix products: the kernels of one product run the other without Tensor Cores."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from manual_pages import ROOT
from tvm import te

import amos_py as amos
from amos_py.hw_abstraction._devices import MODELS
from amos_py.operators import from_te, parse_workload
from amos_py.tasks import operator_warnings
from amos_py.tensorization_phases import CUDAScheduleGenerator, make_target
from amos_py.tensorization_phases.cuda._demand import demand_of

H100 = MODELS["h100"]


def product(x, name):
    size = int(x.shape[1])
    w, k = te.placeholder((size, size), "float16", f"w_{name}"), te.reduce_axis((0, size), "k")
    return te.compute(
        x.shape, lambda i, j: te.sum(x[i, k].astype("float32") * w[j, k].astype("float32"), axis=k), name
    )


def gated(size):
    x = te.placeholder((size, size), "float16", "x")
    gate, up = product(x, "gate"), product(x, "up")
    return te.compute(
        x.shape, lambda i, j: (gate[i, j] * te.sigmoid(gate[i, j]) * up[i, j]).astype("float16")
    )


def chained(size):
    hidden = product(te.placeholder((size, size), "float16", "x"), "hidden")
    return product(te.compute(hidden.shape, lambda i, j: te.max(hidden[i, j], 0.0).astype("float16")), "out")


def with_computed_weights(size):
    """Its first product reads only one tensor, as a Fourier transform or a running sum does."""
    x, k = te.placeholder((size, size), "float16", "x"), te.reduce_axis((0, size), "k")
    hidden = te.compute(
        x.shape, lambda i, j: te.sum(x[i, k].astype("float32") * ((j + k) % 3).astype("float32"), axis=k)
    )
    return product(te.compute(x.shape, lambda i, j: hidden[i, j].astype("float16")), "out")


@pytest.mark.parametrize("write", [gated, chained, with_computed_weights])
def test_both_products_count(write):
    operator = from_te(write(4096))
    assert operator.operations == 2 * 2 * 4096**3
    assert H100.floor_us(operator) == pytest.approx(1 + 4 * 4096**3 / 800e6)
    generator = CUDAScheduleGenerator(operator, H100)
    config = next(generator.space.solutions())
    all_ordinary_cores_us = 4096**3 / (H100.sm_count * 128) / H100.clock_ghz / 1e3
    assert demand_of(generator.plan(config)).pack_us > all_ordinary_cores_us


def with_wide_gates(size):
    """An fp16 instruction would round the factors of its second product."""
    x, wide = te.placeholder((size, size), "float16", "x"), te.placeholder((size, size), "float32", "wide")
    gate, up = product(x, "gate"), product(wide, "up")
    return te.compute(x.shape, lambda i, j: (gate[i, j] * up[i, j]).astype("float16"))


def test_the_user_is_warned(tmp_path, capsys):
    result = amos.tune(with_wide_gates(32), device="model:h100", trials=0, db=tmp_path / "records.db")
    (warning,) = result.warnings
    assert (
        "'up' is a second contraction, with 50% of the arithmetic, and runs without Tensor Cores" in warning
    )
    assert warning in capsys.readouterr().err


def test_the_warning_for_a_processor_names_no_tensor_cores():
    operator = parse_workload("gated_dense:m=16,n=16,k=16")
    on_the_cpu = SimpleNamespace(is_for_cpu=True, scratch=[each.result for each in operator.earlier])
    (warning,) = operator_warnings(operator, on_the_cpu)
    assert "runs without tensor instructions" in warning


def test_a_row_statistic_is_no_contraction():
    assert parse_workload("variance:m=64,k=96").operations == 2 * 64 * 96


@pytest.mark.parametrize("write", [gated, chained])
def test_a_released_run_is_emulated_and_goes_on(write, tmp_path):
    db = shutil.copy(ROOT / "tests/records/released/records-1-two-products.db", tmp_path)
    request = {"device": "model:h100", "db": db}
    kernel = amos.load(write(32), **request)
    inputs = [np.full(each.shape, 0.25, np.float16) for each in kernel.operator.inputs]
    due = 16 if write is chained else 4 / (1 + np.exp(-2))
    np.testing.assert_allclose(kernel.emulate(*inputs), due, rtol=1e-3)
    assert amos.tune(write(32), trials=3, strategy="random", progress=False, **request).new_trials == 1


def test_a_knob_of_one_products_kernels_still_finds_them():
    def knobs(**fixed):
        return {knob.name for knob in make_target(from_te(gated(32)), H100, fixed=fixed).space.knobs}

    assert "split_k" not in knobs() and "split_k" in knobs(split_k=[1])
