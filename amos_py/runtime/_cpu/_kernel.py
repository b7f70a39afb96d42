"""A tuned kernel that runs on the processor."""

import ctypes
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core import Tensor, cached_property
from ...ir import Operator, Program, numpy_dtype
from .._arguments import DeviceView, check_places, check_views
from .._call_form import LINE_BYTES, CallForm, lay_out
from .._dlpack import host_view_of
from .._kernel import Kernel, prepared_arguments
from ._loaded import HostProgram


class HostKernel(Kernel):
    """It takes NumPy arrays, or other DLPack tensors on the host, and returns when it is done.

    The result is a PyTorch tensor if all the inputs are, and a NumPy array otherwise.
    """

    def __init__(
        self, operator: Operator | Callable[[], Operator], program: Program, plan: Any = None
    ) -> None:
        super().__init__(operator, program, plan)
        self._numpy_forms = [(tensor.shape, numpy_dtype(tensor.dtype)) for tensor in self._tensors]
        self._ready_slot = self._inputs.index(self._form.ready) if self._form.constant_inputs else 0
        sizes_bytes = {each.name: each.size_bytes for each in self._form.scratch}
        self._scratch_offsets, self._scratch_bytes = lay_out(sizes_bytes)
        self._own = threading.local()  # Each calling thread has its own scratch.

    def _prepare(self, tensors: Sequence[Any]) -> Any:
        form = self._form
        views = _views(form.constant_inputs, tensors)
        ready = _zeros(form.ready)
        self._program.prepare(
            {each.name: view.address for each, view in zip(form.constant_inputs, views, strict=True)},
            ready.ctypes.data,
        )
        torch = sys.modules.get("torch")
        return torch.from_numpy(ready) if torch and isinstance(tensors[0], torch.Tensor) else ready

    def _emulate(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        return run_once(self.operator, self.plan.twin().build(), arrays)

    @cached_property
    def _program(self) -> HostProgram:
        return HostProgram(self.program)

    @cached_property
    def _steps(self) -> list[tuple[Callable[..., object], list[tuple[int, int]]]]:
        """Each argument of a function lies at an offset from one of a call's tensors, or from the scratch."""
        form = self._form
        slots = {tensor.name: slot for slot, tensor in enumerate(self._tensors)}
        places = {name: (slot, 0) for name, slot in slots.items()}
        places |= {name: (-1, offset) for name, offset in self._scratch_offsets.items()}
        if form.constant_inputs:
            places |= {name: (slots[form.ready.name], offset) for name, offset in form.ready_offsets.items()}
        return [
            (function, [places[str(name)] for name in launch.arguments])
            for function, launch in self._program.each_time
        ]

    def _launch_torch(self, torch: Any, given: tuple[Any, ...]) -> Any:
        """A small kernel takes a microsecond, so tensors that fit get only the quickest checks."""
        forms = self._forms_in(torch)
        if len(given) < len(forms):
            given = (*given, torch.empty(forms[-1][0], dtype=forms[-1][1], device="cpu"))
        for tensor, (shape, dtype) in zip(given, forms, strict=True):
            try:
                fits = (
                    tensor.is_cpu
                    and tensor.dtype is dtype
                    and tensor.shape == shape
                    and tensor.is_contiguous()
                )
            except RuntimeError:  # A sparse tensor has no strides, and a nested one no shape.
                fits = False
            if not fits:
                return self._call_with_dlpack(given)
        self.launch([tensor.data_ptr() for tensor in given])
        return given[-1]

    def _call_with_dlpack(self, given: Sequence[Any]) -> Any:
        forms = self._numpy_forms
        if len(given) < len(forms):
            given = (*given, np.empty(*forms[-1]))
        do_all_fit = all(
            type(array) is np.ndarray and (array.shape, array.dtype) == form and array.flags.c_contiguous
            for array, form in zip(given, forms, strict=True)
        )
        if do_all_fit and given[-1].flags.writeable:
            self.launch([array.ctypes.data for array in given])
        else:
            views = _views(self._tensors, given, self._form, is_last_written=True)
            self.launch([view.address for view in views])
        return given[-1]

    def launch(self, addresses: Sequence[int]) -> None:
        """Run on memory that is known to hold the call's tensors, the output last."""
        check_places(self._tensors, addresses)
        form, own = self._form, self._own
        if (
            form.constant_inputs
            and ctypes.string_at(addresses[self._ready_slot], len(form.seal)) != form.seal
        ):
            raise form.unprepared()
        if not hasattr(own, "scratch"):
            own.memory = _zeros(Tensor("scratch", (self._scratch_bytes,), "uint8"))
            own.scratch = own.memory.ctypes.data
        starts = (*addresses, own.scratch)
        self._program.take_threads()
        for function, places in self._steps:
            function(*[starts[slot] + offset for slot, offset in places])


def make_kernel(operator: Operator | Callable[[], Operator], program: Program, plan: Any = None) -> Kernel:
    return (HostKernel if program.is_for_cpu else Kernel)(operator, program, plan)


def run_once(operator: Operator, program: Program, arrays: Sequence[np.ndarray]) -> np.ndarray:
    kernel = HostKernel(operator, program)
    return kernel(*prepared_arguments(kernel, arrays))


def _views(
    tensors: Sequence[Tensor],
    given: Sequence[Any],
    form: CallForm | None = None,
    *,
    is_last_written: bool = False,
) -> list[DeviceView]:
    views = []
    for tensor, each in zip(tensors, given, strict=True):
        is_written = is_last_written and tensor is tensors[-1]
        views.append(host_view_of("the output" if is_written else tensor.name, each, is_written=is_written))
    if form:
        form.check_ready(views)
    check_views(tensors, views)
    return views


def _zeros(tensor: Tensor) -> np.ndarray:
    """Its bytes start on a cache line."""
    memory = np.zeros(tensor.size_bytes + LINE_BYTES, np.uint8)
    return memory[-memory.ctypes.data % LINE_BYTES :][: tensor.size_bytes]
