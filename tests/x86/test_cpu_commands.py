"""Each command with --device cpu."""

import os
import platform
import random

import numpy as np
import pytest
from processors import COMPLETE, DAGS
from tvm import te

import amos_py
from amos_py.feature_timing import plan_loops
from amos_py.feature_timing._per_store._extractor import stores_of
from amos_py.feature_timing._per_store._stores import OPERATIONS
from amos_py.feature_timing._registry import EXTRACTORS, find_extractor
from amos_py.operators import parse_workload
from amos_py.tensorization_phases import make_target

DENSE = "dense:m=24,n=40,k=64"
ON_CPU = ("--dtype", "u8s8", "--device", "cpu")
QUICKLY = ("--trials", 2, "--strategy", "random")


def test_tune_measures_and_the_threads_and_frozen_are_keys_of_the_task(amos, host):
    printed = amos("tune", DENSE, *ON_CPU, "--threads", 1, *QUICKLY).out
    assert "with 1 thread\n" in printed and "us measured" in printed and "on the CPU, against" in printed

    def origin(*flags):
        return amos("show", DENSE, *ON_CPU, *flags, "--json")["origin"]

    assert origin("--threads", 1) == "records"
    assert origin("--threads", 1, "--frozen") == "analytic"
    assert origin() == ("analytic" if host.threads > 1 else "records")
    assert "--threads 1" in amos("trials", "--json")["runs"][0]["device"]
    assert "define " in amos("show", DENSE, *ON_CPU, "--threads", 1, "--stage", "llvm").out
    with pytest.raises(amos_py.InputError, match=r"no frozen tuned kernel .* with --threads 1"):
        amos_py.load(DENSE, dtype="u8s8", device="cpu", threads=1, frozen=True)


def test_threads_follow_the_affinity(amos):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert "threads: 1\n" in amos("show", "dense:m=512,n=512,k=512", *ON_CPU).out
    finally:
        os.sched_setaffinity(0, cores)


def test_float32_is_the_default_and_is_never_rounded_to_tf32(amos):
    x, w = te.placeholder((8, 16), "float32", "x"), te.placeholder((8, 16), "float32", "w")
    k = te.reduce_axis((0, 16), "k")
    output = te.compute((8, 8), lambda i, j: te.sum(x[i, k] * w[j, k], axis=k))
    result = amos_py.tune(output, inputs=[x, w], device="cpu", trials=0, progress=False)
    fine = np.full((8, 16), 1 + 2**-20, np.float32)
    assert result.dtype == "fp32" and np.array_equal(
        result.kernel(fine, np.eye(8, 16, dtype=np.float32)), fine[:, :8]
    )
    for flags in ((), ("--dtype", "tf32")):
        assert amos("show", DENSE, "--device", "cpu", *flags, "--json")["dtype"] == "fp32"


def test_rows_with_no_type_and_layers_in_float32_are_fp32(amos, tmp_path):
    onnx = pytest.importorskip("onnx")
    table, model = tmp_path / "table.csv", tmp_path / "model.onnx"
    table.write_text("m,n,k,dtype\n8,8,8,\n8,8,16,int8\n")
    graph = "layer (float[4, 8] x, float[8, 16] w) => (float[4, 16] y) { y = MatMul(x, w) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), model)
    for file, types in ((table, ["fp32", "int8"]), (model, ["fp32"])):
        assert [
            task["dtype"] for task in amos("tune", file, "--device", "cpu", *QUICKLY, "--json")["tasks"]
        ] == types


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("tune", DENSE, *ON_CPU, "--threads", 100_000), "may use only"),
        (("tune", DENSE, *ON_CPU, "--threads", 0), "threads"),
        (("tune", DENSE, *ON_CPU, "--ray", "local"), "leave --ray out"),
        (("tune", DENSE, "--device", "cpu", "--dtype", "int4"), "has no instruction for int4"),
        (("tune", DENSE, "--device", "cpu", "--out-dtype", "fp8"), "cannot hold fp8"),
        (("tune", DENSE, "--device", "cpu", "--dtype", "uint8"), "has no instruction for uint8; use one of"),
        (("tune", "mean:m=8,k=8", "--device", "cpu", "--frozen"), "no second operand"),
        (("tune", DENSE, "--device", "model:h100", "--threads", 1), "--threads is for"),
        (("tune", DENSE, "--device", "model:h100", "--dtype", "fp32"), "use dtype tf32"),
        (("show", DENSE, *ON_CPU, "--stage", "cuda"), "use --stage llvm"),
        (("show", DENSE, "--device", "model:h100", "--stage", "llvm"), "use --stage cuda"),
        (("export", DENSE, *ON_CPU), "export writes CUDA"),
        (("profile-kernel", DENSE, *ON_CPU), "needs a real GPU"),
        (("profile-features", "--device", "cpu"), "name a workload"),
        (("profile-features", DENSE, *ON_CPU, "--extractors", "metaschedule"), "for a GPU"),
    ],
)
def test_bad_input_names_its_cause(amos, arguments, message):
    assert message in amos(*arguments, status=2).err


