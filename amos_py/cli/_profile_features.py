"""The command `profile-features`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from ..core._errors import AmosError, InputError
from ..tuning._options import require_integer
from . import _flags as flags
from ._reply import Reply

_EXTRACTORS_HELP = (
    "Of analytic, knobs, primitives, loop-tree and per-store (by default these five), "
    "metaschedule, metaschedule-loop-tree and file.py:Class; may be repeated."
)
Extractors = Annotated[list[str] | None, Option("--extractors", metavar="NAME[,NAME]", help=_EXTRACTORS_HELP)]
Candidates = Annotated[
    int | None, Option("--candidates", metavar="N", help="Random schedules: 256, or 32 of MetaSchedule's.")
]
Csv = Annotated[str | None, Option("--csv", metavar="FILE", help="Write the tables of stages here.")]
Trace = Annotated[str | None, Option("--trace", metavar="FILE", help="Write a Chrome trace here.")]


def profile_features(
    workload: flags.Workload,
    dtype: flags.Dtype = None,
    accumulate: flags.Accumulate = None,
    out_dtype: flags.OutDtype = None,
    device: flags.Device = "auto",
    extractors: Extractors = None,
    candidates: Candidates = None,
    seed: flags.Seed = 0,
    csv: Csv = None,
    trace: Trace = None,
    as_json: flags.Json = False,
) -> Reply:
    """Time each stage of feature extraction."""
    from ..core._stage_export import as_chrome_trace, as_csv
    from ..core._stage_timer import StageTimer
    from ..feature_timing import _profile
    from ..report._features import print_feature_profile
    from ..tuning._device_choice import choose_evaluator
    from ..tuning._workloads import Workload

    if candidates is not None:
        require_integer("candidates", candidates, least=1)
    files = [
        (Path(name), text) for name, text in ((csv, as_csv), (trace, as_chrome_trace)) if name is not None
    ]
    for path, _ in files:
        if os.path.isdir(path) or not os.path.isdir(path.parent) or not os.access(path.parent, os.W_OK):
            raise InputError(f"cannot write {path}; name a file in a folder that you can write to")
    if len({os.path.realpath(path) for path, _ in files}) < len(files):
        raise InputError("--csv and --trace name the same file; give each its own")
    card = choose_evaluator(device).device
    operator = Workload(workload, dtype, accumulate, out_dtype).operator()
    timer = StageTimer()
    profile = _profile.profile_features(timer, operator, card, flags.split_list(extractors), candidates, seed)
    for path, text in files:
        try:
            path.write_text(text(timer.stages), encoding="utf-8")
        except OSError as error:
            raise AmosError(f"cannot write {path}: {error.strerror}") from error
    return Reply(profile, print_feature_profile)
