"""The closing summary of `record`."""

from typing import Any

from ._terminal import figure, print_facts, print_table, print_text


def print_counts(summary: dict[str, Any]) -> None:
    for space in summary["spaces"]:
        name = f"{space['name']}: " if space["name"] else ""
        print(
            f"{name}{space['points']} points of {space['workload']} in {space['dtype']} on {summary['device']}"
        )
        if varying := {knob: values for knob, values in space["values"].items() if len(values) > 1}:
            print_facts((knob, "; ".join(map(str, values))) for knob, values in varying.items())


def print_recording(summary: dict[str, Any]) -> None:
    spaces, source = summary["spaces"], summary["latency_source"]
    print_table(
        ["file", "workload", ">points", ">new", ">failed", f">best {source} us", ">kB"],
        (
            [
                space["file"],
                space["workload"],
                f"{space['points']} of {space['wanted_points']}",
                space["new_points"],
                space["failed"],
                figure(space["best_us"]),
                figure(space["bytes"] / 1000, ".0f"),
            ]
            for space in spaces
        ),
    )
    print(f"{sum(space['new_points'] for space in spaces)} new points in {summary['seconds']:.0f} s.")
    if unfinished := [space["name"] for space in spaces if not space["complete"]] + summary["not_begun"]:
        print(f"Unfinished: {', '.join(unfinished)}. The same command again resumes.")
    for space in summary["skipped"]:
        print_text(f"{space['name']} was skipped: {space['reason']}")
    if source == "predicted":
        print(f"The latencies are predicted by a model of the {summary['device']}: nothing ran on a GPU.")
