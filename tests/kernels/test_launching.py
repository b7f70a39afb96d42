"""Kernels that start beside the one before them, and kernels whose weights are prepared once."""

import re
from dataclasses import dataclass, replace

import pytest
from plans import plainest_plan
from test_golden import KERNELS, plan_of

import amos_py as amos
from amos_py.operators import parse_workload
from amos_py.records import description_to_json, program_from_json
from amos_py.runtime import Kernel, compile_ptx, verify
from amos_py.runtime._call_form import CallForm
from amos_py.runtime._measure._measurer import Measurer
from amos_py.tensorization_phases.cuda._costs import COSTS
from amos_py.tensorization_phases.cuda.parts._launch import DEPENDENT_LAUNCHES, DependentLaunch

ON_HOPPER = [name for name, (_, knobs) in KERNELS.items() if "device" not in knobs]
RAGGED = "dense:m=72,n=136,k=131,epilogue=bias+residual"


def dependent(name):
    return plan_of(name).launched(DEPENDENT_LAUNCHES[ON_HOPPER.index(name) % len(DEPENDENT_LAUNCHES)])


def frozen_plan(**knobs):
    return plainest_plan(replace(parse_workload(RAGGED), is_frozen=True), **knobs)


@pytest.mark.parametrize("name", ON_HOPPER)
def test_a_dependent_kernel_is_right_and_touches_no_memory_before_its_wait(name):
    assert verify(dependent(name)) is None


def test_the_emulator_notices_a_missing_wait():
    @dataclass(frozen=True)
    class Impatient(DependentLaunch):
        def wait(self, builder):
            pass

    assert "before the wait" in verify(plan_of("tma").launched(Impatient(False)))


@pytest.mark.nvrtc
def test_no_load_can_move_above_the_wait():
    plan = plainest_plan(RAGGED, inline_a=0)
    ordinary, program = plan.build(), plan.launched(DEPENDENT_LAUNCHES[0]).build()
    assert "ld.global.nc" in ordinary.source and "griddepcontrol" not in ordinary.source
    assert [each.is_dependent for each in program.launches] == [True, True]
    assert program_from_json(description_to_json(program), program.source) == program
    for kernel in compile_ptx(program.source, program.arch).split(".entry")[1:]:
        before, after = kernel.split("griddepcontrol.wait")
        assert not re.search(r"\b(ld|st)\.global", before)
        assert "ld.global" in after and "ld.global.nc" not in after


def test_frozen_weights_are_packed_once_and_apart_from_the_other_operand():
    plan = frozen_plan(inline_a=0, inline_b=0)
    form = CallForm(plan.build())
    assert [each.kernel for each in form.once] == ["amos_prepare"]
    assert [each.kernel for each in form.each_time] == ["amos_pack", "amos_main"]
    assert form.inputs[1] is form.ready and not form.kept_inputs
    assert verify(plan) is None


def test_the_model_charges_nothing_for_packing_frozen_weights():
    knobs = {"inline_a": 1, "inline_b": 0}
    packing_us = (
        plainest_plan(RAGGED, **knobs).estimate().latency_us - frozen_plan(**knobs).estimate().latency_us
    )
    assert packing_us > COSTS.other_launch_us


@pytest.mark.gpu
def test_dependent_and_frozen_kernels_are_right_on_a_card():
    plans = [dependent(name) for name in ON_HOPPER]
    plans += [frozen_plan(inline_a=a, inline_b=b) for a in (0, 1) for b in (0, 1)]
    with Measurer(0) as measurer:
        if measurer._capacity.capability != 90:
            pytest.skip("needs a Hopper card")
        futures = [measurer.submit(plan.operator, plan) for plan in plans]
        assert [each.result().reason for each in futures if each.result().failure] == []


@pytest.mark.gpu
@pytest.mark.parametrize("launch", DEPENDENT_LAUNCHES)
@pytest.mark.parametrize("knobs", [{"producers": 1}, {"producers": 0}, {"producers": 4, "inline_a": 0}])
def test_each_kernel_of_a_chain_reads_what_the_one_before_wrote(torch, launch, knobs):
    """The result is the next kernel's operand, weights and residual, and overwrites an earlier one's."""
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper card")
    plan = plainest_plan("dense:m=256,n=256,k=256,epilogue=residual+tanh", **knobs)
    start = torch.randn(256, 256, device="cuda").half() / 16

    def chain(kernel):
        x, y = start.clone(), torch.zeros_like(start)
        kernel(x, x, x, out=y)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            for _ in range(20):
                kernel(x, start, x, out=y)
                kernel(start, y, y, out=x)
        graph.replay()
        torch.cuda.synchronize()
        return x

    ordinary, overlapped = (Kernel(plan.operator, each.build()) for each in (plan, plan.launched(launch)))
    assert torch.equal(chain(overlapped), chain(ordinary))


@pytest.mark.gpu
@pytest.mark.parametrize("inline_b", [0, 1])
def test_a_frozen_kernel_takes_its_prepared_weights(torch, tmp_path, inline_b):
    options = {"frozen": True, "db": tmp_path / "records.db"}
    kernel = amos.tune(RAGGED, trials=4, fix={"inline_b": inline_b}, progress=False, **options).kernel
    a, w, bias, residual = (torch.randn(each.shape, device="cuda").half() for each in kernel.operator.inputs)
    ready, expected = kernel.prepare(w), a.double() @ w.double().T + bias + residual
    with pytest.raises(amos.InputError, match=r"pass kernel\.prepare"):
        kernel(a, w, bias, residual)
    w.zero_()
    got = amos.load(RAGGED, **options)(a, ready.clone(), bias, residual)
    torch.testing.assert_close(got.double(), expected, rtol=1e-3, atol=1e-2)
