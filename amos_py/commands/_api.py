"""The Python API. Each function takes its command's flags as keywords."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

from ..core import InputError, StageTimer, as_data
from ..evaluators import choose_evaluator, default_dtype, open_evaluator
from ..records import Records
from ..runtime import Kernel
from ..tasks import (
    DEFAULT_SAMPLES,
    DEFAULT_TRIALS,
    FilePath,
    Fixes,
    Workload,
    expand,
    merged,
    narrow,
    read_cases,
    require_integer,
    search_options,
)
from ..tensorization_phases import list_mappings
from ..tuning import (
    TuneResult,
    best_winner,
    command_clock,
    records_path,
    require_winner,
    stored_kernel,
    tune_one,
    tune_shared,
)
from ._bench import BenchOptions, bench_cases
from ._check import CheckOptions, check_workloads


def tune(
    workload: Any,
    *,
    dtype: str | None = None,
    accumulate: str | None = None,
    out_dtype: str | None = None,
    inputs: Sequence[Any] | None = None,
    device: str = "auto",
    threads: int | None = None,
    frozen: bool = False,
    trials: int = DEFAULT_TRIALS,
    time: float | None = None,
    strategy: str = "auto",
    set: Mapping[str, object] | None = None,
    prior: str = "analytic",
    features: str | None = None,
    cost_model: str | None = None,
    intrinsic: str | None = None,
    rule: str = "all",
    strict: bool = False,
    fix: Fixes | None = None,
    seed: int = 0,
    jobs: int | None = None,
    ray: str | None = None,
    fresh: bool = False,
    db: FilePath | None = None,
    profile: bool = False,
    progress: bool = True,
) -> TuneResult:
    """Find a fast, verified kernel, and store it in the records.

    `workload` is text such as "dense:m=32,n=1000,k=2048", or the output tensor of a `tvm.te` expression,
    whose placeholders `inputs` puts in the order of a call. The same call again resumes its run.

    `device="cuda:0,1"` measures on several cards, and `ray` on those of a cluster: its address, or "local".
    `device="cpu"` measures on this machine's processor, with `threads` threads or one for each core. With
    `frozen`, such a kernel takes `kernel.prepare(w)` in place of its second operand.

    Ctrl-C raises KeyboardInterrupt as usual. Once a trial has passed, the exception's `result` holds the
    best so far.
    """
    options = search_options(
        trials=trials,
        time=time,
        strategy=strategy,
        set=set,
        prior=prior,
        seed=seed,
        fresh=fresh,
        intrinsic=intrinsic,
        rule=rule,
        strict=strict,
        fix=fix,
        features=features,
        cost_model=cost_model,
    )
    timer, started = StageTimer() if profile else None, perf_counter()
    with open_evaluator(device, jobs, ray, threads) as evaluator, Records(records_path(db)) as records:
        request = Workload(workload, dtype, accumulate, out_dtype, inputs, frozen=frozen)
        result = tune_one(request, evaluator, records, options, timer, progress=progress, started=started)
    return replace(result, profile=as_data(timer.stages)) if timer else result


def tune_network(
    source: FilePath,
    *,
    scheduler: str = "gradient",
    dtype: str | None = None,
    accumulate: str | None = None,
    out_dtype: str | None = None,
    dim: Mapping[str, int] | None = None,
    device: str = "auto",
    threads: int | None = None,
    frozen: bool = False,
    trials: int | None = None,
    time: float | None = None,
    strategy: str = "auto",
    set: Mapping[str, object] | None = None,
    prior: str = "analytic",
    features: str | None = None,
    cost_model: str | None = None,
    intrinsic: str | None = None,
    rule: str = "all",
    strict: bool = False,
    fix: Fixes | None = None,
    seed: int = 0,
    jobs: int | None = None,
    ray: str | None = None,
    fresh: bool = False,
    db: FilePath | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Tune the workloads of a file or a built-in network, with `trials` and `time` for them all together.

    Returns what `amos tune --scheduler --json` prints. Ctrl-C raises KeyboardInterrupt as usual.
    """
    workloads = merged(
        expand(Workload(source, dtype, accumulate, out_dtype, frozen=frozen), dim, default_dtype(device))
    )
    trials = DEFAULT_TRIALS * len(workloads) if trials is None else trials
    options = search_options(
        trials=trials,
        time=time,
        strategy=strategy,
        set=set,
        prior=prior,
        seed=seed,
        fresh=fresh,
        intrinsic=intrinsic,
        rule=rule,
        strict=strict,
        fix=fix,
        features=features,
        cost_model=cost_model,
        scheduler=scheduler,
    )
    with command_clock(), open_evaluator(device, jobs, ray, threads) as evaluator:
        summary = tune_shared(workloads, evaluator, options, db, progress=progress)
    if summary["interrupted"]:
        raise KeyboardInterrupt
    return summary


