"""Tune AMOS's fifteen operators, and time each beside PyTorch."""

from functools import partial

from _common import (
    FAINT,
    OURS,
    VENDOR,
    Study,
    caption,
    make_parser,
    plain,
    print_cases,
    run_experiment,
    tune_cases,
    use_log_scale,
)
from matplotlib.figure import Figure

WORKLOADS = {
    "gemv": "gemv:m=4096,k=4096",
    "dense": "dense:m=512,n=3072,k=768",
    "conv1d": "conv1d:n=16,c=256,w=512,k=256,s=3,pad=1",
    "conv2d": "conv2d:n=16,c=128,h=28,w=28,k=128,r=3,s=3,pad=1",
    "conv3d": "conv3d:n=2,c=64,d=8,h=28,w=28,k=128,t=3,r=3,s=3,pad=1",
    "transposed": "conv2d_transpose:n=16,c=256,h=16,w=16,k=128,r=4,s=4,stride=2,pad=1",
    "grouped": "conv2d:n=16,c=256,h=28,w=28,k=256,r=3,s=3,pad=1,groups=32",
    "dilated": "conv2d:n=16,c=256,h=28,w=28,k=256,r=3,s=3,pad=2,dilation=2",
    "depthwise": "depthwise_conv2d:n=16,c=256,h=28,w=28,r=3,s=3,pad=1",
    "capsule": "capsule_conv2d:n=16,c=256,h=20,w=20,k=32,r=9,s=9,capsules=8,stride=2",
    "batched": "batched_conv2d:n=16,c=128,h=28,w=28,k=128,r=3,s=3,pad=1",
    "grouped-dense": "grouped_dense:g=16,m=256,n=256,k=256",
    "mean": "mean:m=4096,k=1024",
    "variance": "variance:m=4096,k=1024",
    "scan": "scan:m=4096,k=512",
}


def present(study: Study) -> Figure:
    print_cases(study)
    cases = [case for case in study["cases"] if "error" not in case]
    figure = Figure(figsize=(7.5, 0.27 * len(cases) + 1.4), layout="constrained")
    axes = plain(figure.add_subplot())
    series = (
        ("floor_us", "floor", "|", FAINT),
        ("vendor_us", "PyTorch", "x", VENDOR),
        ("ours_us", "ours", "o", OURS),
    )
    for key, label, marker, colour in series:
        if points := [(case[key], row) for row, case in enumerate(cases) if case.get(key)]:
            axes.plot(*zip(*points, strict=True), marker, color=colour, label=label, markeredgewidth=1.5)
    axes.set_yticks(range(len(cases)), [case["name"] for case in cases])
    axes.invert_yaxis()
    axes.grid(axis="y", color="#eeeeee")
    use_log_scale(axes, "x")
    axes.set_xlabel(f"{study['latency_source']} latency (us); less is better")
    figure.suptitle(f"Operators in fp16, {caption(study)}", fontsize=11)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    return figure


if __name__ == "__main__":
    flags = make_parser(__doc__, WORKLOADS, trials=64).parse_args()
    run_experiment("tune_operators", flags, partial(tune_cases, WORKLOADS), present)