def test_another_architecture_is_told_that_it_is_not_supported_yet(amos, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert "Linux on aarch64 is not supported yet" in amos("tune", DENSE, *ON_CPU, status=2).err


def test_a_run_on_a_model_device_mentions_the_cpu(amos):
    assert "--device cpu" in amos("tune", "dense:m=16,n=16,k=16", "--device", "model:h100", *QUICKLY).out


def test_intrinsics_and_check_cover_what_the_processor_has(amos, host):
    listed = amos("intrinsics", "--device", "cpu", "--json")["intrinsics"]
    supported = {each["name"] for each in listed if each["supported"]}
    assert supported == {name for name, dag in DAGS.items() if set(dag.flags) <= set(host.flags.split())}
    summary = amos("check", DENSE, *ON_CPU, "--samples", 4, "--emulate", 1, "--json")
    assert (summary["checked"], summary["wrong"], summary["emulated"], summary["ran_on"]) == (4, 0, 1, "cpu")
    assert set(summary["coverage"]["dag"]) == {name for name in supported if name.endswith("u8s8")}


def test_bench_times_onednn_with_its_weights_packed_beforehand(amos, tmp_path):
    pytest.importorskip("torch")
    suite = tmp_path / "suite.csv"
    suite.write_text(f'workload,dtype\n"{DENSE}",u8s8\n"conv2d:n=1,c=8,h=6,w=6,k=8,r=3,s=3,pad=1",fp32\n')
    summary = amos("bench", suite, "--device", "cpu", "--frozen", "--threads", 1, *QUICKLY, "--json")
    assert (summary["frozen"], summary["threads"]) == (True, 1)
    assert all(case["vendor_us"] and case["ours_us"] and not case["error"] for case in summary["cases"])


@pytest.mark.parametrize(
    "workload", [f"{DENSE},epilogue=bias+relu", "conv2d:n=2,c=8,h=6,w=7,k=8,r=3,s=3,pad=1,stride=2"]
)
@pytest.mark.parametrize("dtype", ["fp32", "u8s8"])
def test_the_peers_calls_compute_the_operator(workload, dtype):
    torch = pytest.importorskip("torch")
    from amos_py.reference import reference
    from amos_py.runtime._peers._onednn import onednn_calls
    from amos_py.tasks import Workload

    operator, rng = Workload(workload, dtype, frozen=True).operator(), np.random.default_rng(0)
    # Small values keep oneDNN's sums of bytes from saturating.
    inputs = [
        rng.integers(0, 9, each.shape).astype(each.dtype.replace("fp", "float")) for each in operator.inputs
    ]
    calls = dict(onednn_calls(operator, [torch.from_numpy(each) for each in inputs]))
    assert calls and all(name.endswith("_prepacked") for name in calls)
    for call in calls.values():
        assert np.array_equal(call().numpy().ravel(), reference(operator, inputs)[0])


def test_a_recorded_space_replays_and_compares_with_no_measuring(amos, tmp_path):
    space = tmp_path / "cpu.json.xz"
    amos("record", DENSE, *ON_CPU, "--frozen", "--threads", 1, "--sample", 6, "--out", space)
    replay = (DENSE, "--dtype", "u8s8", "--device", f"replay:{space}", "--trials", 4)
    summary = amos("tune", *replay, "--frozen", "--features", "loop-tree", "--json")
    assert (summary["latency_source"], summary["threads"]) == ("replayed", 1)
    assert "--out-dtype int32 --frozen" in amos("tune", *replay, status=2).err
    compared = amos(
        "compare", "--spaces", space, "--strategies", "heron", "--trials", 4, "--seeds", 1, "--json"
    )
    assert len(compared["runs"]) == 1


@pytest.mark.parametrize("extractor", EXTRACTORS)
@pytest.mark.parametrize(
    ("workload", "dtype"),
    [("conv2d:n=1,c=8,h=6,w=6,k=20,r=3,s=3,pad=1,epilogue=gelu", "bf16"), ("variance:m=9,k=70", "fp32")],
)
def test_each_extractor_tells_schedules_apart(extractor, workload, dtype):
    generator, rng = make_target(parse_workload(workload, dtype), COMPLETE), random.Random(0)
    rows = np.array(
        find_extractor(extractor)(generator).extract([generator.space.sample(rng) for _ in range(6)])
    )
    assert np.isfinite(rows).all() and len(np.unique(rows, axis=0)) > 3


@pytest.mark.parametrize("name", DAGS)
def test_the_loops_and_the_stores_account_for_every_product(name):
    operator = parse_workload("dense:m=64,n=64,k=256", DAGS[name].dtype)
    fixed = {"frags_m": [2], "frags_n": [2], "columns": ["block"], "block_m": [2], "block_n": [2]}
    generator = make_target(operator, COMPLETE, name, fixed=fixed)
    config = generator.space.sample(random.Random(0))
    assert np.prod([loop.extent for loop in plan_loops(generator, config)["multiply"]]) == 64 * 64 * 256
    counted = sum(store.operations[OPERATIONS.index("matrix")] for store in stores_of(generator.plan(config)))
    assert counted == operator.operations or (name == "vnni_int8" and counted > operator.operations)
