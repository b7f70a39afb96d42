"""No intermediate overflows or vanishes where the result is finite, and each activation is PyTorch's."""

import numpy as np
import pytest

from amos_py import InputError
from amos_py.hw_abstraction._devices import MODELS
from amos_py.ir._arrays import convert, numpy_dtype
from amos_py.operators import parse_workload
from amos_py.operators._epilogue import EPILOGUE_STEPS
from amos_py.reference._reference import count_wrong, reference
from amos_py.runtime._emulator import emulate, verify
from amos_py.tensorization_phases import CUDAScheduleGenerator


def plan_of(workload, *types, **knobs):
    fixed = {name: [value] for name, value in knobs.items()}
    generator = CUDAScheduleGenerator(parse_workload(workload, *types), MODELS["h100"], fixed=fixed)
    return generator.plan(next(generator.space.solutions()))


def hard_rows(k, smallest, largest, dtype):
    """One outlier first and last, equal deviations, noise, and noise around a large mean, at each scale."""
    rng, places = np.random.default_rng(0), np.arange(k)
    shapes = [places == 0, places == k - 1, (-1.0) ** places, np.ones(k), rng.uniform(-1, 1, k)]
    shapes.append(0.75 + rng.uniform(-0.25, 0.25, k) * (1 if dtype == "fp8" else 2.0**-5))
    scales = [0, *np.geomspace(smallest, largest, 7)]
    return np.array([shape * scale for shape in shapes for scale in scales]).astype(numpy_dtype(dtype))


def test_the_variance_of_an_outlier_and_of_small_values():
    x = np.zeros((2, 64), np.float16)
    x[0, 5], x[1] = 300, 1e-4 * (-1.0) ** np.arange(64)
    assert emulate(plan_of("variance:m=2,k=64"), [x])[0] == 1384
    np.testing.assert_allclose(
        emulate(plan_of("variance:m=2,k=64", "fp16", None, "fp32"), [x]), [1384.3, 1e-8], 1e-3
    )


@pytest.mark.parametrize("k", [1, 200])
@pytest.mark.parametrize(
    ("dtype", "accumulate", "out_dtype", "smallest", "largest", "share"),
    [
        ("fp16", "fp32", "fp32", 6e-8, 65504, 1e-3),
        ("fp16", "fp16", "fp32", 6e-8, 65504, 2e-2),
        ("fp8", "fp32", "fp32", 2e-3, 448, 7e-2),
        ("bf16", "fp32", "fp32", 1e-16, 3e38, 5e-3),
        ("tf32", "fp32", "fp32", 1e-16, 3e38, 1e-3),
        ("tf32", "fp32", "fp32", 1e14, 1e20, 1e-3),
        ("fp64", "fp64", "fp64", 1e-150, 1e154, 1e-12),
    ],
)
def test_the_variance_is_right_at_every_scale(dtype, accumulate, out_dtype, smallest, largest, share, k):
    x = hard_rows(k, smallest, largest, dtype)
    plan = plan_of(f"variance:m={len(x)},k={k}", dtype, accumulate, out_dtype)
    exact = (x.astype(np.longdouble) - x[:, :1].astype(np.longdouble)).var(axis=1).astype(np.float64)
    finite = np.isfinite(convert(exact, out_dtype))
    np.testing.assert_allclose(emulate(plan, [x])[finite], exact[finite], rtol=share)
    assert verify(plan) is None


@pytest.mark.parametrize("accumulate", ["fp32", "fp16"])
def test_the_mean_is_right_at_every_scale(accumulate):
    x = np.abs(hard_rows(256, 6e-8, 65504, "fp16"))
    plan = plan_of(f"mean:m={len(x)},k=256", "fp16", accumulate, "fp32")
    np.testing.assert_allclose(emulate(plan, [x]), x.astype(np.float64).mean(axis=1), rtol=1e-2)
    assert verify(plan) is None


def test_a_variance_that_lacks_some_terms_is_wrong():
    operator = parse_workload("variance:m=64,k=1024", "fp16", None, "fp32")
    x = np.random.default_rng(0).standard_normal((64, 1024)).astype(np.float16)
    squares = np.square(x - x.astype(np.float64).mean(axis=1, keepdims=True))
    assert count_wrong(operator, [x], squares.sum(axis=1) / 1024) == 0
    assert count_wrong(operator, [x], squares[:, 16:].sum(axis=1) / 1024) == 64


ACTIVATIONS = {
    "relu": lambda nn: nn.ReLU(),
    "relu6": lambda nn: nn.ReLU6(),
    "gelu": lambda nn: nn.GELU(),
    "gelu_tanh": lambda nn: nn.GELU("tanh"),
    "silu": lambda nn: nn.SiLU(),
    "hardswish": lambda nn: nn.Hardswish(),
    "sigmoid": lambda nn: nn.Sigmoid(),
    "tanh": lambda nn: nn.Tanh(),
}


@pytest.mark.parametrize("step", [name for name, step in EPILOGUE_STEPS.items() if not step.tensor])
def test_an_activation_is_pytorchs_and_no_other_passes_for_it(step):
    torch = pytest.importorskip("torch")
    values = convert(np.r_[np.linspace(-8, 8, 250), -3e38, -1e20, -100, 100, 1e20, 3e38], "bf16")
    inputs = [values.astype(numpy_dtype("bf16"))[:, None], np.ones((1, 1), numpy_dtype("bf16"))]
    plan = plan_of(f"dense:m=256,n=1,k=1,epilogue={step}", "bf16", None, "fp32")
    results = {name: make(torch.nn)(torch.from_numpy(values)).numpy() for name, make in ACTIVATIONS.items()}
    got = emulate(plan, inputs).ravel()
    np.testing.assert_allclose(got, results[step], rtol=1e-5, atol=1e-6)
    assert count_wrong(plan.operator, inputs, got) == 0
    assert [name for name, result in results.items() if not count_wrong(plan.operator, inputs, result)] == [
        step
    ]


def test_every_step_fits_into_one_epilogue():
    steps = [name for name, step in EPILOGUE_STEPS.items() if not step.int8_only]
    operator = parse_workload("dense:m=8,n=8,k=8,epilogue=" + "+".join(steps))
    inputs = [np.ones(tensor.shape, numpy_dtype(tensor.dtype)) for tensor in operator.inputs]
    expected, tolerance = reference(operator, inputs)
    np.testing.assert_allclose(expected, np.tanh(1 / (1 + np.exp(-6))), rtol=1e-3)
    assert tolerance.max() < 1e-3


def test_an_integer_output_takes_relu6_and_refuses_fractions():
    assert verify(plan_of("dense:m=16,n=16,k=32,epilogue=bias+relu6", "int8")) is None
    with pytest.raises(InputError, match="hardswish gives fractions"):
        parse_workload("dense:m=16,n=16,k=32,epilogue=hardswish", "int8")
