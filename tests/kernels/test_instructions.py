import random

import pytest
from plans import H100, generator_for, plainest_plan, quick_plan

from amos_py import InputError
from amos_py.core._dtypes import TYPES
from amos_py.hw_abstraction import registered_dags
from amos_py.hw_abstraction._devices import MODELS
from amos_py.runtime._compiler import compile_ptx, compile_source
from amos_py.runtime._emulator import verify

OPCODES = {"wmma": "wmma.mma", "mma": "mma.sync", "wgmma": "wgmma.mma_async"}
DAGS = [dag for dag in registered_dags() if dag.family != "fma"]  # test_strips.py has the others
# These differ from int8 and fp8 only in the types that an opcode names, so a part of their cases does.
SIBLING_TYPES = ("uint8", "u8s8", "s8u8", "e5m2", "e4m3e5m2", "e5m2e4m3")


def dense(dag, m, n, k, layout="nt"):
    return f"dense:m={m},n={n},k={k},layout={layout}" + ",combine=xor" * (dag.combine == "xor")


def variants():
    for dag in DAGS:
        for shape in dag.shapes[:3] if dag.dtype in SIBLING_TYPES else dag.shapes:
            for layout in dag.layouts:
                # wgmma reads a row-major b in panels of 16 columns at the least.
                if not (dag.family == "wgmma" and layout[1] == "n" and shape[1] % 16):
                    yield pytest.param(
                        dag, shape, layout, id=f"{dag.name}-{'x'.join(map(str, shape))}-{layout}"
                    )


@pytest.mark.nvrtc
@pytest.mark.parametrize(("dag", "shape", "layout"), list(variants()))
def test_instruction_compiles_is_emitted_and_computes(dag, shape, layout):
    m, n, k = shape
    count = 1 if dag.family == "wgmma" else 2
    plan = plainest_plan(
        dense(dag, count * m, count * n, 4 * k, layout),
        dag.dtype,
        accumulate=dag.accumulate,
        intrinsic=dag.name,
        shape=f"{m}x{n}x{k}",
        swap=0,
        frags_m=count,
        frags_n=count,
        tile_k=2 * k,
        stages=2,
    )
    assert plan.parts()["layout"] == layout
    program = plan.build()
    ptx = compile_ptx(program.source, program.arch)  # it raises unless ptxas takes it too
    lines = [line for line in ptx.splitlines() if OPCODES[dag.family] in line]
    assert lines
    assert all(f".m{m}n{n}k{k}." in line for line in lines)
    assert all(f".{TYPES[dag.accumulate].ptx_name}." in line for line in lines)
    assert verify(plan) is None


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("model", "dag"),
    [
        pytest.param(model, dag, id=f"{model}-{dag.name}")
        for model, device in MODELS.items()
        for dag in DAGS
        if dag.supports(device) and device.capability != H100.capability
        if dag.dtype not in SIBLING_TYPES or model == "rtx4090"
    ],
)
def test_what_a_device_offers_compiles_for_it(model, dag):
    device, rng = MODELS[model], random.Random(model + dag.name)
    workload = dense(dag, 40, 50, 384) + ",epilogue=bias+relu"
    generator = generator_for(workload, dag.dtype, device, dag.accumulate, intrinsic=dag.name)
    for intrinsic in dag.intrinsics(device):
        plan = quick_plan(generator, rng, {"shape": intrinsic.shape_name})
        assert verify(plan) is None
        try:
            assert compile_source(plan.build().source, device.arch).cubin
        except InputError as error:
            assert device.arch == "sm_70"
            pytest.skip(str(error))


def test_each_dag_knows_its_architectures():
    def families(model):
        return {dag.family for dag in DAGS if dag.supports(MODELS[model])}

    assert families("v100") == {"wmma"}
    assert families("t4") == families("a100") == families("rtx4090") == {"wmma", "mma"}
    assert families("h200") == {"wmma", "mma", "wgmma"}
