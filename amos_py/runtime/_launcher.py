"""Loading a program into the current context, and launching it."""

import ctypes
import itertools
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from ..core._program import Launch, Program, TensorMap
from ._driver import DriverError, beside_capture, bindings, call, capture_id, create_stream, release
from ._memory import Banded, fill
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
        with beside_capture():
            self._module = Module(cubin)
            self._functions = [self._function(launch.kernel) for launch in program.launches]
        buffers = [tensor.name for tensor in (*program.inputs, program.output)]
        buffers += [scratch.name for scratch in program.scratch]
        # For each argument of each launch: the position of its buffer, and its encoding of an address.
        self._arguments = [
            [
                (buffers.index(argument.buffer), TensorMapEncoder(argument).encode)
                if isinstance(argument, TensorMap)
                else (buffers.index(argument), _word)
                for argument in launch.arguments
            ]
            for launch in program.launches
        ]
        self._launch_kernel = bindings().cuLaunchKernelEx
        self._parameters: dict[tuple[int, ...], list[Parameters]] = {}
        self._configurations: dict[int, list[Any]] = {}
        self._scratch: dict[tuple[int, int], Banded] = {}  # by stream and capture
        # Two threads on one stream share its scratch, so their launches must not interleave.
        self._lock = threading.Lock()

    def launch_for_caller(self, addresses: tuple[int, ...], stream: int) -> None:
        """Each captured graph gets its own scratch too: graphs of one stream may be replayed on several."""
        scratch = None
        if self.program.scratch and (capture := capture_id(stream)):
            with self._lock:
                scratch = self._scratch_of(stream, capture)
        self.launch(addresses, stream, scratch)

    def launch(self, addresses: tuple[int, ...], stream: int, scratch: tuple[int, ...] | None = None) -> None:
        """`addresses` are those of the inputs, then the output. By default the stream has its own scratch."""
        with self._lock:
            if self.program.scratch:
                addresses += scratch or self._scratch_of(stream)
            blocks = self._parameters.get(addresses) or self._bind(addresses)
            configurations = self._configurations.get(stream) or self._configure(stream)
            for configuration, function, block in zip(configurations, self._functions, blocks, strict=True):
                (status,) = self._launch_kernel(configuration, function, block.address, 0)
                if status:
                    raise DriverError("cuLaunchKernelEx", status.name)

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

    def _bind(self, addresses: tuple[int, ...]) -> list[Parameters]:
        if len(self._parameters) >= _CACHED_ADDRESS_SETS:
            del self._parameters[next(iter(self._parameters))]
        self._parameters[addresses] = [
            Parameters([encode(addresses[position]) for position, encode in arguments])
            for arguments in self._arguments
        ]
        return self._parameters[addresses]

    def _configure(self, stream: int) -> list[Any]:
        self._configurations[stream] = [_configuration(launch, stream) for launch in self.program.launches]
        return self._configurations[stream]

    def _scratch_of(self, stream: int, capture: int = 0) -> tuple[int, ...]:
        if (stream, capture) not in self._scratch:
            with beside_capture():
                buffers = Banded([scratch.size_bytes for scratch in self.program.scratch], band_bytes=0)
                # The caller's stream may be capturing, and would record the zeroing, not do it.
                side_stream = create_stream()
                try:
                    zero_scratch(self.program, buffers.addresses, side_stream)
                    call("cuStreamSynchronize", side_stream)
                finally:
                    call("cuStreamDestroy", side_stream)
            self._scratch[stream, capture] = buffers
        return self._scratch[stream, capture].addresses


def zero_scratch(program: Program, addresses: Sequence[int], stream: int) -> None:
    """Zero the scratch buffers that ask for it."""
    for scratch, address in zip(program.scratch, addresses, strict=True):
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
    configuration.numAttrs = 0
    if launch.cluster_blocks > 1:
        attribute = cuda.CUlaunchAttribute()
        attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        cluster = attribute.value.clusterDim
        cluster.x, cluster.y, cluster.z = launch.cluster_blocks, 1, 1
        configuration.attrs = [attribute]
        configuration.numAttrs = 1
    return configuration
