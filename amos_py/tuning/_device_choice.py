"""From the text of --device to an evaluator."""

import re

from ..core._errors import InputError
from ..hw_abstraction._devices import MODELS
from ..recorded._file import load_space
from ..runtime._discovery import find_gpu
from ._evaluator import Evaluator
from ._measured import MeasuredEvaluator
from ._options import require_integer
from ._predicted import PredictedEvaluator
from ._replayed import ReplayEvaluator

MODEL_WITHOUT_GPU = "h100"


def choose_evaluator(device: str, jobs: int | None = None) -> Evaluator:
    """Nothing starts until the evaluator is used."""
    if jobs is not None:
        require_integer("jobs", jobs, least=1)
    text = str(device).strip().lower()
    if text.startswith("replay:"):
        return ReplayEvaluator(load_space(str(device).strip().partition(":")[2]))
    if text.startswith("model:") and (model := MODELS.get(text.removeprefix("model:"))):
        return PredictedEvaluator(model, jobs)
    if match := re.fullmatch(r"auto|cuda(?::([0-9]{1,4}))?", text):
        gpu_index = int(match[1] or 0)
        if gpu := find_gpu(gpu_index):
            return MeasuredEvaluator(gpu, gpu_index, jobs)
        if text == "auto":
            return PredictedEvaluator(MODELS[MODEL_WITHOUT_GPU], jobs)
        raise InputError(
            f"there is no GPU {text}; run `amos doctor`, or use --device model:{MODEL_WITHOUT_GPU}"
        )
    models = ", ".join(f"model:{name}" for name in MODELS)
    raise InputError(f"unknown device {device!r}; choose auto, cuda:N, {models} or replay:SPACE")
