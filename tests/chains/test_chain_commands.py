"""Chains through the commands, and those that run as several kernels."""

import pickle
import random

import numpy as np
import pytest
from chain_samples import H100, generator_for, normed, some_plan

import amos_py
from amos_py.feature_timing._registry import find_extractor
from amos_py.hw_abstraction import MODELS
from amos_py.reference import count_wrong, random_inputs
from amos_py.runtime import compile_source, verify
from amos_py.tensorization_phases import Plan

SMALL = "attention:b=1,h=2,kv_h=1,q=20,kv=40,d=32,causal=1"
TOO_WIDE = "attention:b=2,h=1,q=9,kv=12,d=16,dv=264,window=2,lengths=1"
ON_A_MODEL = ("--device", "model:h100")


def test_a_chain_is_tuned_stored_shown_and_exported(amos, tmp_path):
    tuned = amos("tune", SMALL, *ON_A_MODEL, "--trials", 16, "--json")["tasks"][0]
    assert tuned["warnings"] == []
    assert "keys: skipped by range" in amos("show", SMALL, *ON_A_MODEL, "--stage", "plan").out
    assert "i=h,i j=j k=c" in amos("mappings", SMALL, *ON_A_MODEL).out
    kernel = amos_py.load(SMALL, device="model:h100")
    inputs = random_inputs(kernel.operator, np.random.default_rng(0))
    assert count_wrong(kernel.operator, inputs, kernel.emulate(*inputs)) == 0
    amos("export", SMALL, *ON_A_MODEL, "--out", tmp_path / "out")
    assert any("amos_main" in file.read_text() for file in (tmp_path / "out").glob("*.cu"))


def test_an_export_spells_a_scale_as_it_was_given(amos, tmp_path):
    amos("tune", f"{SMALL},scale=0.3", *ON_A_MODEL, "--trials", 0)
    amos("export", f"{SMALL},scale=0.3", *ON_A_MODEL, "--out", tmp_path / "out")
    (header,) = (tmp_path / "out").glob("*.h")
    assert "scale=0.3" in header.read_text()


def test_a_chain_that_cannot_be_fused_runs_and_says_so(tmp_path):
    result = amos_py.tune(TOO_WIDE, device="model:h100", trials=0, db=tmp_path / "records.db")
    (warning,) = result.warnings
    assert "kernels, with 'products' in global memory, since its output has more than 256 columns" in warning
    assert sum(launch.kernel.startswith("amos_main") for launch in result.kernel.program.launches) == 2


@pytest.mark.parametrize(
    ("workload", "device", "dtype"),
    [
        (SMALL, MODELS["v100"], "fp16"),
        ("gated_dense:m=20,n=24,k=40", H100, "tf32"),
        (normed(9, 264, 24, "after", is_centred=True), H100, "fp16"),
    ],
    ids=["volta", "tf32", "wide_rows"],
)
def test_each_product_then_has_its_own_kernel_on_tensor_cores(workload, device, dtype):
    plan = some_plan(workload, device, dtype)
    products = sum(kernel.launch.kernel.startswith("amos_main") for kernel in plan.lower().kernels)
    assert products == (2 if isinstance(workload, str) else 1) and verify(plan) is None


@pytest.mark.nvrtc
@pytest.mark.parametrize("workload", [SMALL, TOO_WIDE, "gated_dense:m=20,n=24,k=40"])
def test_a_plan_travels_and_launches_early(workload):
    plan = pickle.loads(pickle.dumps(some_plan(workload, H100))).launched(Plan.dependent_launches[0])
    program = plan.build()
    assert set(compile_source(program.source, program.arch).resources) == {
        each.kernel for each in program.launches
    }
    assert all(each.is_dependent for each in program.launches) and verify(plan) is None


@pytest.mark.parametrize("name", ["analytic", "knobs", "primitives", "loop-tree", "per-store"])
def test_every_extractor_reads_every_kind_of_chain(name):
    for workload in (SMALL, TOO_WIDE, normed(20, 24, 40, "before")):
        generator, rng = pickle.loads(pickle.dumps(generator_for(workload, H100))), random.Random(0)
        rows = find_extractor(name)(generator).extract([generator.space.sample(rng) for _ in range(3)])
        assert np.isfinite(rows).all() and len(np.unique(rows, axis=0)) > 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--device", "cpu"), "tune it for a GPU"),
        ((*ON_A_MODEL, "--fix", "turns=1", "--fix", "overlap=0"), "no schedule is left"),
        ((*ON_A_MODEL, "--fix", "halo=1"), "unknown knob 'halo'"),
    ],
)
def test_what_cannot_be_done_is_refused(amos, flags, message):
    assert message in amos("show", SMALL, *flags, status=2).err
