"""A tuned kernel that Python can call."""

import functools
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import TYPES, AmosError, InputError
from ..ir import Operator, Program
from ._arguments import (
    DeviceView,
    argument_names,
    check_addresses,
    check_architecture,
    check_count,
    check_host_arrays,
    check_views,
    torch_view,
)
from ._call_form import CallForm
from ._compiler import compile_source
from ._cuda._driver import beside_capture, call, capture_id, compute_capability, inside, primary_context
from ._cuda._launcher import LoadedProgram
from ._dlpack import LEGACY_STREAM, DeviceArray, view_of

_living_kernels: "weakref.WeakValueDictionary[int, Kernel]" = weakref.WeakValueDictionary()


class Kernel:
    """Call it with tensors in the order of `operator.inputs`; `out=` reuses a buffer for the result.

    On a GPU, PyTorch tensors run on the current stream without waiting, and may be captured in a CUDA graph, which
    must not outlive the kernel. Other DLPack tensors run on the default stream, and the call waits.
    A kernel may be called within torch.compile. It has no gradient: a backward pass that reaches it raises.
    """

    def __init__(
        self, operator: Operator | Callable[[], Operator], program: Program, plan: Any = None
    ) -> None:
        self._operator = operator
        self.program = program
        self.plan = plan
        self._form = CallForm(program)
        self._inputs, self._tensors = self._form.inputs, self._form.tensors
        self._names = argument_names(self._tensors)
        self._torch_forms: list[tuple[tuple[int, ...], Any]] = []
        self._loaded: dict[int, LoadedProgram] = {}  # by GPU
        self._loading = threading.Lock()
        # torch.compile reads these three as constants.
        self._digest = self._form.seal.hex()
        self._output_shape = program.output.storage_shape
        self._output_type_name = TYPES[program.output.dtype].numpy_name
        _living_kernels[id(self)] = self

    @functools.cached_property
    def operator(self) -> Operator:
        """A function may stand in for it until now, since a launch does without it and reading it imports TVM."""
        return self._operator() if callable(self._operator) else self._operator

    def __repr__(self) -> str:
        return f"Kernel({self.operator.name}, {self.operator.dtype}, {self.program.arch})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.operator, self.program, self.plan)

    @property
    def source(self) -> str:
        return self.program.source

    def __call__(self, *tensors: Any, out: Any = None) -> Any:
        check_count(self._inputs, len(tensors))
        given = tensors if out is None else (*tensors, out)
        torch = sys.modules.get("torch")
        if torch is None:
            return self._call_with_dlpack(given)
        is_all_torch, needs_gradient = True, False
        for tensor in given:
            if not isinstance(tensor, torch.Tensor):
                is_all_torch = False
            elif tensor.requires_grad:
                needs_gradient = torch.is_grad_enabled()
        if needs_gradient and out is not None:
            raise InputError(
                "out= cannot be used while one of the tensors needs a gradient; "
                "call the kernel under torch.no_grad(), or detach the tensor"
            )
        if torch.autograd.forward_ad._current_level >= 0:
            _refuse_tangents(torch, given)
        if not is_all_torch:
            result = self._call_with_dlpack(given)
        elif needs_gradient or torch.compiler.is_compiling():
            from ._torch_operator import call_in_graph

            return call_in_graph(self, tensors, out)
        else:
            result = self._launch_torch(torch, given)
        if out is not None and isinstance(out, torch.Tensor):
            # Autograd then refuses a backward pass that needs the values which were overwritten.
            torch.autograd.graph.increment_version(out)
        return result

    def prepare(self, *tensors: Any) -> Any:
        """Lay out the constant operand and its scales once. A frozen kernel takes the result in their place."""
        if not self._form.constant_inputs:
            raise InputError(
                "this kernel takes its operands as they are; tune it with frozen=True to prepare one"
            )
        check_count(self._form.constant_inputs, len(tensors))
        return self._prepare(tensors)

    def _prepare(self, tensors: Sequence[Any]) -> Any:
        """The memory is not PyTorch's, since its CUDA graphs refuse a tensor that outlives its call."""
        form, torch = self._form, sys.modules.get("torch")
        is_torch = torch is not None and all(isinstance(each, torch.Tensor) for each in tensors)
        read = _view_of_torch if is_torch else view_of
        views = [read(each.name, given) for each, given in zip(form.constant_inputs, tensors, strict=True)]
        check_views(form.constant_inputs, views)
        gpu_index = views[0].gpu_index
        stream = stream_getter(torch)(gpu_index) if is_torch else LEGACY_STREAM
        with inside(primary_context(gpu_index)), beside_capture():
            ready = DeviceArray(form.ready, gpu_index)
            addresses = (*(view.address for view in views), ready._memory.address)
            check_addresses((*form.constant_inputs, form.ready), addresses)
            self._load(gpu_index).prepare(addresses, stream)
            if not capture_id(stream):  # Calls on any stream may then read it.
                call("cuStreamSynchronize", stream)
        return torch.from_dlpack(ready) if torch and is_torch else ready

    def emulate(self, *arrays: np.ndarray) -> np.ndarray:
        """Run the same program on the CPU, with NumPy arrays."""
        check_host_arrays(self.program.inputs, arrays)
        if self.plan is None:
            raise AmosError(
                "this kernel was made by another version of the generator, so it cannot be emulated; "
                "tune it again with --fresh"
            )
        return self._emulate([np.asarray(array, order="C") for array in arrays])

    def _emulate(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        from ._emulator import emulate

        return emulate(self.plan, arrays)

    def _forms_in(self, torch: Any) -> list[tuple[tuple[int, ...], Any]]:
        if not self._torch_forms:
            self._torch_forms = [
                (tensor.storage_shape, getattr(torch, TYPES[tensor.dtype].numpy_name))
                for tensor in self._tensors
            ]
        return self._torch_forms

    def _launch_torch(self, torch: Any, given: tuple[Any, ...]) -> Any:
        gpu_index = given[0].get_device()
        for tensor, (shape, dtype) in zip(given, self._forms_in(torch), strict=False):
            try:
                fits = tensor.is_cuda and tensor.dtype is dtype and tensor.shape == shape
                fits = fits and tensor.get_device() == gpu_index and tensor.is_contiguous()
            except RuntimeError:  # a sparse tensor has no strides, and a nested one no shape
                fits = False
            if not fits:
                views = [_view_of_torch(name, one) for name, one in zip(self._names, given, strict=False)]
                self._check(views)
        if len(given) < len(self._tensors):
            shape, dtype = self._torch_forms[-1]
            given = (*given, given[0].new_empty(shape, dtype=dtype))
        stream = stream_getter(torch)(gpu_index)
        self._launch(gpu_index, tuple([tensor.data_ptr() for tensor in given]), stream)
        return given[-1]

    def _call_with_dlpack(self, given: Sequence[Any]) -> Any:
        views = [
            view_of(name, tensor, is_written=position == len(self._inputs))
            for position, (name, tensor) in enumerate(zip(self._names, given, strict=False))
        ]
        self._check(views)
        gpu_index = views[0].gpu_index
        out = given[-1]
        if len(given) < len(self._tensors):
            out = DeviceArray(self.program.output, gpu_index)
            views.append(view_of(self._names[-1], out))
        self._launch(gpu_index, tuple(view.address for view in views), LEGACY_STREAM)
        # Their library may reuse the inputs, or read the output, on a stream that we do not know.
        with inside(primary_context(gpu_index)):
            call("cuStreamSynchronize", LEGACY_STREAM)
        return out

    def _check(self, views: Sequence[DeviceView]) -> None:
        self._form.check_ready(views)
        check_views(self._tensors, views)

    def _launch(self, gpu_index: int, addresses: tuple[int, ...], stream: int) -> None:
        if gpu_index not in self._loaded:
            check_addresses(self._tensors, addresses)  # before loading, which may have to compile
            self._load(gpu_index)
        self._loaded[gpu_index].launch_for_caller(addresses, stream)

    def _load(self, gpu_index: int) -> LoadedProgram:
        with self._loading:
            if gpu_index not in self._loaded:
                check_architecture(self.program.arch, compute_capability(gpu_index))
                binary = compile_source(self.program.source, self.program.arch)
                with inside(primary_context(gpu_index)):
                    self._loaded[gpu_index] = LoadedProgram(self.program, binary.cubin)
            return self._loaded[gpu_index]


def prepared_arguments(kernel: Kernel, tensors: Sequence[Any]) -> list[Any]:
    """What a call takes, given all the operator's inputs."""
    form = kernel._form
    given = dict(zip(kernel.program.inputs, tensors, strict=True))
    if form.constant_inputs:
        given[form.ready] = kernel.prepare(*(given[each] for each in form.constant_inputs))
    return [given[each] for each in form.inputs]


@functools.cache
def kernel_with_digest(digest: str) -> Kernel:
    """The cache keeps the kernel alive, since a compiled function or a CUDA graph may outlive its owner."""
    for reference in _living_kernels.valuerefs():
        if (kernel := reference()) and kernel._digest == digest:
            return kernel
    raise AmosError("the graph calls an amos kernel that this process does not hold; load it with amos.load")


def _refuse_tangents(torch: Any, given: Sequence[Any]) -> None:
    unpack = torch.autograd.forward_ad.unpack_dual
    if any(isinstance(tensor, torch.Tensor) and unpack(tensor).tangent is not None for tensor in given):
        raise InputError("a kernel has no derivative, but one of its tensors has a tangent; detach it")


def _view_of_torch(name: str, tensor: Any) -> DeviceView:
    if not tensor.is_cuda:
        raise InputError(f"{name} is not on a GPU; move it there, or call kernel.emulate with NumPy arrays")
    return torch_view(name, tensor)


@functools.cache
def stream_getter(torch: Any) -> Callable[[int], int]:
    def public_getter(gpu_index: int) -> int:
        return torch.cuda.current_stream(gpu_index).cuda_stream

    # The private one, which PyTorch's own compiled code calls, saves several microseconds.
    return getattr(torch._C, "_cuda_getCurrentRawStream", public_getter)
