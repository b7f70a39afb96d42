"""What runs under ncu: one launch of a program, on random inputs."""

import json
import sys
from pathlib import Path

from ..core import AmosError, keep_torch_out_of_tvm


def launch_once(request_file: Path) -> None:
    from ..records import program_from_json
    from ..runtime import (
        NAN_BYTE,
        LoadedProgram,
        Workbench,
        call,
        compile_source,
        create_stream,
        load_reference,
        primary_context,
    )
    from ..tasks import Workload

    request = json.loads(request_file.read_text(encoding="utf-8"))
    program = program_from_json(request["description"], request["source"])
    source, dtype, accumulate, out_dtype = request["workload"]
    operator = Workload(source, dtype, accumulate, out_dtype, frozen=request["frozen"]).operator()
    call("cuCtxSetCurrent", primary_context(request["gpu_index"]))
    stream = create_stream()
    bench, reference = Workbench(operator, 0, stream), load_reference(operator, program.arch)
    bench.fill_inputs(reference)
    loaded = LoadedProgram(program, compile_source(program.source, program.arch).cubin)
    scratch = bench.scratch_for(loaded)
    bench.poison(loaded, scratch, NAN_BYTE)
    bench.arguments(loaded)  # What is prepared once does not belong in the profile.
    call("cuStreamSynchronize", stream)
    call("cuProfilerStart")
    bench.launch(loaded, 0, scratch)
    call("cuStreamSynchronize", stream)
    call("cuProfilerStop")


if __name__ == "__main__":
    keep_torch_out_of_tvm()
    try:
        launch_once(Path(sys.argv[1]))
    except AmosError as error:
        sys.exit(str(error))
