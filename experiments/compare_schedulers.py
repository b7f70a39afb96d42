"""AMOS, GTA, Bayesian and FamilySeer side by side on whole networks, and each scheduler under one strategy.

It searches surrogates of the whole spaces that network_spaces.toml states. --spaces takes others, or replays
recorded ones, and --device searches live.
"""

import argparse
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from _common import RESULTS_FOLDER

from amos_py import AmosError, InputError
from amos_py.core._files import require_writable
from amos_py.core._progress import say
from amos_py.evaluators._device_choice import choose_evaluator
from amos_py.evaluators._recorded_generator import card_of
from amos_py.recorded import SUFFIX, is_whole, load_any_space, shipped_names
from amos_py.report._schedulers import print_schedulers, schedulers_page
from amos_py.studies import save_result
from amos_py.studies._comparison._arenas import LiveArena, ReplayArena, SurrogateArena
from amos_py.studies._comparison._cold_cache import empty_compile_cache
from amos_py.studies._comparison._network_run import LayerArena
from amos_py.studies._comparison._networks import NETWORK_FORMAT, NETWORK_FORMAT_VERSION, compare_on_network
from amos_py.studies._comparison._presets import BASELINE, CONTROLS, PRESETS
from amos_py.tasks._options import PRIORS, Narrowing, SearchOptions, require_integer
from amos_py.tasks._workloads import Workload, expand, merged

NETWORKS = {"resnet18": {"batch": 16}, "bert-base": {"batch": 1, "seq": 512}}
SPACES_FOLDER = Path(__file__).parent / "network_spaces"
SYSTEMS = PRESETS | CONTROLS
STAND_IN = "the shipped spaces"


def workloads_of(network: str) -> list[Workload]:
    return merged(expand(Workload(network), NETWORKS.get(network)))


def replayed_layer(source: str) -> LayerArena:
    recorded = load_any_space(source)
    origin = recorded.origin
    operator = Workload(origin.workload, origin.dtype, origin.accumulate, origin.out_dtype).operator()
    arena = SurrogateArena(source) if is_whole(source) else ReplayArena(source)
    return LayerArena(arena, operator, card_of(recorded), 1)


def replayed_networks(names: list[str], folder: Path) -> tuple[dict[str, list[LayerArena]], list[str]]:
    """And notes on those that lack a space."""
    found = [replayed_layer(str(path.absolute())) for path in sorted(folder.glob(f"*{SUFFIX}"))]
    held: dict[object, LayerArena] = {(layer.operator.name, layer.operator.dtype): layer for layer in found}
    networks, notes = {}, []
    for name in names:
        workloads = workloads_of(name)
        if missing := sum((each.source, each.dtype) not in held for each in workloads):
            notes.append(
                f"{name} was NOT run: {missing} of its {len(workloads)} workloads have no recorded space."
            )
        else:
            networks[name] = [replace(held[each.source, each.dtype], count=each.count) for each in workloads]
    if notes:
        notes.append(
            "On a GPU, `amos record experiments/network_spaces.toml --out FOLDER` records the spaces."
        )
    if not networks:
        networks[STAND_IN] = [replayed_layer(name) for name in shipped_names()]
        notes.append(
            "This ran instead on the shipped spaces, as one layer each. They make up no real network."
        )
    return networks, notes


def live_networks(names: list[str], device: str, jobs: int | None) -> dict[str, list[LayerArena]]:
    evaluator = choose_evaluator(device, jobs)
    return {
        name: [
            LayerArena(LiveArena(each, Narrowing(), evaluator), each.operator(), evaluator.device, each.count)
            for each in workloads_of(name)
        ]
        for name in names
    }


def described(options: SearchOptions) -> dict[str, Any]:
    return {
        "strategy": "+".join([options.strategy, *map("=".join, options.settings.items())]),
        "scheduler": options.scheduler,
        "features": options.features or "the strategy's own",
        "rule": options.narrowing.rule,
    }


def compare(flags: argparse.Namespace) -> dict[str, Any]:
    for flag in ("trials", "seeds", *(["jobs"] if flags.jobs is not None else [])):
        require_integer(flag, getattr(flags, flag), least=1)
    if flags.spaces and not flags.spaces.is_dir():
        raise InputError(f"{flags.spaces} is no folder; name the --out of `amos record`")
    notes: list[str] = []
    if flags.device:
        networks = live_networks(flags.networks, flags.device, flags.jobs)
    else:
        networks, notes = replayed_networks(flags.networks, flags.spaces or SPACES_FOLDER)
    for note in notes:
        say(note)
    chosen = {name: replace(SYSTEMS[name], prior=flags.prior) for name in [BASELINE, *flags.systems]}
    results = []
    for name, layers in networks.items():
        systems = {
            system: replace(each, trials=flags.trials * len(layers)) for system, each in chosen.items()
        }
        results.append(compare_on_network(name, layers, systems, flags.seeds, flags.jobs))
    return {
        "format": NETWORK_FORMAT,
        "version": NETWORK_FORMAT_VERSION,
        "seeds": flags.seeds,
        "prior": flags.prior,
        "systems": {name: described(options) for name, options in chosen.items()},
        "notes": notes,
        "networks": results,
    }


def shorten_curves(study: dict[str, Any]) -> None:
    """The last digits of a clock and of a latency are noise, which no compression removes."""
    for run in (run for network in study["networks"] for run in network["runs"]):
        for axis in ("by_trial", "by_seconds"):
            run[axis] = [[round(when, 2), float(f"{us:.4g}")] for when, us in run[axis]]


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--networks", nargs="+", default=list(NETWORKS), metavar="FILE", help="default: resnet18 bert-base")
    add("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS), help=f"{BASELINE} always runs")
    add("--trials", type=int, default=64, help="times a network's workloads is its budget (default 64)")
    add("--seeds", type=int, default=5, help="default 5")
    add(
        "--prior",
        choices=PRIORS,
        default="none",
        help="whether strategies get the analytic model (default none)",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--spaces", type=Path, help="their folder (default experiments/network_spaces)")
    source.add_argument("--device", help="search live: cuda:N, or a model such as model:h100")
    add("--jobs", type=int, help="worker processes; by default as the cores allow")
    add("--name", default="compare_schedulers", help="of the JSON and HTML files")
    add("--out", type=Path, default=RESULTS_FOLDER, help="the folder for them")
    return parser.parse_args()


def main() -> None:
    flags = parse_flags()
    data_path, page_path = (flags.out / f"{flags.name}.{kind}" for kind in ("json.xz", "html"))
    flags.out.mkdir(parents=True, exist_ok=True)
    require_writable(data_path)
    require_writable(page_path)
    with empty_compile_cache() if flags.device else nullcontext():
        study = compare(flags)
    shorten_curves(study)
    save_result(study, data_path)
    schedulers_page(study).write(page_path)
    print_schedulers(study)
    print(f"The report is {page_path}")


if __name__ == "__main__":
    try:
        main()
    except (AmosError, OSError) as error:
        sys.exit(f"compare_schedulers: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
