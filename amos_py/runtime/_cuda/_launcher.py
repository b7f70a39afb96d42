"""Loading a program into the current context, and launching it."""

import ctypes
import functools
import itertools
import threading
import weakref
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from ...ir import Launch, Program, Scratch, TensorMap
from .._arguments import check_addresses
from .._call_form import CallForm
from ._driver import DriverError, beside_capture, bindings, call, capture_id, create_stream, inside, release
from ._memory import Banded, copy, fill
from ._tensor_maps import TensorMapEncoder

_PORTABLE_CLUSTER_BLOCKS = 8
_CACHED_ADDRESS_SETS = 1024


class Parameters:
    """A kernel's arguments, as the array of pointers to values that the driver takes."""

    def __init__(self, values: Sequence[bytes]) -> None:
        self._values = ctypes.create_string_buffer(b"".join(values))
        starts = itertools.accumulate(map(len, values), initial=ctypes.addressof(self._values))
        self._pointers = (ctypes.c_uint64 * (len(values) + 1))(*starts)
        self.address = ctypes.addressof(self._pointers)


class _Call:
    """The arguments of cuLaunchKernelEx, and the memory that they point to."""

    def __init__(self, configuration: Any, function: Any, values: Sequence[bytes]) -> None:
        self._parameters = Parameters(values)
        self.arguments = (configuration, function, self._parameters.address, 0)


class _Step:
    """A launch of a loaded function, which lacks only its addresses and its stream."""

    def __init__(self, launch: Launch, function: Any) -> None:
        self._function = function
        self._encoders = [
            (name, TensorMapEncoder(argument).encode if isinstance(argument, TensorMap) else _word)
            for name, argument in zip(launch.buffers, launch.arguments, strict=True)
        ]
        self._configuration = functools.cache(functools.partial(_configuration, launch))

    def call(self, addresses: Mapping[str, int], stream: int) -> _Call:
        values = [encode(addresses[name]) for name, encode in self._encoders]
        return _Call(self._configuration(stream), self._function, values)


