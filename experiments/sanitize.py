"""Launches random kernels under compute-sanitizer's memcheck and racecheck. It needs a GPU."""

import argparse
import json
import random
import shutil
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from _random_quantised import draw_gpu_case
from _random_workloads import SMALL_STYLES
from _sanitizer import Sample, Verdict, run_batch, tagged

import amos_py as amos
from amos_py.commands._sampling import spread_samples
from amos_py.core._files import write_whole
from amos_py.hw_abstraction._devices import Device
from amos_py.runtime._compiler import compile_source
from amos_py.runtime._cuda._discovery import find_gpu
from amos_py.tasks._options import narrow
from amos_py.tasks._workloads import Workload, build_generator
from amos_py.workers._machine import usable_cores
from amos_py.workers._pool import pool_for


@dataclass(frozen=True)
class Pass:
    tool: str
    pipelines: tuple[str, ...]
    is_binding: bool = True


# Racecheck follows barriers, mbarriers, clusters and cp.async; it does not see what TMA writes.
PASSES = {
    "memcheck": Pass("memcheck", ("cooperative", "specialised", "async-arrive")),
    "racecheck-cooperative": Pass("racecheck", ("cooperative",)),
    "racecheck-specialised": Pass("racecheck", ("specialised",)),
    # That of CUDA 13.0 flags some correct kernels in which cp.async arrives on an mbarrier.
    "racecheck-async-arrive": Pass("racecheck", ("async-arrive",), is_binding=False),
}


def build_sample(number: int, seed: int, device: Device) -> Sample:
    """The tools are slow, so the workload is small. Planned for two SMs, it still has several waves."""

    case = draw_gpu_case(number, (*SMALL_STYLES, "aligned", "aligned"), seed)
    operator, two_sms = Workload(*case.arguments).operator(), replace(device, sm_count=2, blocks_per_sm=1)
    generator = case.narrowed(lambda fix: build_generator(operator, two_sms, narrow(None, "all", False, fix)))
    config = next(spread_samples(generator.space, random.Random(f"{seed} {number}")))
    plan = generator.plan(config)
    program = tagged(plan.build(), f"case{number}")
    origin = {"number": number, "workload": case.arguments, "schedule": generator.space.schedule(config)}
    parts = {"dag": plan.intrinsic.dag.name, **plan.parts()}
    return Sample((program, compile_source(program.source, program.arch).cubin), parts, origin)


def build_samples(device: Device, flags: argparse.Namespace) -> list[Sample]:
    pool = pool_for(flags.jobs)
    try:
        numbers = range(flags.first, flags.first + flags.kernels)
        builds = [pool.submit(build_sample, number, flags.seed, device) for number in numbers]
        return [build.result() for build in builds]
    finally:
        pool.close()


def summarize(samples: Sequence[Sample], verdicts: Sequence[Verdict]) -> dict[str, Any]:
    by_name = {sample.name: sample for sample in samples}
    clean = [by_name[name] for verdict in verdicts for name in verdict.clean]
    flagged = [(by_name[name], report) for verdict in verdicts for name, report in verdict.flagged.items()]
    coverage: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for sample in clean:
        for part, choice in sample.parts.items():
            coverage[part][choice] += 1
    return {
        "clean": len(clean),
        "flagged": [{**sample.origin, "parts": sample.parts, "report": report} for sample, report in flagged],
        "unchecked": len(samples) - len(clean) - len(flagged),
        "doubts": [verdict.doubt for verdict in verdicts if verdict.doubt],
        "coverage": coverage,
    }


def sanitize(samples: Sequence[Sample], folder: Path, flags: argparse.Namespace) -> dict[str, Any]:
    deadline = time.time() + flags.time

    def start(name: str, threads: ThreadPoolExecutor) -> Callable[[], dict[str, Any]]:
        tool, pipelines = PASSES[name].tool, PASSES[name].pipelines
        chosen = [sample for sample in samples if sample.pipeline in pipelines]
        runs = []
        for shard in range(min(flags.shards, len(chosen))):
            batch = [sample.compiled for sample in chosen[shard :: flags.shards]]
            stem = folder / f"{name}-{shard}"
            runs.append(threads.submit(run_batch, flags.sanitizer, tool, batch, flags.gpu, deadline, stem))
        return lambda: summarize(chosen, [run.result() for run in runs])

    with ThreadPoolExecutor(flags.shards * len(flags.passes)) as threads:
        started = {name: start(name, threads) for name in flags.passes}
        return {name: finish() for name, finish in started.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--kernels", type=int, default=200, help="each of another workload (default %(default)s)")
    add("--seed", type=int, default=0)
    add("--first", type=int, default=0, help="the number of the first; with --kernels 1 it repeats that one")
    add("--passes", nargs="+", choices=PASSES, default=list(PASSES))
    add("--time", type=float, default=25, help="seconds of launching (default %(default)s)")
    add("--shards", type=int, default=3, help="processes of each pass (default %(default)s)")
    add("--jobs", type=int, default=usable_cores(), help="compile workers")
    add("--gpu", type=int, default=0)
    add("--sanitizer", default="compute-sanitizer", help="the program")
    add("--logs", type=Path, help="a folder in which to keep what the tools print")
    add("--out", type=Path, default=Path(__file__).parent / "results", help="the folder for the JSON")
    flags = parser.parse_args()
    try:
        if not shutil.which(flags.sanitizer):
            raise amos.InputError(f"there is no program {flags.sanitizer}; it comes with the CUDA toolkit")
        if not (device := find_gpu(flags.gpu)):
            raise amos.InputError("there is no GPU")
        flags.out.mkdir(parents=True, exist_ok=True)
        print(f"Building {flags.kernels} kernels", file=sys.stderr, flush=True)
        samples = build_samples(device, flags)
        print(f"Launching them for up to {flags.time:g} s", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            passes = sanitize(samples, Path(folder), flags)
            if flags.logs:
                shutil.copytree(
                    folder, flags.logs, ignore=shutil.ignore_patterns("*.json"), dirs_exist_ok=True
                )
        results = {"device": device.name, "seed": flags.seed, "passes": passes}
        write_whole(flags.out / "sanitize.json", json.dumps(results, indent=1).encode() + b"\n")
    except (amos.AmosError, OSError) as error:
        sys.exit(f"sanitize: {error}")
    for name, found in passes.items():
        print(
            f"{name}: {found['clean']} clean, {len(found['flagged'])} flagged, {found['unchecked']} unchecked"
        )
        for remark in (*found["doubts"], *(each["report"] for each in found["flagged"][:5])):
            print(f"  {remark}")
    binding = [found for name, found in passes.items() if PASSES[name].is_binding]
    if any(found["flagged"] or found["doubts"] or not found["clean"] for found in binding):
        sys.exit(1)


if __name__ == "__main__":
    main()
