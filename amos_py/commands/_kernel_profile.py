"""The best stored kernel of a workload, under Nsight Compute."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from ..core import DEFAULT_DTYPE, InputError, say
from ..evaluators import Evaluator, MeasuredEvaluator
from ..records import description_to_json
from ..runtime import find_ncu, profile_launches
from ..tasks import FilePath, Workload
from ..tuning import require_winner
from . import _launch_once

FORMAT_VERSION = 1


def profile_kernel(
    workload: Workload, evaluator: Evaluator, intrinsic: str | None, db: FilePath | None, ncu: str
) -> dict[str, Any]:
    operator = workload.operator()
    if not isinstance(evaluator, MeasuredEvaluator):
        raise InputError(
            "profile-kernel reads a GPU's counters with ncu, so it needs a real GPU; `amos show` needs none"
        )
    ncu = find_ncu(ncu)
    _, winner = require_winner(operator, evaluator, intrinsic, db)
    request = {
        "workload": [
            workload.source,
            workload.dtype or DEFAULT_DTYPE,
            workload.accumulate,
            workload.out_dtype,
        ],
        "frozen": workload.frozen,
        "gpu_index": evaluator.gpu_index,
        "description": description_to_json(winner.program),
        "source": winner.program.source,
    }
    say(f"Running {operator.name} under {ncu}")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "request.json")
        file.write_text(json.dumps(request), encoding="utf-8")
        kernels = profile_launches(ncu, [sys.executable, "-P", "-m", _launch_once.__name__, str(file)])
    return {
        "format_version": FORMAT_VERSION,
        "workload": operator.name,
        "dtype": operator.dtype,
        "device": evaluator.device.name,
        "intrinsic": winner.intrinsic,
        "schedule": winner.schedule,
        "latency_us": winner.latency_us,
        "kernels": kernels,
    }