class Module:
    """A cubin in the current context, unloaded with its last reference."""

    def __init__(self, cubin: bytes) -> None:
        self._handle = call("cuModuleLoadData", cubin)
        weakref.finalize(
            self, release, call("cuCtxGetCurrent"), "cuModuleUnload", self._handle
        ).atexit = False
        self._functions: dict[str, Any] = {}

    def function(self, name: str) -> Any:
        if name not in self._functions:
            self._functions[name] = call("cuModuleGetFunction", self._handle, name.encode())
        return self._functions[name]

    def for_each(self, name: str, elements: int, stream: int, *arguments: int) -> None:
        """Launch a kernel that strides over `elements` with 256 threads, and takes 64-bit arguments."""
        blocks = min(max(-(-elements // 256), 1), 8192)
        parameters = Parameters([_word(argument) for argument in arguments])
        call("cuLaunchKernel", self.function(name), blocks, 1, 1, 256, 1, 1, 0, stream, parameters.address, 0)


class LoadedProgram:
    def __init__(self, program: Program, cubin: bytes) -> None:
        self.program = program
        self.form = form = CallForm(program)
        with beside_capture():
            self._module = Module(cubin)
            self._once, self._each_time = (
                [_Step(launch, self._function(launch.kernel)) for launch in launches]
                for launches in (form.once, form.each_time)
            )
        self._names = [buffer.name for buffer in form.tensors] + [buffer.name for buffer in form.scratch]
        self._is_plain = len(form.each_time) == 1 and not form.scratch
        self._context = call("cuCtxGetCurrent")
        self._current_context, self._launch_kernel = bindings().cuCtxGetCurrent, bindings().cuLaunchKernelEx
        self._calls: dict[tuple[Any, ...], list[_Call]] = {}  # by the arguments of `launch`
        self._scratch: dict[tuple[int, int], Banded] = {}  # by stream and capture
        # Two threads on one stream share its scratch, so their launches must not interleave.
        self._lock = threading.Lock()

    def launch_for_caller(self, addresses: tuple[int, ...], stream: int) -> None:
        """From a thread with any context, or none."""
        is_current = self._current_context()[1] == self._context
        if is_current and self._is_plain and (calls := self._calls.get((addresses, stream, None))):
            (status,) = self._launch_kernel(*calls[0].arguments)  # `launch`, in half its time
            if status:
                raise DriverError("cuLaunchKernelEx", status.name)
            return
        with nullcontext() if is_current else inside(self._context):
            scratch = None
            # Each captured graph gets its own scratch too: graphs of one stream may be replayed on several.
            if self.form.scratch and (capture := capture_id(stream)):
                with self._lock:
                    scratch = self._scratch_of(stream, capture)
            self.launch(addresses, stream, scratch)

    def launch(self, addresses: tuple[int, ...], stream: int, scratch: tuple[int, ...] | None = None) -> None:
        """`addresses` are those of the inputs, then the output. By default the stream has its own scratch."""
        key = (addresses, stream, scratch)
        with self._lock:
            for each in self._calls.get(key) or self._bind(*key):
                (status,) = self._launch_kernel(*each.arguments)
                if status:
                    raise DriverError("cuLaunchKernelEx", status.name)

    def prepare(self, addresses: Sequence[int], stream: int) -> None:
        """`addresses` are those of the constant inputs, then that of the tensor which takes their place."""
        form, (*constants, ready) = self.form, addresses
        given = {each.name: address for each, address in zip(form.constant_inputs, constants, strict=True)}
        places = form.within_ready(ready)
        for tensor in form.kept_inputs:
            copy(places[tensor.name], given[tensor.name], tensor.size_bytes, stream)
        for step in self._once:
            launch = step.call(given | places, stream)
            call("cuLaunchKernelEx", *launch.arguments)

    def _function(self, kernel: str) -> Any:
        function = self._module.function(kernel)
        attributes = bindings().CUfunction_attribute
        launches = [launch for launch in self.program.launches if launch.kernel == kernel]
        if shared_bytes := max(launch.shared_bytes for launch in launches):
            limit = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call("cuFuncSetAttribute", function, limit, shared_bytes)
        if any(launch.cluster_blocks > _PORTABLE_CLUSTER_BLOCKS for launch in launches):
            allowed = attributes.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
            call("cuFuncSetAttribute", function, allowed, 1)
        return function

    def _bind(self, addresses: tuple[int, ...], stream: int, scratch: tuple[int, ...] | None) -> list[_Call]:
        form = self.form
        check_addresses(form.tensors, addresses)
        buffers = addresses + (scratch or self._scratch_of(stream)) if form.scratch else addresses
        places = dict(zip(self._names, buffers, strict=True))
        if form.constant_inputs:
            places |= form.within_ready(places[form.ready.name])
        if len(self._calls) >= _CACHED_ADDRESS_SETS:
            del self._calls[next(iter(self._calls))]
        calls = [step.call(places, stream) for step in self._each_time]
        self._calls[addresses, stream, scratch] = calls
        return calls

    def _scratch_of(self, stream: int, capture: int = 0) -> tuple[int, ...]:
        if (stream, capture) not in self._scratch:
            with beside_capture():
                buffers = Banded([scratch.size_bytes for scratch in self.form.scratch], band_bytes=0)
                # The caller's stream may be capturing, and would record the zeroing, not do it.
                side_stream = create_stream()
                try:
                    zero_scratch(self.form.scratch, buffers.addresses, side_stream)
                    call("cuStreamSynchronize", side_stream)
                finally:
                    call("cuStreamDestroy", side_stream)
            self._scratch[stream, capture] = buffers
        return self._scratch[stream, capture].addresses


def zero_scratch(buffers: Sequence[Scratch], addresses: Sequence[int], stream: int) -> None:
    """Zero the scratch buffers that ask for it."""
    for scratch, address in zip(buffers, addresses, strict=True):
        if scratch.zeroed:
            fill(address, scratch.size_bytes, 0, stream)


def _word(value: int) -> bytes:
    return value.to_bytes(8, "little")


def _configuration(launch: Launch, stream: int) -> Any:
    cuda = bindings()
    configuration = cuda.CUlaunchConfig()
    configuration.gridDimX, configuration.gridDimY, configuration.gridDimZ = launch.blocks, 1, 1
    configuration.blockDimX, configuration.blockDimY, configuration.blockDimZ = launch.threads, 1, 1
    configuration.sharedMemBytes = launch.shared_bytes
    configuration.hStream = cuda.CUstream(stream)
    attributes = []
    if launch.cluster_blocks > 1:
        attribute = cuda.CUlaunchAttribute()
        attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        cluster = attribute.value.clusterDim
        cluster.x, cluster.y, cluster.z = launch.cluster_blocks, 1, 1
        attributes.append(attribute)
    if launch.is_dependent:
        attribute = cuda.CUlaunchAttribute()
        attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        attribute.value.programmaticStreamSerializationAllowed = 1
        attributes.append(attribute)
    if attributes:
        configuration.attrs = attributes
    configuration.numAttrs = len(attributes)
    return configuration
