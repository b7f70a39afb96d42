"""A builder that turns ordinary Python calls into one kernel's TIRx PrimFunc."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tvm import ir, tirx
from tvm.backend.cuda.op import cuda_func_call
from tvm.tirx.script import builder as script

from ._device_function import DeviceFunction
from ._program import Launch, Scratch, TensorMap
from ._scalar import Index, Number, Range, Scalar, as_expr, bounds_of, type_of
from ._statements import StatementBuilder, sequence

_DEVICE_KERNEL_CONVENTION = 2


@dataclass(frozen=True)
class Handle:
    """A pointer, which only a device function can use."""

    expr: Any


@dataclass(frozen=True)
class Registers:
    """An array of each thread's own. It stays in registers if only unrolled loops index it."""

    buffer: Any
    dtype: str

    def __getitem__(self, index: Index) -> Scalar:
        return Scalar(self.buffer[as_expr(index, "int32")], self.dtype)

    def at(self, index: Index) -> Handle:
        return Handle(script.address_of(self[index].expr))


@dataclass(frozen=True)
class BuiltKernel:
    function: Any  # the PrimFunc
    launch: Launch
    calls: dict[str, DeviceFunction]
    regions: dict[str, range]  # the named parts of shared memory


@dataclass(frozen=True)
class Lowered:
    """A program before it is printed."""

    kernels: tuple[BuiltKernel, ...]  # They run in this order.
    scratch: tuple[Scratch, ...]

    def script(self) -> str:
        """The kernels as TVMScript."""
        return "\n\n".join(kernel.function.script() for kernel in self.kernels)


class KernelBuilder(StatementBuilder):
    def __init__(self, name: str, blocks: int, threads: int, is_dependent: bool = False) -> None:
        super().__init__()
        self._name = name
        self._blocks = blocks
        self._threads = threads
        self._is_dependent = is_dependent
        self._block_var = ir.Var("block", "int32")
        self._thread_var = ir.Var("thread", "int32")
        self.block: Index = Scalar(self._block_var, "int32", (0, blocks - 1)) if blocks > 1 else 0
        self.thread = Scalar(self._thread_var, "int32", (0, threads - 1))
        self._parameters: dict[str | TensorMap, Any] = {}
        self._calls: dict[str, DeviceFunction] = {}
        self._route: tuple[DeviceFunction, Number] | None = None

    def pointer(self, buffer: str) -> Handle:
        """The address of a buffer in global memory. The buffer becomes a parameter of the kernel."""
        if buffer not in self._parameters:
            # The suffix keeps users' names apart from C++'s and from ours.
            self._parameters[buffer] = ir.Var(
                f"{buffer}_data", ir.PointerType(ir.PrimType("uint8"), "global")
            )
        pointer = Handle(self._parameters[buffer])
        if self._route is None:
            return pointer
        function, argument = self._route
        return Handle(self._invoke(function, (pointer, argument)))

    def route_pointers(self, function: DeviceFunction, argument: Number) -> None:
        """From here on each pointer is what the function makes of it and of the argument."""
        self._route = function, argument

    def tensor_map(self, description: TensorMap) -> Handle:
        if description not in self._parameters:
            self._parameters[description] = ir.Var(f"{description.buffer}_map", script.TensorMap().ty)
        return Handle(script.address_of(self._parameters[description]))

    def registers(self, name: str, count: int, dtype: str) -> Registers:
        buffer = tirx.decl_buffer((count,), dtype, name=name, scope="local", layout=None)
        self._scopes[-1].append(tirx.AllocBuffer(buffer))
        return Registers(buffer, dtype)

    def store(self, registers: Registers, index: Index, value: Number) -> None:
        stored = as_expr(value, registers.dtype)
        self._scopes[-1].append(tirx.BufferStore(registers.buffer, stored, [as_expr(index, "int32")]))

    def call(self, function: DeviceFunction, *arguments: Number | Handle) -> None:
        self._scopes[-1].append(tirx.Evaluate(self._invoke(function, arguments)))

    def value(
        self, function: DeviceFunction, *arguments: Number | Handle, bounds: Range | None = None
    ) -> Scalar:
        return Scalar(self._invoke(function, arguments), function.returns, bounds)

    @contextmanager
    def loop(self, name: str, count: Index, unroll: int | None = None) -> Iterator[Index]:
        """A loop whose count is the same throughout a warp. It is unrolled whole unless `unroll` is given."""
        if isinstance(count, int) and count == 1:
            yield 0
            return
        bounds = bounds_of(count)
        assert bounds is not None
        variable = ir.Var(name, "int32")
        self._scopes.append([])
        yield Scalar(variable, "int32", (0, max(bounds[1] - 1, 0)))
        body = sequence(self._scopes.pop())
        kind = tirx.ForKind.UNROLLED if unroll is None else tirx.ForKind.SERIAL
        hints: dict[str, Any] = {} if unroll is None else {"pragma_unroll": unroll}
        if unroll == 1:
            hints = {"disable_unroll": True}
        extent = as_expr(count, "int32")
        self._scopes[-1].append(
            tirx.For(variable, as_expr(0, "int32"), extent, kind, body, annotations=hints)
        )

    def finish(
        self, regions: dict[str, range] | None = None, cluster_blocks: int = 1, resident_blocks: int = 1
    ) -> BuiltKernel:
        regions = regions or {}
        body = sequence(self._scopes.pop())

        axes = (
            (self._thread_var, "threadIdx.x", self._threads),
            (self._block_var, "blockIdx.x", self._blocks),
        )
        for variable, tag, extent in axes:
            axis = tirx.IterVar(ir.Range(0, extent), variable, tirx.IterVar.ThreadIndex, tag)
            body = tirx.AttrStmt(axis, "thread_extent", as_expr(extent, "int32"), body)
        function = tirx.PrimFunc(list(self._parameters.values()), body).with_attr(
            {
                "global_symbol": self._name,
                "calling_conv": _DEVICE_KERNEL_CONVENTION,
                "tirx.is_global_func": True,
                "tirx.noalias": True,
                "tirx.launch_bounds_min_blocks_per_sm": resident_blocks,
                "tirx.kernel_launch_params": ["blockIdx.x", "threadIdx.x"],
            }
        )
        shared_bytes = max((region.stop for region in regions.values()), default=0)
        arguments = tuple(self._parameters)
        grid = (self._blocks, self._threads, cluster_blocks, shared_bytes)
        launch = Launch(self._name, *grid, arguments, self._is_dependent)
        return BuiltKernel(function, launch, self._calls, regions)

    def _invoke(self, function: DeviceFunction, arguments: tuple[Number | Handle, ...]) -> Any:
        known = self._calls.setdefault(function.name, function)
        assert known.body == function.body, f"two device functions are named {function.name}"
        values = [
            value.expr if isinstance(value, Handle) else as_expr(value, type_of(value)) for value in arguments
        ]
        return cuda_func_call(function.name, *values, source_code="", return_type=function.returns)
