"""The worker that times our kernels for the CPU in turns with PyTorch's calls, as a user would call both."""

import ctypes
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...core import TYPES, install_hint, one_line
from ...ir import Operator, Program, random_array
from .._cpu._kernel import HostKernel
from .._cpu._timing import Call, interleave, time_us
from .._kernel import prepared_arguments
from .._measure._disturbance import unsteadiness
from .._outcome import Comparison

# Without VNNI, oneDNN's sums of bytes saturate. Another operator would differ by about 1.
_MAX_RELATIVE_ERROR = 0.3
_NOTED_RELATIVE_ERROR = 0.01
_FINALIST_MARGIN = 1.5
_PROBES = 5
_TRIM_THRESHOLD, _MOST_MAPPINGS = -1, -4  # two parameters of mallopt


class OneDnnServer:
    def __init__(self) -> None:
        # PyTorch's memory gets huge pages, as NumPy's does, and a freed result's pages serve the next one.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        libc = ctypes.CDLL(None)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_MOST_MAPPINGS, 0)
        self._torch: Any = None
        try:
            import torch
        except (ImportError, OSError) as error:
            self._absence = f"PyTorch cannot be imported ({error}); {install_hint('torch')}"
        else:
            self._torch = torch
            torch.set_grad_enabled(False)

    def compare(self, operator: Operator, programs: Sequence[Program], threads: int) -> Comparison:
        torch, rng = self._torch, np.random.default_rng(0)
        inputs = [random_array(tensor, rng) for tensor in operator.inputs]
        if torch:
            torch.set_num_threads(threads)
            inputs = [
                torch.from_numpy(array.view(np.uint8))
                .view(getattr(torch, TYPES[tensor.dtype].numpy_name))
                .clone()
                for tensor, array in zip(operator.inputs, inputs, strict=True)
            ]
        kernels = [HostKernel(operator, program) for program in programs]
        ours = [partial(kernel, *prepared_arguments(kernel, inputs)) for kernel in kernels]
        theirs, errors, absence = (
            self._vendor_calls(operator, inputs, ours[0]()) if torch else ({}, {}, self._absence)
        )
        timings = interleave([*ours, *theirs.values()])
        ours_us = [timing.latency_us for timing in timings[: len(ours)]]
        if not theirs:
            return Comparison(ours_us, None, "", absence)
        name, best = min(zip(theirs, timings[len(ours) :], strict=True), key=lambda pair: pair[1].latency_us)
        notes = list(unsteadiness([*timings[: len(ours)], best], "the cores"))
        if errors[name] > _NOTED_RELATIVE_ERROR:
            notes.append(f"the vendor's result is off by {errors[name]:.1%}")
        return Comparison(ours_us, best.latency_us, name, "; ".join(notes))

    def _vendor_calls(
        self, operator: Operator, inputs: Sequence[Any], ours: Any
    ) -> tuple[dict[str, Call], dict[str, float], str]:
        """The calls that may be the fastest, how far their results are from ours, and why there may be none."""
        from ._onednn import onednn_calls
        from ._torch_equivalents import torch_calls

        plain = {
            name: partial(call, *inputs) for name, call in torch_calls(operator, is_on_gpu=False).items()
        }
        calls: dict[str, Call] = {**dict(onednn_calls(operator, inputs)), **plain}
        expected, errors = ours.double(), {}
        probes_us: dict[str, float] = {}
        refusal = "PyTorch has no call for it"
        for name, call in calls.items():
            try:
                result: Any = call()
                errors[name] = float((result.double() - expected).norm() / expected.norm().clamp_min(1e-300))
            except Exception as error:
                refusal = f"PyTorch's calls failed, such as {name}: {one_line(error)}"
                continue
            if errors[name] <= _MAX_RELATIVE_ERROR:
                least_us = min(probes_us.values(), default=np.inf)
                probes_us[name] = time_us(call)
                if probes_us[name] < _PROBES * least_us:
                    probes_us[name] = min(time_us(call) for _ in range(_PROBES))
            else:
                refusal = f"PyTorch's {name} gives another result"
        limit_us = _FINALIST_MARGIN * min(probes_us.values(), default=0)
        return {name: calls[name] for name, us in probes_us.items() if us <= limit_us}, errors, refusal
