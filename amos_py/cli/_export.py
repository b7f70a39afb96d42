"""The command `export`."""

from typing import Annotated, Any

from typer import Option

from ..core import InputError, install_hint
from . import _flags as flags
from ._reply import Reply

Folder = Annotated[str, Option("--out", metavar="FOLDER", help="Where the two files go.")]
Name = Annotated[
    str | None,
    Option(
        "--name", metavar="NAME", help="Name the files and the C functions; by default after the workload."
    ),
]
Trials = Annotated[
    int | None, Option("--trials", metavar="N", help="Tune first. With 0, the analytic model picks.")
]


def export(
    workload: flags.Workload,
    out: Folder = ".",
    name: Name = None,
    dtype: flags.Dtype = None,
    accumulate: flags.Accumulate = None,
    out_dtype: flags.OutDtype = None,
    device: flags.Device = "auto",
    trials: Trials = None,
    intrinsic: flags.Intrinsic = None,
    frozen: flags.Frozen = False,
    db: flags.Db = None,
    load: flags.Load = None,
    as_json: flags.Json = False,
) -> Reply:
    """Write a kernel as a CUDA file and a C header.

    It is the best in the records. The files build with nvcc alone, and run with no Python and no TVM.
    """
    from .. import commands, runtime
    from ..evaluators import choose_evaluator
    from ..report import print_export

    if name is not None:
        runtime.export_paths(out, name)  # a bad name should not cost a search
    evaluator = choose_evaluator(device)
    if evaluator.verifier == "cpu":
        raise InputError(runtime.NOT_FOR_THE_CPU)
    request: dict[str, Any] = {
        "dtype": dtype,
        "accumulate": accumulate,
        "out_dtype": out_dtype,
        "intrinsic": intrinsic,
        "frozen": frozen,
    }
    if trials is not None:
        commands.tune(workload, device=device, trials=trials, db=db, **request)
    kernel = commands.load(workload, device=device, db=db, **request)
    source, header = runtime.export(kernel, out, name=name)
    nvcc = runtime.find_nvcc()
    exported = {
        "workload": kernel.operator.name,
        "dtype": kernel.operator.dtype,
        "device": evaluator.device.name,
        "verified_by": evaluator.verifier,
        "name": source.stem,
        "source": str(source),
        "header": str(header),
        "build": [nvcc or "nvcc", runtime.nvcc_flag(kernel.program.arch), "-c", str(source)],
        "notes": [] if nvcc else [f"No nvcc was found; use a CUDA toolkit's, or {install_hint('nvcc')}."],
    }
    return Reply(exported, print_export)
