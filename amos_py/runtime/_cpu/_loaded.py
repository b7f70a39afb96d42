"""A program for the CPU, compiled into this process by TVM's LLVM."""

import ctypes
import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

from ...core import AmosError, InputError
from ...ir import Launch, Program
from .._call_form import CallForm
from ._discovery import find_processor
from ._threads import use_threads

_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA = 158, 0x1023, 18

Addresses = Mapping[str, int]  # of buffers, by name
_Step = tuple[Callable[..., object], Launch]


class HostProgram:
    def __init__(self, program: Program) -> None:
        self.form = CallForm(program)
        _require_runnable(program.arch)
        self._module = _compile(program.source)
        self._once, self.each_time = (
            [(self._module[launch.kernel], launch) for launch in launches]
            for launches in (self.form.once, self.form.each_time)
        )
        self._threads = max(launch.blocks for launch in program.launches)

    def prepare(self, constants: Addresses, ready: int) -> None:
        """`ready` is the address of zeroed memory."""
        form = self.form
        places = form.within_ready(ready)
        ctypes.memmove(ready, form.seal, len(form.seal))
        for tensor in form.kept_inputs:
            ctypes.memmove(places[tensor.name], constants[tensor.name], tensor.size_bytes)
        self._run(self._once, {**constants, **places})

    def run(self, addresses: Addresses) -> None:
        self._run(self.each_time, addresses)

    def take_threads(self) -> None:
        if self._threads > 1:
            use_threads(self._threads)

    def _run(self, steps: Iterable[_Step], addresses: Addresses) -> None:
        self.take_threads()
        for function, launch in steps:
            function(*map(addresses.__getitem__, launch.arguments))  # type: ignore[arg-type]


def _compile(source: str) -> Mapping[str, Callable[..., object]]:
    import tvm  # noqa: F401 - importing it teaches tvm_ffi to read LLVM IR
    import tvm_ffi

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.ll")
        path.write_text(source)
        return tvm_ffi.load_module(str(path))  # type: ignore[return-value]


@cache
def _require_runnable(arch: str) -> None:
    processor, flags = find_processor(), tuple(arch.split("+")[1:])
    if missing := processor.lacks(flags):
        raise InputError(
            f"the kernel needs {' and '.join(missing)}, which the processor {processor.name} lacks; tune it here"
        )
    # Linux saves the tile registers only for a process that has asked for them.
    if "amx_tile" in flags and ctypes.CDLL(None).syscall(
        *map(ctypes.c_long, (_ARCH_PRCTL, _REQUEST_PERMISSION, _TILE_DATA))
    ):
        raise AmosError("Linux refuses this process the AMX registers; tune with --intrinsic vnni or avx512")
