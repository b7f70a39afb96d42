"""The best kernel of a workload, at each stage of its making."""

from dataclasses import asdict
from typing import Any

from ..core import AmosError, InputError
from ..evaluators import Evaluator
from ..hw_abstraction import Processor, is_rate_a_guess
from ..ir import Program
from ..records import Records
from ..runtime import compile_source, require_arch
from ..tasks import STAGES, FilePath, Narrowing, Workload, build_generator
from ..tensorization_phases import Plan
from ..tuning import best_winner, find_analytic_picks, known_fault, records_path, stored_kernel, stored_plan

_FOREIGN_STAGES = {"cuda": ("llvm",), "llvm": ("cuda", "resources")}  # by the stage of a target's source


def explain(
    workload: Workload, stage: str, evaluator: Evaluator, narrowing: Narrowing, db: FilePath | None
) -> dict[str, Any]:
    """Of the stored winner; with none, or with knobs fixed, of the analytic model's pick."""
    if stage not in STAGES:
        raise InputError(f"unknown stage {stage!r}; choose from {', '.join(STAGES)}")
    operator, device = evaluator.operator(workload), evaluator.device
    source_stage = "llvm" if isinstance(device, Processor) else "cuda"
    if stage in _FOREIGN_STAGES[source_stage]:
        raise InputError(
            f"kernels for {device.name} have no stage {stage}; use --stage {source_stage} or plan"
        )
    found = None
    if not narrowing.fixed:
        with Records(records_path(db), create=False) as records:
            found = best_winner(records, operator, evaluator, narrowing.intrinsic)

    program: Program | None = None
    if found is None:
        generator = build_generator(operator, device, narrowing)
        config = find_analytic_picks(generator)[0]
        plan: Plan | None = generator.plan(config)
        schedule, latency_us = generator.space.schedule(config), generator.predict_us(config)
    else:
        winner = found[1]
        plan, program = stored_plan(operator, device, *found), winner.program
        if known_fault(operator, winner.program):
            program = stored_kernel(operator, device, *found).program
        schedule, latency_us = winner.schedule, winner.latency_us

    if plan is not None:
        content = _content(stage, plan, program)
    elif stage == source_stage and program is not None:
        content = {"text": program.source}
    else:
        raise AmosError(
            f"the stored kernel of {operator.name} comes from another version of the generator; "
            f"use --stage {source_stage}, or tune it again"
        )
    return {
        "workload": operator.name,
        "dtype": operator.dtype,
        "device": device.name,
        "origin": "records" if found else "analytic",
        "latency_us": latency_us,
        "latency_source": str(evaluator.source) if found else "predicted",
        "floor_us": device.floor_us(operator),
        "floor_is_guess": is_rate_a_guess(device, operator.dtype),
        "schedule": schedule,
        "stage": stage,
        **content,
    }


def _content(stage: str, plan: Plan, program: Program | None) -> dict[str, Any]:
    if stage == "mapping":
        return {"text": plan.describe_mapping()}
    if stage == "plan":
        return {"text": plan.describe()}

    if stage == "tir":
        return {"text": plan.lower().script()}
    program = program or plan.build()
    return _resources(plan, program) if stage == "resources" else {"text": program.source}


def _resources(plan: Plan, program: Program) -> dict[str, Any]:
    compiled, notes = {}, []
    try:
        require_arch(program.arch)
    except AmosError as error:
        notes.append(f"Registers are estimated and spills unknown: {error}.")
    else:
        compiled = compile_source(program.source, program.arch).resources
    kernels: list[dict[str, Any]] = []
    for launch in program.launches:
        usage = compiled.get(launch.kernel)
        kernels.append(
            {
                "name": launch.kernel,
                "blocks": launch.blocks,
                "threads": launch.threads,
                "cluster_blocks": launch.cluster_blocks,
                "shared_bytes": launch.shared_bytes,
                "registers": usage and usage.registers,
                "spill_bytes": usage and usage.spill_bytes,
            }
        )
    main = kernels[-1]  # the passes that pack or sum come before it
    resources = asdict(plan.estimate(main["registers"]))
    resources["predicted_us"] = resources.pop("latency_us")
    return {
        "resources": {**resources, "spill_bytes": main["spill_bytes"]},
        "kernels": kernels,
        "notes": notes,
    }
