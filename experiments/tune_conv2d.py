"""Tune ResNet-18's twelve convolutions, and plot the best latency against trials."""

from functools import partial

from _common import RESNET18, make_parser, present_curves, resnet18_layer, run_experiment, tune_cases

if __name__ == "__main__":
    parser = make_parser(__doc__, RESNET18, trials=128)
    parser.add_argument("--batch", type=int, default=16, help="images at a time (default %(default)s)")
    flags = parser.parse_args()
    workloads = {name: resnet18_layer(name, flags.batch) for name in RESNET18}
    run_experiment("tune_conv2d", flags, partial(tune_cases, workloads), present_curves)
