"""The walk over a GPU's kernel, whose device functions move its data."""

import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...hw_abstraction import WARP_THREADS
from ...ir import BuiltKernel, TensorMap
from ._calls import CallOperand, effect_of
from ._indices import UNKNOWN, Probed, combine, constant, strides
from ._reader import FLOAT, StoreReader
from ._stores import (
    BLOCK_LEVEL,
    GLOBAL,
    READ,
    REGISTERS,
    SHARED,
    THREAD_LEVEL,
    WRITE,
    BufferAccess,
    StoreStatement,
)

_SYNCHRONISING = ("sync", "barrier", "wait", "commit", "fence", "arrive")


def read_stores(kernel: BuiltKernel, buffer_bytes: Mapping[str, int]) -> list[StoreStatement]:
    reader = _GpuReader(kernel, buffer_bytes)
    reader.statement(kernel.function.body)
    return reader.stores


class _GpuReader(StoreReader):
    def __init__(self, kernel: BuiltKernel, buffer_bytes: Mapping[str, int]) -> None:
        super().__init__(kernel.launch)
        self._kernel = kernel
        self._buffer_bytes = buffer_bytes
        self._arguments = dict(
            zip((var.id_ for var in kernel.function.params), kernel.launch.arguments, strict=True)
        )
        self._registers: dict[int, tuple[str, int, int, bool]] = {}  # name, element bytes, bytes, is float

    def _own_statement(self, node: Any) -> None:
        match type(node).__name__:
            case "BufferStore":
                self._value(node.value)
                self._emit([self._register_access(node.buffer, node.indices[0], WRITE)])
            case "AllocBuffer":
                buffer = node.buffer
                name, dtype = f"registers {len(self._registers)}", np.dtype(str(buffer.dtype))
                size_bytes = int(buffer.shape[0]) * dtype.itemsize
                self._registers[buffer.id_] = (name, dtype.itemsize, size_bytes, dtype.kind == "f")
                self._allocation_depths[name] = len(self._loops)
            case "AttrStmt":
                axis = node.node
                self._values[axis.var.id_] = (
                    Probed(0, {THREAD_LEVEL: 1}, self._threads)
                    if axis.thread_tag == "threadIdx.x"
                    else Probed(0, {BLOCK_LEVEL: 1}, None)
                )
                self.statement(node.body)
            case other:
                raise NotImplementedError(f"per-store cannot read a {other} statement")

    def _own_value(self, node: Any) -> Probed:
        if type(node).__name__ != "TensorLoad":
            raise NotImplementedError(f"per-store cannot read a {type(node).__name__}")
        source = node.source
        self._reads.append(self._register_access(source, node.indices[0], READ))
        return FLOAT if self._registers[source.id_][3] else UNKNOWN

    def _call(self, node: Any) -> Probed:
        arguments = list(node.args)
        if len(arguments) == 1:  # the address of something, handed to a call that moves no data
            return UNKNOWN
        function, arguments = self._kernel.calls[arguments[0].value], arguments[1:-1]
        name, is_float = function.name, "float" in function.returns
        effect = effect_of(name, function.parameters, function.body, function.warps)
        if effect.operands:
            self._count("matrix", effect.matrix_operations)
            self._emit(self._accesses(effect.operands, arguments))
            return UNKNOWN
        values = [self._value(argument) for argument in arguments]
        if name == "elect_one":
            return Probed(1, {THREAD_LEVEL: 0}, (self._threads % WARP_THREADS == 0) * 1)
        if name in ("warp_uniform", "opaque", "wide_offset", "peer_address"):
            return values[0]
        if any(word in name for word in _SYNCHRONISING):
            self._count("synchronise")
        elif not name.startswith("pin_"):  # a pin emits no instruction
            self._count("float_function" if is_float else "other_call")
        return FLOAT if is_float else UNKNOWN

    def _accesses(self, operands: tuple[CallOperand, ...], arguments: list[Any]) -> list[BufferAccess]:
        pointers = {operand.position for operand in operands if operand.scope != SHARED}
        values = [UNKNOWN if at in pointers else self._value(node) for at, node in enumerate(arguments)]
        accesses = []
        for position, scope, mode, size_bytes, index_bytes in operands:
            if scope == REGISTERS:
                target = arguments[position].args[0]
                accesses.append(self._register_access(target.source, target.indices[0], mode, size_bytes))
            elif scope == SHARED:
                steps_bytes, capacity_bytes = strides(values[position]), self._kernel.launch.shared_bytes
                accesses.append(BufferAccess("shared", SHARED, mode, size_bytes, steps_bytes, capacity_bytes))
            elif size_bytes:
                name = str(self._arguments[arguments[position].id_])
                steps_bytes = strides(values[position + 1], index_bytes)
                accesses.append(
                    BufferAccess(name, GLOBAL, mode, size_bytes, steps_bytes, self._buffer_bytes[name])
                )
            else:
                tensor_map = self._arguments[arguments[position].args[0].id_]
                assert isinstance(tensor_map, TensorMap)
                accesses.append(self._box_access(tensor_map, mode, values[position + 1 :]))
        # Both sides of a TMA copy move the box.
        largest_bytes = max(access.size_bytes for access in accesses)
        return [
            access if access.size_bytes else access._replace(size_bytes=largest_bytes) for access in accesses
        ]

    def _box_access(self, tensor_map: TensorMap, mode: int, coordinates: list[Probed]) -> BufferAccess:
        pitches_bytes = (tensor_map.element_bytes, *tensor_map.strides_bytes)
        if tensor_map.is_im2col:
            pitches_bytes += pitches_bytes[1:-1]  # the offsets of the filter's tap have these pitches
            elements = math.prod(tensor_map.box)
        else:
            elements = math.prod(
                -(-size // step)
                for size, step in zip(tensor_map.box, tensor_map.element_strides, strict=True)
            )
        offset = constant(0)
        for coordinate, pitch_bytes in zip(coordinates, pitches_bytes, strict=False):
            offset = combine(operator.add, offset, combine(operator.mul, coordinate, constant(pitch_bytes)))
        name, size_bytes = tensor_map.buffer, elements * tensor_map.element_bytes
        return BufferAccess(name, GLOBAL, mode, size_bytes, strides(offset), self._buffer_bytes[name])

    def _register_access(self, buffer: Any, index: Any, mode: int, size_bytes: int = 0) -> BufferAccess:
        name, element_bytes, capacity_bytes, _ = self._registers[buffer.id_]
        steps_bytes = strides(self._value(index), element_bytes)
        return BufferAccess(name, REGISTERS, mode, size_bytes or element_bytes, steps_bytes, capacity_bytes)