def load(
    workload: Any,
    *,
    dtype: str | None = None,
    accumulate: str | None = None,
    out_dtype: str | None = None,
    inputs: Sequence[Any] | None = None,
    device: str = "auto",
    threads: int | None = None,
    frozen: bool = False,
    intrinsic: str | None = None,
    db: FilePath | None = None,
) -> Kernel:
    """The fastest kernel that any run has stored for this workload and device. It never tunes."""
    evaluator = choose_evaluator(device, threads=threads)
    wanted = Workload(workload, dtype, accumulate, out_dtype, inputs, frozen=frozen)
    operator = evaluator.operator(wanted)
    if operator.scales and operator.workload is None and dtype is None:
        # The records of an earlier release may hold an expression with scaled blocks in tf32.
        readings = (operator, evaluator.operator(replace(wanted, dtype="tf32")))
        with Records(records_path(db), create=False) as records:
            operator = next(
                (each for each in readings if best_winner(records, each, evaluator, intrinsic)), operator
            )
    found = require_winner(operator, evaluator, intrinsic, db)
    return stored_kernel(operator, evaluator.device, *found)


def mappings(
    workload: Any,
    *,
    dtype: str | None = None,
    accumulate: str | None = None,
    out_dtype: str | None = None,
    inputs: Sequence[Any] | None = None,
    device: str = "auto",
    intrinsic: str | None = None,
    rule: str = "all",
    strict: bool = False,
) -> list[dict[str, Any]]:
    """The ways in which the operator's loops can feed an instruction, each with its padding."""
    narrowing = narrow(intrinsic, rule, strict, None)
    evaluator = choose_evaluator(device)
    operator = evaluator.operator(Workload(workload, dtype, accumulate, out_dtype, inputs))
    listed = list_mappings(operator, evaluator.device, narrowing.intrinsic, rule, strict)
    return [
        {
            "index": index,
            "name": mapping.name,
            "intrinsic": mapping.intrinsic,
            "outer_extents": dict(mapping.outer_extents),
            "padding_share": mapping.padding_share,
        }
        for index, mapping in enumerate(listed)
    ]


def check(
    workload: Any,
    *,
    dtype: str | None = None,
    accumulate: str | None = None,
    out_dtype: str | None = None,
    inputs: Sequence[Any] | None = None,
    dim: Mapping[str, int] | None = None,
    device: str = "auto",
    threads: int | None = None,
    frozen: bool = False,
    samples: int = DEFAULT_SAMPLES,
    intrinsic: str | None = None,
    rule: str = "all",
    strict: bool = False,
    fix: Fixes | None = None,
    seed: int = 0,
    emulate: int = 0,
    jobs: int | None = None,
    ray: str | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Run `samples` random schedules of a workload, or of each in a suite file, against the reference.

    Returns what `amos check --json` prints. A wrong result is counted there, not raised.
    """
    require_integer("samples", samples, least=1)
    require_integer("emulate", emulate, least=0)
    require_integer("seed", seed, least=0)
    options = CheckOptions(samples, seed, narrow(intrinsic, rule, strict, fix), emulate, jobs)
    workloads = expand(
        Workload(workload, dtype, accumulate, out_dtype, inputs, frozen=frozen), dim, default_dtype(device)
    )
    with open_evaluator(device, jobs, ray, threads) as evaluator:
        return check_workloads(workloads, evaluator, options, progress=progress)


def bench(
    suite: FilePath,
    *,
    only: str | Sequence[str] = (),
    dtype: str | None = None,
    dim: Mapping[str, int] | None = None,
    device: str = "auto",
    threads: int | None = None,
    frozen: bool = False,
    trials: int = DEFAULT_TRIALS,
    time: float | None = None,
    strategy: str = "auto",
    set: Mapping[str, object] | None = None,
    prior: str = "analytic",
    intrinsic: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    ray: str | None = None,
    fresh: bool = False,
    untuned: bool = False,
    triton: bool = False,
    out: FilePath | None = None,
    db: FilePath | None = None,
    progress: bool = True,
) -> dict[str, Any]:
    """Tune each case of a suite file on a GPU or the CPU, and time it beside the vendor's library.

    Returns what `amos bench --json` prints. A case that fails has an `error` there, and the rest go on.
    """
    search = search_options(
        trials=trials,
        time=time,
        strategy=strategy,
        set=set,
        prior=prior,
        seed=seed,
        fresh=fresh,
        intrinsic=intrinsic,
    )
    with open_evaluator(device, jobs, ray, threads) as evaluator:
        if evaluator.vendor_timer is None:
            raise InputError(
                "bench times kernels beside the vendor's, which needs a real GPU or --device cpu"
            )
        if triton and evaluator.verifier == "cpu":
            raise InputError("Triton's kernels are for a GPU; leave --triton out")
        evaluator.start()
        cases = read_cases(
            suite, dtype, [only] if isinstance(only, str) else only, dim, default_dtype(device)
        )
        options = BenchOptions(search, untuned, triton, None if out is None else Path(out), progress, frozen)
        with Records(records_path(db)) as records:
            return bench_cases(cases, evaluator, records, options)
