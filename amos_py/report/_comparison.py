"""The tables of a comparison, in words that the terminal and the HTML page share."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..studies import CONFIDENCE, EARLY_TRIALS, GOAL
from ._caveats import strategy_caveats
from ._terminal import figure, print_notes, print_table, print_text

Row = dict[str, Any]

_PRIORS = {"analytic": "with the analytic prior", "none": "without a prior"}
_PREDICTED_NOTE = (
    "Predicted latencies are the analytic model's own, and nothing ran on a GPU. That model is also the prior and "
    "one of the cost models' features, and its trials take no time: these figures do not rank the strategies."
)
_SURROGATE_NOTE = (
    "Surrogate latencies come from a model of a whole space's measurements, and nothing ran on a GPU. "
    "The best is the surrogate's best among the measured points."
)
_HIDDEN_NOTES = {"limits": " The hardware's limits were hidden.", "all": " All constraints were hidden."}
_SOURCE_NOTES = {"predicted": _PREDICTED_NOTE, "surrogate": _SURROGATE_NOTE}


@dataclass(frozen=True)
class ComparisonSection:
    title: str
    facts: str
    key: tuple[str, str] | None  # the mean over all spaces has no space and prior
    rows: list[Row]


def sections(comparison: dict[str, Any]) -> Iterator[ComparisonSection]:
    priors = dict.fromkeys(row["prior"] for row in comparison["results"])
    for prior in priors:
        for space in comparison["spaces"]:
            key = (space["name"], prior)
            rows = [row for row in comparison["results"] if (row["space"], row["prior"]) == key]
            yield ComparisonSection(f"{space['name']}, {_PRIORS[prior]}", _facts(space), key, rows)
        if rows := [row for row in comparison["overall"] if row["prior"] == prior]:
            sources = " and ".join(sorted({space["latency_source"] for space in comparison["spaces"]}))
            facts = (
                f"Each seed's mean share over the {len(comparison['spaces'])} spaces, of {sources} latencies."
            )
            yield ComparisonSection(f"All spaces, {_PRIORS[prior]}", facts, None, rows)


def _facts(space: dict[str, Any]) -> str:
    among = "of all the points tried" if space["points"] is None else f"of {space['points']} points"
    return (
        f"{space['workload']} in {space['dtype']} on {space['device']}: "
        f"the best {among} takes {space['best_us']:.2f} us, {space['latency_source']}."
    ) + _HIDDEN_NOTES.get(space.get("hidden_constraints", ""), "")


def table(
    comparison: dict[str, Any], section: ComparisonSection, *, wide: bool
) -> tuple[list[str], list[list[str]]]:
    trials = comparison["trials"]
    columns: dict[str, Callable[[Row], str]] = {"strategy": lambda row: row["strategy"]}
    if trials > EARLY_TRIALS:
        columns[f">% at {EARLY_TRIALS}"] = lambda row: _percent(row["median_share_at_32"])
    columns[f">% at {trials}"] = lambda row: _percent(row["median_share_of_best"])
    columns[">quartiles"] = lambda row: (
        f"{_percent(row['lower_quartile_share'])}-{_percent(row['upper_quartile_share'])}"
    )
    columns[">mean lead"] = lambda row: _lead(row, "mean_lead")
    columns[">score"] = _score
    if wide:
        columns[">final lead"] = lambda row: _lead(row, "final_lead")
    if section.key:
        if wide:
            columns[f">seeds at {GOAL:.0%}"] = lambda row: f"{row['seeds_at_95']} of {row['seeds']}"
        columns[f">trials to {GOAL:.0%}"] = lambda row: figure(row["median_trials_to_95"], "g")
        columns[f">s to {GOAL:.0%}"] = lambda row: figure(row["median_seconds_to_95"], ".1f")
        columns[">own s"] = lambda row: figure(row["median_strategy_seconds"], ".1f")
        columns[">% invalid"] = lambda row: _percent(row["invalid_share"])
        columns[">rank corr."] = lambda row: figure(row["median_rank_correlation"])
    ranked = sorted(section.rows, key=lambda row: -row["mean_share_over_trials"])
    return list(columns), [[cell(row) for cell in columns.values()] for row in ranked]


def _percent(share: float | None) -> str:
    return figure(share and 100 * share, ".1f")


def _lead(row: Row, key: str) -> str:
    lead, low, high = (row[name] for name in (key, f"{key}_low", f"{key}_high"))
    if lead is None:
        return "baseline"
    return f"{100 * lead:+.1f}" + ("" if low is None else f" ± {50 * (high - low):.1f}")


def _score(row: Row) -> str:
    margin = "" if row["score_low"] is None else f" ± {(row['score_high'] - row['score_low']) / 2:.2f}"
    return figure(row["score"]) + margin


def key_to_tables(comparison: dict[str, Any]) -> str:
    return (
        f"Per cent of the best speed, and all other figures but leads, scores and invalid proposals, are medians over "
        f"the seeds ({comparison['seeds']}). The mean lead is over {comparison['baseline']}, in points, "
        f"averaged over all {comparison['trials']} trials, with its {CONFIDENCE:.0%} confidence interval. "
        f"The score is (strategy - {comparison['baseline']}) / (best - {comparison['baseline']}), of the means at "
        "the last trial. "
        f"A dash means that the median search never reached {GOAL:.0%}, or fitted no cost model."
    )


def notices(comparison: dict[str, Any]) -> list[str]:
    sources = {space["latency_source"] for space in comparison["spaces"]}
    of_sources = [note for source, note in _SOURCE_NOTES.items() if source in sources]
    return [*of_sources, *strategy_caveats(comparison["results"]), *comparison["notes"]]


def print_comparison(comparison: dict[str, Any]) -> None:
    for section in sections(comparison):
        print_text(f"{section.title}\n{section.facts}")
        print_table(*table(comparison, section, wide=False))
        print()
    print_notes([key_to_tables(comparison), *notices(comparison)])
    print(f"For plots: amos report {shlex.quote(comparison['file'])}")
