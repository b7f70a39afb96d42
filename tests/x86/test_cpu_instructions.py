"""The instructions as data, and the machine code that they become on any machine."""

import random
import re
from dataclasses import replace

import numpy as np
import pytest
from manual_pages import ROOT, blocks
from processors import COMPLETE, DAGS, assert_right, random_plan, runnable

from amos_py import AmosError, InputError
from amos_py.hw_abstraction import BASE_FLAGS, X86TileHwAbsDAG, X86VectorHwAbsDAG, x86_dags
from amos_py.hw_abstraction.x86 import _dag
from amos_py.hw_abstraction.x86._tiles import CONFIGURATION
from amos_py.operators import parse_workload
from amos_py.runtime._cpu import _loaded
from amos_py.runtime._cpu._kernel import run_once
from amos_py.runtime._peers._torch_equivalents import torch_calls
from amos_py.tensorization_phases import make_target

# These are the names in Intel's manual.
MNEMONICS = {
    "avx2_fp32": "vfmadd",
    "avx512_fp32": "vfmadd",
    "avx2_bf16": "vfmadd",
    "avx512_widened_bf16": "vfmadd",
    "avx2_u8s8": "vpmaddwd",
    "avx2_int8": "vpmaddwd",
    "vnni_u8s8": "vpdpbusd",
    "vnni_int8": "vpdpbusd",
    "avx512_bf16": "vdpbf16ps",
    "amx_u8s8": "tdpbusd",
    "amx_int8": "tdpbssd",
    "amx_bf16": "tdpbf16ps",
}


def plan_of(name, workload="dense:m=32,n=32,k=128", **knobs):
    return random_plan(parse_workload(workload, DAGS[name].dtype), name, random.Random(0), **knobs)


def assembly(plan, folder):
    _loaded._compile(plan.build().source).write_to_file(str(folder / "kernel.s"))
    return (folder / "kernel.s").read_text()


@pytest.mark.parametrize("name", DAGS)
def test_each_becomes_its_own_instruction_and_its_twin_needs_only_avx2(name, tmp_path):
    plan = plan_of(name, lanes="j")
    native, twin = assembly(plan, tmp_path), assembly(plan.twin(), tmp_path)
    assert f"\t{MNEMONICS[name]}" in native
    assert ("%zmm" in native) == ("avx2" not in name)
    assert ("ldtilecfg" in native) == ("tilerelease" in native) == ("amx" in name)
    assert "%zmm" not in twin and "%tmm" not in twin


def test_tiles_take_unsigned_columns_through_the_mirrored_instruction(tmp_path):
    assert "\ttdpbsud" in assembly(plan_of("amx_u8s8", lanes="i"), tmp_path)


def test_the_tile_configuration_is_laid_out_as_intel_states():
    palette, row_bytes, rows = "01" + "00" * 15, "4000" * 8 + "0000" * 8, "10" * 8 + "00" * 8
    assert CONFIGURATION.hex() == palette + row_bytes + rows


@pytest.mark.parametrize("name", [name for name, dag in DAGS.items() if dag.accumulate == "int32"])
def test_integers_are_exact_at_the_ends_of_their_ranges(host, name):
    plan = plan_of(name, "dense:m=2,n=2,k=1001")
    is_unsigned = DAGS[name].dtype == "u8s8"
    a = np.array([[255] * 1001, [0] * 1001] if is_unsigned else [[127] * 1001, [-128] * 1001])
    w = np.array([[127] * 1001, [-128] * 1001])
    program = (plan.twin() if host.lacks(DAGS[name].flags) else plan).build()
    result = run_once(
        plan.operator, program, [a.astype(np.uint8 if is_unsigned else np.int8), w.astype(np.int8)]
    )
    assert np.array_equal(result, a @ w.T)


def test_the_flags_decide_what_a_processor_gets():
    def offered(*flags):
        processor = replace(COMPLETE, flags=" ".join([*BASE_FLAGS, *flags]))
        return list(
            make_target(parse_workload("dense:m=8,n=8,k=8", "u8s8"), processor).space.knobs[0].choices
        )

    assert offered() == offered("avx512_vnni") == ["avx2_u8s8"]
    assert offered(*DAGS["vnni_u8s8"].flags) == ["avx2_u8s8", "vnni_u8s8"]


