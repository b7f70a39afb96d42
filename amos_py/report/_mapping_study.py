"""The best latency of each mapping of some layers, in the terminal, as a figure and as an HTML page."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from ._page import Page, colour
from ._terminal import figure, print_notes, print_table, print_text

_MOST_PANELS_IN_A_ROW = 4
_PREDICTED_NOTE = (
    "Predicted latencies are the analytic model's own, and nothing ran on a GPU. They show that the study "
    "works, and rank no mapping."
)
_LUCK_NOTE = (
    "Each mapping had one search. The best of many searches can lead im2col's one by luck, "
    "so a small gap shows little."
)

Study = dict[str, Any]


def print_mapping_study(study: Study) -> None:
    print_text(_title(study))
    print_table(*_summary(study))
    print_notes([*_notices(study), _LUCK_NOTE])


def mapping_page(study: Study) -> Page:
    page = Page("Mappings compared")
    for notice in _notices(study):
        page.notice(notice)
    page.paragraph(f"{_title(study)}. {_LUCK_NOTE}")
    page.table(*_summary(study))
    width, height = _size(study)
    with page.figure("The line marks im2col, which takes every loop.", width=width, height=height) as drawing:
        _draw(drawing, study)
    for layer in study["layers"]:
        page.heading(layer["name"])
        page.paragraph(layer["workload"])
        failed = [row for row in layer["mappings"] if not row["latency_us"]]
        page.table(
            ["mapping", ">trials", f">{study['latency_source']} us", "instruction, or the error"],
            [
                [row["name"], _trials(study, layer, row), figure(row["latency_us"]), row["intrinsic"]]
                for row in _fastest_first(layer)
            ]
            + [[row["name"], "-", "-", row["error"]] for row in failed],
        )
    return page


def mapping_figure(study: Study) -> Figure:
    """The page's figure, with a title so that it can stand alone."""
    drawing = Figure(figsize=_size(study), layout="constrained")
    _draw(drawing, study)
    drawing.suptitle(_title(study), fontsize=11)
    return drawing


def _fastest_first(layer: Study) -> list[Study]:
    return sorted((row for row in layer["mappings"] if row["latency_us"]), key=lambda row: row["latency_us"])


def _trials(study: Study, layer: Study, row: Study) -> int:
    """The oldest files state only the budgets, of which im2col had its own."""
    return row.get("trials") or study["im2col_trials" if row["name"] == layer["im2col"] else "trials"]


def _title(study: Study) -> str:
    own = f" ({study['im2col_trials']} for im2col)" if "im2col_trials" in study else ""
    source = f"{study['latency_source']}, for the {study['device']}"
    return f"Best of {study['trials']} trials for each mapping{own}, {source}"


def _notices(study: Study) -> list[str]:
    notices = [_PREDICTED_NOTE] if study["latency_source"] == "predicted" else []
    # A search that resumed from the records may hold more trials than were asked for.
    counts = {_trials(study, layer, row) for layer in study["layers"] for row in _fastest_first(layer)}
    if len(counts) > 1:
        notices.append(
            f"The budgets were not equal: the mappings had from {min(counts)} to {max(counts)} trials."
        )
    return notices


def _summary(study: Study) -> tuple[list[str], list[list[str]]]:
    rows = []
    for layer in study["layers"]:
        ranked = _fastest_first(layer)
        best_us, worst_us = ranked[0]["latency_us"], ranked[-1]["latency_us"]
        im2col_us = _im2col_us(layer)
        figures = map(figure, (best_us, im2col_us, im2col_us and im2col_us / best_us, worst_us))
        rows.append(
            [layer["name"], f"{len(ranked)} of {len(layer['mappings'])}", ranked[0]["name"], *figures]
        )
    headers = ["layer", ">mappings", "best mapping", ">best us", ">im2col us", ">im2col / best", ">worst us"]
    return headers, rows


def _im2col_us(layer: Study) -> float | None:
    return {row["name"]: row["latency_us"] for row in layer["mappings"]}.get(layer["im2col"])


def _grid(study: Study) -> tuple[int, int]:
    count = len(study["layers"])
    rows = -(-count // _MOST_PANELS_IN_A_ROW)
    return rows, -(-count // rows)


def _size(study: Study) -> tuple[float, float]:
    rows, columns = _grid(study)
    most = max(len(layer["mappings"]) for layer in study["layers"])
    return max(3.8 * columns, 7.5), rows * (0.14 * most + 0.7) + 0.8


def _draw(drawing: Figure, study: Study) -> None:
    for position, layer in enumerate(study["layers"], 1):
        _draw_layer(drawing.add_subplot(*_grid(study), position), layer)
    drawing.supxlabel(f"{study['latency_source']} latency (us)", fontsize=10)


def _draw_layer(axes: Axes, layer: Study) -> None:
    ranked = _fastest_first(layer)
    colours = [colour(row["name"] == layer["im2col"]) for row in ranked]
    axes.scatter([row["latency_us"] for row in ranked], range(len(ranked)), c=colours, s=14, zorder=2)
    if im2col_us := _im2col_us(layer):
        axes.axvline(im2col_us, color=colour(1), linewidth=1, label="im2col")
        axes.legend(loc="upper right", frameon=False, fontsize=8)
    axes.set(xscale="log", ylim=(len(ranked), -1))
    axes.set_yticks(range(len(ranked)), [row["name"] for row in ranked], fontsize=7)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.tick_params(axis="x", labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#eeeeee")
    axes.set_title(layer["name"], fontsize=10)
