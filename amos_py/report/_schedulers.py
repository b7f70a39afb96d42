"""Systems and schedulers side by side on whole networks, in the terminal and as an HTML page."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..studies import BASELINE, PRESETS, network_score
from ._page import Page, colour
from ._terminal import figure, print_notes, print_table, print_text

_MOMENTS = 200
_KEY = (
    "A network's latency is the sum of each layer's best so far. Figures are medians over {seeds} seeds, with the "
    f"analytic prior {{prior}}. The goal is the final latency of {BASELINE} with the same seed, and a dash means "
    "that the median search never got there. The score is (system - Random) / (best - Random), of the mean speeds, "
    "with its 95% interval. Rows in lower case differ only in their scheduler."
)
_METHOD = (
    "Every search starts cold and goes in turns. Its clock adds the strategies' own time to that of each batch, "
    "which follows from each trial's cost, with the recording's compile workers and one GPU. "
    "Each system is our own implementation on one common space, and says nothing of its authors' program."
)
_SOURCE_NOTES = {
    "predicted": "are predicted by the analytic model. They show that a scheduler works, and rank nothing.",
    "surrogate": "come from surrogates of its layers' measurements, and nothing ran on a GPU.",
}

Study = dict[str, Any]


def print_schedulers(study: Study) -> None:
    for network in study["networks"]:
        print_text(f"{network['name']}: {_facts(network)}")
        print_table(*_table(network))
        print()
    print_notes([_key(study), *_notices(study)])


def schedulers_page(study: Study) -> Page:
    page = Page("Schedulers compared")
    for notice in _notices(study):
        page.notice(notice)
    page.paragraph(_key(study))
    page.paragraph(_METHOD)
    page.table(
        ["system", "strategy", "scheduler", "features", "mapping rule"],
        ([name, *flags.values()] for name, flags in study["systems"].items()),
    )
    for network in study["networks"]:
        page.heading(network["name"])
        page.paragraph(_facts(network))
        page.table(*_table(network))
        names = list(study["systems"])
        for kind, shown in (
            ("systems", [name for name in names if name in PRESETS]),
            ("schedulers under one strategy", [name for name in names if name not in (*PRESETS, BASELINE)]),
        ):
            if shown:
                caption = (
                    f"The {kind}, beside {BASELINE}: medians and quartile bands. The dotted line is the best."
                )
                with page.figure(caption, width=10.5, height=3.6) as drawing:
                    _draw(drawing, network, [BASELINE, *shown])
        page.paragraph("Where the trials went, on average:")
        page.table(*_allotments(network, names))
    return page


def _key(study: Study) -> str:
    return _KEY.format(seeds=study["seeds"], prior="given" if study["prior"] == "analytic" else "denied")


def _notices(study: Study) -> list[str]:
    return study["notes"] + [
        f"The latencies of {network['name']} {_SOURCE_NOTES[network['latency_source']]}"
        for network in study["networks"]
        if network["latency_source"] in _SOURCE_NOTES
    ]


def _facts(network: Study) -> str:
    return (
        f"{len(network['layers'])} workloads share {network['trials']} trials. Their best known kernels sum to "
        f"{network['best_us']:.2f} us, {network['latency_source']}, for the {network['device']}."
    )


def _table(network: Study) -> tuple[list[str], list[list[str]]]:
    headers = [
        "system",
        ">final us",
        ">range",
        ">score",
        ">seeds at goal",
        ">trials to goal",
        ">of the budget",
    ]
    return [*headers, ">s to goal", ">s in all"], [
        [
            row["system"],
            figure(row["median_final_us"]),
            f"{row['least_final_us']:.2f} to {row['most_final_us']:.2f}",
            _score(network, row["system"]),
            row["seeds_at_goal"],
            figure(trials := row["median_trials_to_goal"], ".0f"),
            figure(trials and trials / network["trials"], ".0%"),
            figure(row["median_seconds_to_goal"], ".1f"),
            figure(row["median_seconds"], ".1f"),
        ]
        for row in network["results"]
    ]


def _score(network: Study, system: str) -> str:
    score, margin = network_score(network, system) or (None, None)
    return figure(score) + ("" if margin is None else f" ± {margin:.2f}")


def _runs(network: Study, system: str) -> list[Study]:
    return [run for run in network["runs"] if run["system"] == system]


def _allotments(network: Study, systems: list[str]) -> tuple[list[str], list[list[str]]]:
    means = [np.mean([run["trials_by_layer"] for run in _runs(network, name)], axis=0) for name in systems]
    return ["workload", ">count", ">best us", *(f">{name}" for name in systems)], [
        [layer["workload"], layer["count"], figure(layer["best_us"]), *(f"{each[at]:.0f}" for each in means)]
        for at, layer in enumerate(network["layers"])
    ]


def _draw(drawing: Figure, network: Study, systems: list[str]) -> None:
    panels = drawing.subplots(1, 2, sharey=True)
    for axes, (axis, end) in zip(panels, (("by_trial", "trials"), ("by_seconds", "seconds")), strict=True):
        for at, system in enumerate(systems):
            runs = _runs(network, system)
            curves = [np.array(run[axis]) for run in runs]
            moments = np.linspace(max(each[0, 0] for each in curves), max(run[end] for run in runs), _MOMENTS)
            heights = [each[np.searchsorted(each[:, 0], moments, side="right") - 1, 1] for each in curves]
            lower, median, upper = np.percentile(heights, (25, 50, 75), axis=0)
            tint = colour(at - 1) if at else "#666666"
            axes.fill_between(moments, lower, upper, step="post", color=tint, alpha=0.12, linewidth=0)
            axes.step(moments, median, "-" if at else "--", where="post", color=tint, label=system)
        axes.axhline(network["best_us"], color="#999999", linewidth=0.8, linestyle=":")
        axes.set(xlabel=end, xlim=(0, None))
    panels[0].set_ylabel(f"network latency, us ({network['latency_source']})")
    drawing.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
