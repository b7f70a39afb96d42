"""The command `profile-kernel`."""

from typing import Annotated

from typer import Option

from . import _flags as flags
from ._reply import Reply

Ncu = Annotated[str, Option("--ncu", metavar="PROGRAM", help="Nsight Compute's command.")]


def profile_kernel(
    workload: flags.Workload,
    dtype: flags.Dtype = None,
    accumulate: flags.Accumulate = None,
    out_dtype: flags.OutDtype = None,
    device: flags.Device = "auto",
    intrinsic: flags.Intrinsic = None,
    ncu: Ncu = "ncu",
    db: flags.Db = None,
    load: flags.Load = None,
    as_json: flags.Json = False,
    frozen: flags.Frozen = False,
) -> Reply:
    """Run the best stored kernel under ncu, and sum up its counters."""
    from .. import commands
    from ..evaluators import choose_evaluator
    from ..report import print_kernel_profile
    from ..tasks import Workload

    request = Workload(workload, dtype, accumulate, out_dtype, frozen=frozen)
    profile = commands.profile_kernel(request, choose_evaluator(device), intrinsic, db, ncu)
    return Reply(profile, print_kernel_profile)
