"""Products that share an operand, and the statistics of rows before and after them."""

import random

import numpy as np
import pytest
import torch
from chain_samples import AWAITED, H100, IN_ORDER, TWO_SMS, checked_output, generator_for, normed, some_plan

from amos_py.hw_abstraction import MODELS
from amos_py.operators import parse_workload
from amos_py.reference import random_inputs, reference
from amos_py.runtime import verify
from amos_py.runtime._peers._torch_equivalents import torch_calls
from amos_py.tensorization_phases import CUDAScheduleGenerator

GATED = "gated_dense:m=260,n=72,k=104"
PARTS = {
    "pair": (GATED, TWO_SMS, {"pair": 1, "persistent": 1, "store": "tma", "stages": 2, "intrinsic": AWAITED}),
    "pair_in_registers": (GATED, H100, {"pair": 1, "intrinsic": IN_ORDER}),
    "copied_by_threads": (GATED + ",activation=gelu,epilogue=bias", TWO_SMS, {"producers": 0}),
    "turing": ("gated_dense:m=1,n=7,k=33", MODELS["t4"], {}),
}


@pytest.mark.parametrize("name", PARTS)
def test_both_products_of_a_gated_layer_share_one_kernel(name):
    workload, device, knobs = PARTS[name]
    plan = some_plan(workload, device, **knobs)
    assert len(plan.lower().kernels) == 1 and verify(plan) is None


def test_a_gated_layer_is_what_pytorch_computes_also_on_a_sample():
    operator = parse_workload("gated_dense:m=5,n=9,k=20", "fp64")
    inputs, sample = random_inputs(operator, np.random.default_rng(0)), np.array([44, 3, 17])
    theirs = torch_calls(operator)["matmuls"](*map(torch.from_numpy, inputs)).numpy().ravel()
    np.testing.assert_allclose(reference(operator, inputs, sample)[0], theirs[sample], rtol=1e-11)


@pytest.mark.parametrize(
    ("form", "passes", "knobs"),
    [
        (("before",), 2, {"statistics": "fused", "producers": 0}),
        (("before", True, True), 3, {"producers": 1, "intrinsic": AWAITED}),
        (("scale",), 1, {"statistics": "fused", "producers": 1, "intrinsic": AWAITED, "stages": 2}),
        (("after",), 1, {}),
        (("after", True, True), 1, {"store": "tma"}),
    ],
    ids=str,
)
def test_a_norm_needs_no_kernel_of_its_own(form, passes, knobs):
    plan = some_plan(normed(70, 40, 72, *form), **knobs)
    assert (len(plan.lower().kernels), len(plan.tiling.sweeps)) == (1, passes)
    assert verify(plan) is None


def test_a_layer_norm_survives_a_large_mean():
    plan = some_plan(normed(16, 16, 64, "before", is_centred=True), statistics="fused")
    x, gain, w = random_inputs(plan.operator, np.random.default_rng(0))
    x = (x * 8 + 3000).astype(np.float16)
    theirs = torch.nn.functional.layer_norm(
        torch.from_numpy(x).double(), (64,), torch.from_numpy(gain).double()
    )
    np.testing.assert_allclose(
        checked_output(plan, [x, gain, w]), theirs.numpy() @ w.T.astype(float), atol=0.03
    )


def test_a_schedule_with_a_pass_for_the_statistic_keeps_its_meaning():
    operator = normed(70, 40, 72, "before")
    alone, both = CUDAScheduleGenerator(operator, TWO_SMS).as_of(2), generator_for(operator).as_of(2)
    config = alone.space.sample(random.Random(0))
    today = both.stored_config(alone.space.schedule(config), 2)
    assert both.plan(today).build() == alone.plan(config).build()