def test_a_type_with_no_instruction_is_refused_and_the_others_are_named():
    processor = replace(COMPLETE, flags=" ".join(BASE_FLAGS))
    with pytest.raises(InputError, match=r"has no instruction for fp16; use .* fp32, bf16, u8s8, int8"):
        make_target(parse_workload("dense:m=8,n=8,k=8", "fp16"), processor)


@pytest.mark.parametrize(("maker", "fastest"), [("Intel", "avx512_widened_bf16"), ("AMD", "avx512_bf16")])
def test_the_model_knows_whose_product_of_bf16_is_slow(maker, fastest):
    processor = replace(COMPLETE, name=maker, flags=" ".join([*BASE_FLAGS, *DAGS["avx512_bf16"].flags]))
    generator, rng = (
        make_target(parse_workload("dense:m=256,n=256,k=256", "bf16"), processor),
        random.Random(0),
    )
    best = min((generator.space.sample(rng) for _ in range(300)), key=generator.predict_us)
    assert generator.space.schedule(best)["intrinsic"] == fastest


def test_the_processors_peer_never_calls_a_gpus_library():
    pytest.importorskip("torch")
    names = torch_calls(parse_workload("dense:m=8,n=8,k=8", "bf16"), is_on_gpu=False)
    assert names and not any("cublas" in name for name in names)


def test_a_kernel_is_never_run_on_a_processor_that_lacks_its_instruction():
    program = replace(plan_of("avx2_fp32").build(), arch="x86-64+avx2+of_the_future")
    with pytest.raises(InputError, match=r"needs of_the_future, which the processor .* lacks"):
        _loaded.HostProgram(program)


GOOD = {"name": "mine", "dtype": "u8s8", "accumulate": "int32", "reads": ("uint8", "int8"), "per_cycle": 2}
GOOD |= {"shapes": ((1, 8, 4),), "flags": ("avx_vnni",), "llvm_name": "llvm.x86.avx512.vpdpbusd.256"}


@pytest.mark.parametrize(
    ("family", "mistake", "message"),
    [
        (X86VectorHwAbsDAG, {"shapes": ((1, 8, 2),)}, r"give a tuple of these: \(1, 8, 4\), \(1, 16, 4\)"),
        (X86VectorHwAbsDAG, {"flags": "avx_vnni"}, "flags cannot be"),
        (X86VectorHwAbsDAG, {"reads": ("int8", "int8")}, "reads cannot be"),
        (X86VectorHwAbsDAG, {"dtype": "fp16"}, "cannot have 'fp16'"),
        (X86VectorHwAbsDAG, {"takes_sums": "second"}, "takes_sums cannot be"),
        (X86TileHwAbsDAG, {"shapes": ((16, 16, 64),)}, "it needs mirrored_llvm_name"),
    ],
)
def test_a_wrong_definition_is_refused_and_not_registered(family, mistake, message):
    with pytest.raises(AmosError, match=message):
        type("Mine", (family,), GOOD | mistake)
    assert "mine" not in [dag.name for dag in x86_dags()]


def test_the_guides_instruction_compiles_and_its_kernels_are_right(measurer, monkeypatch, tmp_path):
    monkeypatch.setattr(_dag, "_REGISTRY", dict(_dag._REGISTRY))
    code = blocks(ROOT / "docs" / "adding-an-instruction.md", "python")[-1]
    exec(code.partition("result = ")[0], {"__name__": "guide"})
    processor = replace(COMPLETE, flags=" ".join([*BASE_FLAGS, "avx_vnni"]))
    generator = make_target(parse_workload("dense:m=24,n=40,k=97", "u8s8"), processor, "avx_vnni_u8s8")
    plan = generator.plan(generator.space.sample(random.Random(0)))
    assert re.search(r"\{vex\}\s+vpdpbusd", assembly(plan, tmp_path))
    assert_right(measurer, runnable(plan))


def test_every_knob_and_instruction_is_in_the_manual():
    page = (ROOT / "docs" / "cpu.md").read_text()
    knobs = make_target(parse_workload("dense:m=8,n=8,k=8", "fp32"), COMPLETE).space.knobs
    assert all(f"`{name}`" in page for name in (*DAGS, *(knob.name for knob in knobs)))
