"""Print the JSON of `amos bench` as Markdown tables, and chart it."""

import argparse
import json
import sys
from pathlib import Path

from _common import (
    ACCENT,
    OURS,
    RESULTS_FOLDER,
    VENDOR,
    Study,
    caption,
    expecting_result,
    markdown_table,
    plain,
    save_png,
    use_log_scale,
)
from matplotlib.figure import Figure

from amos_py import AmosError

OPTIONAL_COLUMNS = {"triton_us": "Triton us", "untuned_us": "untuned us"}


def print_tables(bench: Study) -> None:
    cases = bench["cases"]
    print(f"At most {bench['trial_limit']} trials a case, {caption(bench)}.\n")
    rows = []
    for group, mean in [*bench["groups"].items(), (None, bench["geomean"])]:
        speedups = [case["speedup"] for case in cases if case["speedup"] and group in (None, case["group"])]
        name = "all" if group is None else group
        rows.append([name, len(speedups), mean, min(speedups, default=None), max(speedups, default=None)])
    print(
        markdown_table(["group", "cases", "vendor / ours, geometric mean", "least", "greatest"], rows),
        "\n",
        sep="",
    )

    columns = {"group": "group", "workload": "workload", "dtype": "type", "ours_us": "ours us"}
    columns |= {"vendor_us": "vendor us", "speedup": "vendor / ours", "floor_us": "floor us"}
    columns |= {key: title for key, title in OPTIONAL_COLUMNS.items() if any(case.get(key) for case in cases)}
    quoted = [{**case, "workload": f"`{case['workload']}`"} for case in cases]
    print(markdown_table(list(columns.values()), ([case.get(key) for key in columns] for case in quoted)))
    for case in cases:
        if case["error"]:
            print(f"\n`{case['workload']}` in {case['dtype']} failed: {case['error']}")


def chart(bench: Study) -> Figure:
    means = {group: mean for group, mean in bench["groups"].items() if mean}
    rows = [*means.items(), ("all", bench["geomean"])]
    figure = Figure(figsize=(8, 0.36 * len(rows) + 1.3), layout="constrained")
    axes = plain(figure.add_subplot())
    axes.barh(
        range(len(rows)),
        [mean - 1 for _, mean in rows],
        left=1,
        height=0.6,
        color=[OURS if mean >= 1 else ACCENT for _, mean in rows],
        alpha=0.55,
        label="geometric mean",
    )
    points = [
        (case["speedup"], list(means).index(case["group"])) for case in bench["cases"] if case["speedup"]
    ]
    axes.plot(*zip(*points, strict=True), "o", color="#222222", markersize=3.5, label="one case")
    axes.axvline(1, color=VENDOR, linewidth=1)
    axes.set_yticks(range(len(rows)), [f"{group}  {mean:.2f}" for group, mean in rows], parse_math=False)
    axes.tick_params(axis="y", labelsize=10)
    axes.invert_yaxis()
    use_log_scale(axes, "x")
    axes.set_xlim(min(0.5, 0.9 * min(points)[0]), max(2, 1.1 * max(points)[0]))
    axes.set_xlabel("vendor time / our time; above 1, ours is faster")
    axes.legend(loc="best", frameon=False, fontsize=8)
    vendor = "oneDNN" if bench.get("threads") else "cuBLAS and cuDNN"  # Only a processor has threads.
    figure.suptitle(f"Against {vendor}, {caption(bench)}", fontsize=11)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "bench",
        type=Path,
        nargs="?",
        default=RESULTS_FOLDER / "headline.json",
        help="from `amos bench --out`",
    )
    parser.add_argument("--out", type=Path, default=RESULTS_FOLDER, help="the folder for the PNG")
    flags = parser.parse_args()
    try:
        results = json.loads(flags.bench.read_text())
    except (OSError, ValueError) as error:
        sys.exit(f"plot_headline: cannot read {flags.bench} ({error}); write it with `amos bench --out`")
    try:
        with expecting_result(flags.bench, "`amos bench --out`"):
            print_tables(results)
            if results["geomean"] is None:
                sys.exit("plot_headline: no case has a vendor time, so there is nothing to chart")
            figure = chart(results)
        flags.out.mkdir(parents=True, exist_ok=True)
        save_png(figure, flags.out / f"{flags.bench.stem}.png")
    except (AmosError, OSError) as error:
        sys.exit(f"plot_headline: {error}")
