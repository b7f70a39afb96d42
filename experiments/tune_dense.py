"""Tune the dense example and AMOS's GEMM shapes, and plot the best latency against trials."""

from functools import partial

from _common import make_parser, present_curves, run_experiment, tune_cases

SHAPES = [
    (32, 1000, 2048),
    (16, 512, 128),
    (1024, 16, 256),
    (256, 1024, 256),
    (512, 256, 16),
    (1024, 1024, 1024),
]
WORKLOADS = {f"{m}x{n}x{k}": f"dense:m={m},n={n},k={k}" for m, n, k in SHAPES}

if __name__ == "__main__":
    flags = make_parser(__doc__, WORKLOADS, trials=128).parse_args()
    run_experiment("tune_dense", flags, partial(tune_cases, WORKLOADS), present_curves)
