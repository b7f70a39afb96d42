import numpy as np
import pytest
from operator_samples import every_function_operator, random_inputs

from amos_py.ir._arrays import convert
from amos_py.operators import pack, parse_workload
from amos_py.reference._reference import count_wrong, reference
from amos_py.reference._tolerance import STEP_TERMS, sum_bound


def truncate(values, mantissa_bits, like):
    """Towards zero, at the last place of a float as large as `like`."""
    place = np.ldexp(1.0, np.frexp(like)[1] - 1 - mantissa_bits)
    return np.trunc(values / place) * place


def add_step(operator, total, products):
    """An instruction aligns its addends to the largest, truncates each, adds, and shortens the result."""
    if operator.dtype == "fp64":
        return sum(products, total)
    kept_bits = 13 if operator.dtype == "fp8" else 23
    largest = np.maximum(np.abs(products).max(axis=0), np.abs(total))
    exact = truncate(total, kept_bits, largest) + truncate(products, kept_bits, largest).sum(axis=0)
    return convert(exact, "fp16") if operator.accumulate == "fp16" else truncate(exact, kept_bits, exact)


def simulate(operator, inputs, step=None):
    """The sums that a Tensor Core gives for a dense operator, and one step's share of them."""
    a, w = (array.astype(np.float64).T for array in inputs[:2])
    if operator.dtype == "tf32":
        a, w = convert(a, "tf32"), convert(w, "tf32")
    step = step or STEP_TERMS[operator.dtype]
    total = np.zeros(operator.output.shape)
    for start in range(0, len(a), step):
        products = a[start : start + step, :, None] * w[start : start + step, None, :]
        total = add_step(operator, total, products)
    return total, products.sum(axis=0)


@pytest.mark.parametrize("k", [64, 1024, 14336])
@pytest.mark.parametrize(
    ("dtype", "accumulate"),
    [("fp16", "fp32"), ("fp16", "fp16"), ("bf16", None), ("tf32", None), ("fp64", None), ("fp8", None)],
)
def test_hardware_rounding_passes_and_a_dropped_step_fails(dtype, accumulate, k):
    operator = parse_workload(f"dense:m=48,n=48,k={k}", dtype, accumulate)
    inputs = random_inputs(operator)
    total, last_step = simulate(operator, inputs)
    assert count_wrong(operator, inputs, convert(total, operator.output.dtype)) == 0
    assert count_wrong(operator, inputs, convert(total - last_step, operator.output.dtype)) > 0


@pytest.mark.parametrize("k", [1, 32, 512, 4096])
@pytest.mark.parametrize(
    ("dtype", "accumulate", "step"),
    [("fp16", "fp32", 16), ("fp16", "fp16", 16), ("fp16", "fp16", 8), ("tf32", None, 8), ("fp8", None, 32)],
)
def test_the_bound_leaves_room_for_the_worst_of_a_billion_outputs(dtype, accumulate, step, k):
    """The worst of 10^9 normal errors is 6.1 standard deviations. A shorter instruction rounds more often."""
    operator = parse_workload(f"dense:m=48,n=48,k={k}", dtype, accumulate, "fp64")
    inputs = random_inputs(operator)
    expected, tolerance = reference(operator, inputs)
    shares = (simulate(operator, inputs, step)[0].ravel() - expected) / tolerance
    assert np.abs(shares).max() < 0.75
    assert k == 1 or np.sqrt(np.mean(shares**2)) < 1 / 6.5


def test_a_mapping_that_pads_every_step_is_allowed_for():
    pointwise = parse_workload("conv2d:n=1,c=1024,h=4,w=4,k=8,r=1,s=1")
    assert sum_bound(pointwise) == sum_bound(parse_workload("dense:m=16,n=8,k=16384"))


def test_an_epilogue_in_fp32_passes_and_one_without_its_bias_fails():
    from scipy.special import erf

    operator = parse_workload("dense:m=64,n=64,k=256,epilogue=bias+gelu+scale", out_dtype="fp32")
    inputs = random_inputs(operator)
    bias, scale = inputs[2:]
    total = simulate(operator, inputs)[0].astype(np.float32)

    def finish(x):
        return x * np.float32(0.5) * (1 + erf(x * np.float32(0.5**0.5)) + np.float32(1e-6)) * scale

    assert count_wrong(operator, inputs, finish(total + bias)) == 0
    assert count_wrong(operator, inputs, finish(total)) > total.size / 3


def test_the_tolerance_stays_small_through_any_function():
    operator = every_function_operator()
    expected, tolerance = reference(operator, random_inputs(operator))
    assert np.all(tolerance > 0) and np.median(tolerance / np.abs(expected)) < 0.1


def test_nan_never_passes_and_infinity_only_on_overflow():
    operator = parse_workload("dense:m=3,n=1,k=1")
    inputs = [np.array([[300], [-300], [1]], np.float16), np.array([[300]], np.float16)]
    assert count_wrong(operator, inputs, np.array([np.inf, -np.inf, 300])) == 0
    assert count_wrong(operator, inputs, np.array([-np.inf, np.inf, np.inf])) == 3
    assert count_wrong(operator, inputs, np.full(3, np.nan)) == 3


def test_an_fp8_output_saturates():
    operator = parse_workload("dense:m=1,n=1,k=1", out_dtype="fp8")
    assert count_wrong(operator, [np.full((1, 1), 30, np.float16)] * 2, np.array([448.0])) == 0


@pytest.mark.parametrize(("dtype", "combine"), [("int4", "and"), ("bin1", "and"), ("bin1", "xor")])
def test_packed_integers_are_exact(dtype, combine):
    operator = parse_workload(f"dense:m=5,n=7,k=131,combine={combine}", dtype)
    rng = np.random.default_rng(0)
    a, w = (rng.integers(*((-8, 8) if dtype == "int4" else (0, 2)), size=(rows, 131)) for rows in (5, 7))
    exact = (a[:, None] ^ w).sum(axis=-1) if combine == "xor" else a @ w.T
    inputs = [pack(a, dtype), pack(w, dtype)]
    assert count_wrong(operator, inputs, exact) == 0
    assert count_wrong(operator, inputs, exact + np.eye(5, 7)) == 5


def test_scattered_outputs_equal_those_of_the_whole():
    operator = parse_workload("conv2d:n=2,c=64,h=20,w=20,k=384,r=3,s=3,pad=1,groups=8,epilogue=residual")
    inputs = random_inputs(operator)
    wanted = np.random.default_rng(1).integers(operator.output.size, size=300)
    for sampled, whole in zip(reference(operator, inputs, wanted), reference(operator, inputs), strict=True):
        np.testing.assert_allclose(sampled, whole[wanted], rtol=1e-9)
