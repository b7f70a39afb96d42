"""Where feature extraction spends its time."""

from typing import Any

from ._terminal import figure, print_table

_TIMES = {
    "Avg": "avg_us", "Med": "med_us", "Min": "min_us", "Max": "max_us", "StdDev": "stddev_us",
    "Self": "self_us", "CPU": "cpu_us",
}  # fmt: skip


def print_stages(rows: list[dict[str, Any]]) -> None:
    print_table(
        [">Time %", ">Total", ">Instances", *(f">{header}" for header in _TIMES), "Name"],
        (
            [
                figure(row["time_percent"], ".1f"),
                figure(row["total_us"], ".0f"),
                row["instances"],
                *(figure(row[key], ".0f") for key in _TIMES.values()),
                row["name"],
            ]
            for row in rows
        ),
    )


def print_feature_profile(profile: dict[str, Any]) -> None:
    print(f"{profile['workload']} in {profile['dtype']} for {profile['device']}; all times in us")
    for entry in profile["extractors"]:
        print(f"\n{entry['name']}, cold: {entry['candidates']} candidates in batches of {profile['batch']}")
        print_stages(entry["stages"])
    print("\nFor each candidate")
    print_table(
        ["Extractor", ">Features", ">Cold wall", ">Cold CPU", ">Cache hit CPU", ">Draw CPU", ">Unclaimed %"],
        (
            [
                entry["name"],
                entry["features"],
                figure(entry["per_candidate_us"], ".1f"),
                figure(entry["per_candidate_cpu_us"], ".1f"),
                figure(entry["cache_hit_per_candidate_cpu_us"], ".1f"),
                figure(entry["draw_per_candidate_cpu_us"], ".0f"),
                figure(100 * entry["unaccounted_share"], ".1f"),
            ]
            for entry in profile["extractors"]
        ),
    )
    warm_ups = (
        f"{entry['name']} {sum(row['self_us'] for row in entry['warm_up_stages']):.0f}"
        for entry in profile["extractors"]
    )
    cost_us = profile["stage_cost_us"]
    print("\nCold: the planner's caches are emptied before each batch. Cache hit: the same batch again.")
    print(f"Warm-up, counted in neither: {', '.join(warm_ups)}.")
    print(f"The timer costs {cost_us['on']:.2f} a stage, and {cost_us['off']:.2f} when off.")
