"""What the experiments share: flags, tuning a list of cases, tables and plots."""

import argparse
import csv
import io
import json
import math
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from PIL import Image

import amos_py as amos

RESULTS_FOLDER = Path(__file__).parent / "results"
OURS, VENDOR, ACCENT, FAINT = "#1f6fb2", "#555555", "#d9731a", "#a6a6a6"

Study = dict[str, Any]  # what an experiment's JSON holds

# Input channels, image side, output channels, filter side, stride, padding.
RESNET18 = {
    "C0": (3, 224, 64, 7, 2, 3),
    "C1": (64, 56, 64, 3, 1, 1),
    "C2": (64, 56, 64, 1, 1, 0),
    "C3": (64, 56, 128, 3, 2, 1),
    "C4": (64, 56, 128, 1, 2, 0),
    "C5": (128, 28, 128, 3, 1, 1),
    "C6": (128, 28, 256, 3, 2, 1),
    "C7": (128, 28, 256, 1, 2, 0),
    "C8": (256, 14, 256, 3, 1, 1),
    "C9": (256, 14, 512, 3, 2, 1),
    "C10": (256, 14, 512, 1, 2, 0),
    "C11": (512, 7, 512, 3, 1, 1),
}


def resnet18_layer(name: str, batch: int) -> str:
    c, side, k, taps, stride, pad = RESNET18[name]
    return f"conv2d:n={batch},c={c},h={side},w={side},k={k},r={taps},s={taps},stride={stride},pad={pad}"


