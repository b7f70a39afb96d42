"""Give TVM's MetaSchedule and amos the same wall time on one fp16 dense product. It needs a GPU and nvcc."""

import argparse
import importlib
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import tvm
from _common import RESULTS_FOLDER, Study, markdown_table
from tvm import te
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule

import amos_py as amos
from amos_py.studies._comparison._cold_cache import empty_compile_cache

UNLIMITED_TRIALS = 1_000_000
# MetaSchedule has no time limit, and an exception of our own would lose its class.
OUT_OF_TIME = "out of time"
TIMERS = (
    "Each latency is by its tuner's own timer. MetaSchedule's is the least of its search, on inputs that stay in "
    "the L2 cache, and its kernel is not verified. Ours is a fresh timing of a verified kernel, on cold inputs."
)


def dense(shape: list[int], accumulate: str) -> Any:
    m, n, k = shape
    a, w = te.placeholder((m, k), "float16", "a"), te.placeholder((n, k), "float16", "w")
    along = te.reduce_axis((0, k), "k")
    out = total = te.compute(
        (m, n),
        lambda i, j: te.sum(a[i, along].astype(accumulate) * w[j, along].astype(accumulate), along),
        "total",
    )
    if accumulate != "float16":
        out = te.compute((m, n), lambda i, j: total[i, j].astype("float16"), "out")
    return te.create_prim_func([a, w, out])


def run_metaschedule(flags: argparse.Namespace, arch: str, folder: str, **parts: Any) -> Study:
    """With its Tensor Core rules and a quicker builder, to the end of the round in which the time runs out."""
    importlib.import_module("tvm.s_tir.tensor_intrin.cuda")  # it registers the rules' instructions
    started = time.perf_counter()  # that took half a minute, which is not held against it
    latencies_us: list[float] = []
    errors: list[str] = []

    @derived_object
    class Clock(meta_schedule.measure_callback.PyMeasureCallback):
        def apply(self, scheduler: Any, task: int, candidates: Any, builds: Any, results: Any) -> None:
            for result in results:
                if result.error_msg:
                    errors.append(str(result.error_msg).strip().splitlines()[-1])
                else:
                    latencies_us.append(1e6 * statistics.mean(map(float, result.run_secs)))
            if time.perf_counter() - started >= flags.time:
                raise RuntimeError(OUT_OF_TIME)

    # The default builder imports every target's instructions again, in each process of each round.
    def build(module: Any, target: Any, _: Any) -> Any:
        return tvm.driver.build(module, target=target)

    limits = {"max_shared_memory_per_block": 48 << 10, "max_threads_per_block": 1024}  # as in TVM's own tags
    rules = dict.fromkeys(("sch_rules", "postprocs", "mutator_probs"), "cuda-tensorcore")
    cores = len(os.sched_getaffinity(0))
    try:
        meta_schedule.tune_tir(
            dense(flags.shape, flags.accumulate),
            tvm.target.Target({"kind": "cuda", "arch": arch, **limits}, host="llvm"),
            folder,
            UNLIMITED_TRIALS,
            num_trials_per_iter=flags.round,
            space=meta_schedule.space_generator.PostOrderApply(**rules),
            measure_callbacks=[*meta_schedule.MeasureCallback.create("default"), Clock()],
            builder=meta_schedule.builder.LocalBuilder(max_workers=cores, f_build=build),
            num_tuning_cores=cores,
            seed=1,
            **parts,
        )
    except RuntimeError as error:
        if OUT_OF_TIME not in str(error):
            raise
    return {
        "accumulate": flags.accumulate,
        "seconds": time.perf_counter() - started,
        "trials": len(latencies_us) + len(errors),
        "failed": len(errors),
        "first_error": next(iter(errors), None),
        "latency_us": min(latencies_us, default=None),
    }


def study(flags: argparse.Namespace) -> Study:
    if not tvm.cuda().exist:
        sys.exit("against_metaschedule: TVM finds no GPU, or cannot load libcudart.so.13")
    workload = "dense:m={},n={},k={}".format(*flags.shape)
    with tempfile.TemporaryDirectory() as folder:
        theirs = run_metaschedule(flags, f"sm_{tvm.cuda().compute_version.replace('.', '')}", folder)
        print(f"MetaSchedule: {theirs}", file=sys.stderr, flush=True)
        if theirs["latency_us"] is None:
            sys.exit("against_metaschedule: none of MetaSchedule's candidates ran")
    with empty_compile_cache():  # It holds no records either.
        result = amos.tune(workload, device="cuda:0", trials=UNLIMITED_TRIALS, time=theirs["seconds"])
    ours = {"seconds": result.seconds, "trials": len(result.trials), "latency_us": result.latency_us}
    failed = sum(bool(trial.failure) for trial in result.trials)
    tuners = {"MetaSchedule": theirs, "amos": {"accumulate": "float32", "failed": failed, **ours}}
    return {"version": 1, "workload": workload, "device": result.device, "timers": TIMERS, "tuners": tuners}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs=3, default=(4096, 4096, 4096), metavar=("M", "N", "K"))
    parser.add_argument(
        "--time", type=float, default=120, help="the least seconds for each (default %(default)s)"
    )
    parser.add_argument(
        "--round", type=int, default=64, help="MetaSchedule's trials in a round (default %(default)s)"
    )
    parser.add_argument(
        "--accumulate",
        choices=("float16", "float32"),
        default="float16",
        help="MetaSchedule's sums; TVM 0.27 fails to build most of its candidates in float32. Ours are in float32.",
    )
    parser.add_argument("--out", type=Path, default=RESULTS_FOLDER, help="the folder for the JSON")
    flags = parser.parse_args()
    try:
        flags.out.mkdir(parents=True, exist_ok=True)
        results = study(flags)
        (flags.out / "against_metaschedule.json").write_text(json.dumps(results, indent=1) + "\n")
    except (amos.AmosError, OSError) as error:
        sys.exit(f"against_metaschedule: {error}")
    columns = ("accumulate", "seconds", "trials", "failed", "latency_us")
    rows = [[name, *(tuner[key] for key in columns)] for name, tuner in results["tuners"].items()]
    print(f"{results['workload']} in fp16, measured on {results['device']}\n")
    print(
        markdown_table(["tuner", "sums in", "seconds", "trials", "failed", "best us"], rows),
        TIMERS,
        sep="\n\n",
    )
