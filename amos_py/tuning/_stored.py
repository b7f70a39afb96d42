"""How operators and searches are keyed in the records, and how a stored winner becomes a kernel again."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ..core import InputError, say
from ..evaluators import REPLAY_VERIFIER, Evaluator
from ..hw_abstraction import Machine, Processor, is_called
from ..ir import Operator, Program, Types
from ..records import FROZEN_SUFFIX, Records, Run, RunKey, TaskKey, Winner
from ..runtime import Kernel, cache_folder, make_kernel
from ..search import departures
from ..tasks import FilePath, Narrowing, SearchOptions, build_generator
from ..tensorization_phases import GENERATOR_VERSION, RESUMED_VERSIONS, Plan

# With no trials the strategy has no say, and the pick must not pass for a tuned run's winner.
ANALYTIC_STRATEGY = "analytic"
_SUMS_OF_ROWS = ("mean", "variance")


def records_path(db: FilePath | None) -> Path:
    return cache_folder() / "records.db" if db is None else Path(db).expanduser()


def task_key(operator: Operator, evaluator: Evaluator) -> TaskKey:
    types = Types(operator.dtype, operator.accumulate, operator.output.dtype)
    return named_task(operator.name, types, operator.is_frozen, evaluator)


def named_task(name: str, types: Types, is_frozen: bool, evaluator: Evaluator) -> TaskKey:
    device = evaluator.device
    return TaskKey(
        workload=name,
        dtype=types.operand,
        accumulate=types.accumulate,
        out_dtype=types.output,
        device=evaluator.name_in_records,
        arch=device.arch + FROZEN_SUFFIX * is_frozen,
        sm_count=device.threads if isinstance(device, Processor) else device.sm_count,
        latency_source=evaluator.source,
    )


def run_key(options: SearchOptions) -> RunKey:
    narrowing = options.narrowing.without_defaults()
    if options.trials == 0:
        return RunKey(GENERATOR_VERSION, ANALYTIC_STRATEGY, options.seed, {}, narrowing)
    steering: dict[str, object] = {"set": dict(options.settings)} if options.settings else {}
    if options.prior != "analytic":
        steering["prior"] = options.prior
    if options.scheduler:
        steering["scheduler"] = options.scheduler
    steering |= departures(
        options.strategy, options.prior, options.features, options.cost_model, options.settings
    )
    return RunKey(GENERATOR_VERSION, options.strategy, options.seed, steering, narrowing)


def run_for(records: Records, task: TaskKey, options: SearchOptions) -> Run:
    """The latest such search goes on, even if an earlier version of the generator began it."""
    key = run_key(options)
    if options.trials and not options.fresh:
        key = (
            records.latest_key(task, [replace(key, generator_version=each) for each in RESUMED_VERSIONS])
            or key
        )
    return records.open_run(task, key, fresh=options.fresh)


def best_winner(
    records: Records, operator: Operator, evaluator: Evaluator, intrinsic: str | None
) -> tuple[RunKey, Winner] | None:
    return best_of(records.runs(task_key(operator, evaluator)), Narrowing(intrinsic), operator)


def best_of(
    runs: Iterable[Run], narrowing: Narrowing, operator: Operator | None
) -> tuple[RunKey, Winner] | None:
    """The fastest, among those with this intrinsic and these knobs. Doubtful ones come last."""
    found = [
        (run.key, winner)
        for run in runs
        if (winner := run.winner())
        and _uses(winner, narrowing.intrinsic)
        and narrowing.admits(winner.schedule)
    ]
    return min(
        found,
        key=lambda pair: (
            bool(known_fault(operator, pair[1].program)),
            pair[1].is_hurried,
            pair[1].latency_us,
        ),
        default=None,
    )


def stored_plan(operator: Operator, device: Machine, key: RunKey, winner: Winner) -> Plan | None:
    """None once its schedule has lost its meaning: the winner then still launches, from its stored program."""
    if winner.verified_by == REPLAY_VERIFIER:
        raise InputError(
            "a replay builds no kernel; tune on a GPU or a model device, with --fix for this schedule"
        )
    try:
        generator = build_generator(operator, device, Narrowing(**key.narrowing)).as_of(key.generator_version)
    except (InputError, TypeError):
        return None  # it named an instruction that is no longer registered, or a flag of a later version
    config = generator.stored_config(winner.schedule, key.generator_version)
    return None if config is None else generator.plan(config)


def known_fault(operator: Operator | None, program: Program) -> str | None:
    """What is wrong with a program that an earlier release verified and stored.

    An operator with no earlier sums, as a model's layers are, need not be given.
    """
    if program.truncates_to_tf32:
        return "truncates to tf32, which shrinks every result"
    if operator and operator.workload and operator.scales and "block_sums" not in program.source:
        return "rounds its scaled operands to 8 bits"
    is_row_sum = operator and operator.workload and operator.workload.kind in _SUMS_OF_ROWS
    if (
        operator
        and is_row_sum
        and not {each.result.name for each in operator.earlier} <= {each.name for each in program.scratch}
    ):
        return "does not scale its rows, so its terms can overflow or vanish"
    return None


def stored_kernel(operator: Operator, device: Machine, key: RunKey, winner: Winner) -> Kernel:
    """A program with a known fault is built again from its schedule."""
    plan = stored_plan(operator, device, key, winner)
    if not (fault := known_fault(operator, winner.program)):
        return make_kernel(operator, winner.program, plan)
    from ..runtime import verify

    warning = f"Warning for {operator.name}: its stored kernel {fault}"
    try:
        is_right = plan is not None and verify(plan) is None
    except InputError:  # It is too large for the emulator.
        is_right = False
    if plan is None or not is_right:
        say(f"{warning}, and its schedule cannot be built again. Tune it again to replace it.")
        return Kernel(operator, winner.program)
    say(f"{warning}. It was built again, and verified in the emulator; tune it again to store that.")
    return Kernel(operator, plan.build(), plan)


def require_winner(
    operator: Operator, evaluator: Evaluator, intrinsic: str | None, db: FilePath | None
) -> tuple[RunKey, Winner]:
    with Records(records_path(db), create=False) as records:
        found = best_winner(records, operator, evaluator, intrinsic)
        other = replace(operator, is_frozen=not operator.is_frozen)
        has_other = found is None and best_winner(records, other, evaluator, intrinsic) is not None
    if found is None:
        wording = (
            "drop --frozen for the plain one" if operator.is_frozen else "give --frozen for the frozen one"
        )
        otherwise = f", or {wording} that it holds" * has_other
        device, kind = evaluator.device, "frozen " * operator.is_frozen + (intrinsic or "tuned")
        threads = f" with --threads {device.threads}" if isinstance(device, Processor) else ""
        raise InputError(
            f"{records.path} holds no {kind} kernel for {operator.name} in {operator.dtype} "
            f"on {device.name}{threads} ({evaluator.source}); tune it first{otherwise}"
        )
    if found[1].is_hurried:
        say(
            f"Warning for {operator.name}: the time limit cut its check short; tune it again with more --time."
        )
    return found


def _uses(winner: Winner, intrinsic: str | None) -> bool:
    return not intrinsic or is_called(intrinsic, winner.intrinsic, winner.program.source)