def make_parser(description: str | None, names: Iterable[str], trials: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    names = list(names)
    parser.add_argument("--trials", type=int, default=trials, help="for each case (default %(default)s)")
    parser.add_argument("--device", default="auto", help="auto, cuda:N, or a model such as model:h100")
    parser.add_argument(
        "--only", nargs="+", choices=names, default=names, metavar="CASE", help=f"some of {', '.join(names)}"
    )
    parser.add_argument("--strategy", default="auto", help="a name, or FILE.py:CLASS (default %(default)s)")
    parser.add_argument("--jobs", type=int, help="worker processes; by default as the cores allow")
    parser.add_argument("--db", help="the records, from which tuning resumes")
    parser.add_argument(
        "--out", type=Path, default=RESULTS_FOLDER, help="the folder for the JSON and the PNG"
    )
    parser.add_argument("--redraw", action="store_true", help="only draw again, from the JSON in that folder")
    return parser


def run_experiment(
    name: str,
    flags: argparse.Namespace,
    study: Callable[[argparse.Namespace], Iterable[Study]],
    present: Callable[[Study], Figure],
) -> None:
    """`study` yields its results so far after each step, so that a run cut off keeps them."""
    path = flags.out / f"{name}.json"
    try:
        if not flags.redraw:
            flags.out.mkdir(parents=True, exist_ok=True)
            for results in study(flags):
                path.write_text(json.dumps(results, separators=(",", ":")) + "\n")
        with expecting_result(path, f"{name}.py") if flags.redraw else nullcontext():
            figure = present(json.loads(path.read_text()))
        save_png(figure, path.with_suffix(".png"))
    except (amos.AmosError, OSError) as error:
        sys.exit(f"{name}: {error}")


@contextmanager
def expecting_result(path: Path, writer: str) -> Iterator[None]:
    """For work on a file that the user named, which may be cut short or hold something else."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise amos.InputError(
            f"{path} is not a result of {writer}, or is cut short ({type(error).__name__}: {error})"
        ) from error


def shared_keywords(flags: argparse.Namespace) -> dict[str, Any]:
    """`bench` finds the runs of `tune` only if the two get the same of these."""
    return {key: getattr(flags, key) for key in ("device", "strategy", "jobs", "db")}


def tune_cases(workloads: Mapping[str, str], flags: argparse.Namespace) -> Iterable[Study]:
    """Tune each workload. On a GPU, then time the winners beside the vendor's library."""
    cases: list[dict[str, Any]] = []
    study: Study = {"trials": flags.trials, "strategy": flags.strategy, "cases": cases}
    for name in flags.only:
        case: dict[str, Any] = {"name": name, "workload": workloads[name]}
        cases.append(case)
        try:
            result = amos.tune(
                workloads[name], trials=flags.trials, progress=sys.stderr.isatty(), **shared_keywords(flags)
            )
        except amos.InputError:
            raise
        except amos.AmosError as error:
            case["error"] = str(error)
            continue
        case |= {"ours_us": result.latency_us, "floor_us": result.floor_us, "tflops": result.tflops}
        case |= {"intrinsic": result.intrinsic, "mapping": result.mapping, "schedule": result.schedule}
        case |= {"trials": len(result.trials), "improvements": _improvements(result)}
        study |= {"device": result.device, "latency_source": result.latency_source}
        yield study
    if "device" not in study:
        raise amos.AmosError(f"every case failed; the last: {cases[-1]['error']}")
    if study["latency_source"] == "measured":
        _time_beside_vendor([case for case in cases if "error" not in case], flags)
    yield study


def _improvements(result: amos.TuneResult) -> list[tuple[int, float]]:
    """The number and the latency of each trial that beat all before it."""
    steps: list[tuple[int, float]] = []
    for number, trial in enumerate(result.trials, 1):
        if trial.latency_us is not None and (not steps or trial.latency_us < steps[-1][1]):
            steps.append((number, trial.latency_us))
    return steps or [(0, result.latency_us)]


def _time_beside_vendor(cases: list[dict[str, Any]], flags: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        suite = Path(folder) / "suite.csv"
        with suite.open("w", newline="") as file:
            rows = [(case["name"], case["workload"], "fp16") for case in cases]
            csv.writer(file).writerows([("group", "workload", "dtype"), *rows])
        timed = amos.bench(suite, trials=flags.trials, **shared_keywords(flags))
    for case, row in zip(cases, timed["cases"], strict=True):
        if row["error"]:
            case["error"] = row["error"]
        else:
            case["tflops"] *= case["ours_us"] / row["ours_us"]
            case |= {key: row[key] for key in ("ours_us", "vendor_us", "vendor_call", "speedup", "note")}


def caption(study: Study) -> str:
    if study["latency_source"] == "predicted":
        return f"predicted for a model of the {study['device']}, not measured"
    if study["latency_source"] == "replayed":
        return f"replayed from a recording on {study['device']}"
    if study["latency_source"] == "surrogate":
        return f"from a surrogate of measurements on {study['device']}"
    return f"measured on {study['device']}"


def markdown_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def spell(value: object) -> str:
        return "-" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)

    lines = [list(headers), *([spell(value).replace("|", "\\|") for value in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def print_cases(study: Study) -> None:
    columns = {"name": "case", "workload": "workload", "intrinsic": "intrinsic"}
    columns |= {"ours_us": f"{study['latency_source']} us", "tflops": "TFLOP/s", "floor_us": "floor us"}
    if any("vendor_us" in case for case in study["cases"]):
        columns |= {"vendor_us": "PyTorch us", "speedup": "PyTorch / ours"}
    most = max(
        case.get("trials", 0) for case in study["cases"]
    )  # a resumed run may hold more than was asked for
    print(f"fp16, at most {max(most, study['trials'])} trials a case, {caption(study)}\n")
    print(
        markdown_table(
            list(columns.values()), ([case.get(key) for key in columns] for case in study["cases"])
        )
    )
    for case in study["cases"]:
        if remark := case.get("error") or case.get("note"):
            print(f"{case['name']}: {remark}")


def present_curves(study: Study) -> Figure:
    """Print the table, and plot the best latency against trials in a panel for each case."""
    print_cases(study)
    cases = [case for case in study["cases"] if "improvements" in case]
    columns = min(len(cases), 3 if len(cases) <= 9 else 4)
    rows = math.ceil(len(cases) / columns)
    figure = Figure(figsize=(max(2.7 * columns + 0.5, 7), 2 * rows + 1.1), layout="constrained")
    legend = {}
    for position, case in enumerate(cases, 1):
        axes = plain(figure.add_subplot(rows, columns, position))
        numbers, latencies_us = zip(*case["improvements"], strict=True)
        (legend["best so far"],) = axes.step(
            [*numbers, case["trials"]], [*latencies_us, latencies_us[-1]], where="post", color=OURS
        )
        (legend["winner"],) = axes.plot(case["trials"], case["ours_us"], "o", color=OURS, markersize=4)
        if case.get("vendor_us"):
            legend["PyTorch"] = axes.axhline(case["vendor_us"], color=VENDOR, linestyle="--", linewidth=1)
        legend["floor"] = axes.axhline(case["floor_us"], color=FAINT, linestyle=":", linewidth=1)
        axes.set_ylim(0, 1.1 * max(latencies_us[0], case["ours_us"], case.get("vendor_us") or 0))
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.set_title(case["name"], fontsize=10)
    figure.suptitle(f"Best latency against trials, {caption(study)}", fontsize=11)
    figure.supylabel(f"{study['latency_source']} latency (us)", fontsize=10)
    figure.supxlabel("trials", fontsize=10)
    figure.legend(legend.values(), legend.keys(), loc="lower right", ncols=4, frameon=False, fontsize=8)
    return figure


def plain(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    return axes


def use_log_scale(axes: Axes, axis_name: str) -> None:
    """With ticks in plain digits."""
    axes.set(**{f"{axis_name}scale": "log"})
    axis = getattr(axes, f"{axis_name}axis")
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def save_png(figure: Figure, path: Path) -> None:
    """With a palette, which makes the file a third of the size."""
    full_colour = io.BytesIO()
    figure.savefig(full_colour, format="png", dpi=110)
    Image.open(full_colour).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
    print(f"Wrote {path}", file=sys.stderr)
