"""What a device function does to memory, read from its parameters and its PTX."""

import re
from functools import lru_cache
from typing import NamedTuple

from ...hw_abstraction import WARP_THREADS
from ._stores import GLOBAL, READ, REGISTERS, SHARED, UPDATE, WRITE

_POINTEE_BYTES = {"int": 4, "uint": 4, "float": 4, "double": 8, "uint64_t": 8}


class CallOperand(NamedTuple):
    position: int  # its place among the arguments; a buffer's offset, or a map's coordinates, follow it
    scope: int
    mode: int
    size_bytes: int  # 0 where a tensor map says it
    index_bytes: int = 1


class Effect(NamedTuple):
    operands: tuple[CallOperand, ...]  # what is written comes first; none if the call moves no data
    matrix_operations: float = 0  # each thread does so many


@lru_cache(4096)
def effect_of(name: str, parameters: str, body: str, warps: int) -> Effect:
    declared = [text.split() for text in parameters.split(",") if text]
    at = {words[-1]: position for position, words in enumerate(declared)}
    registers = [
        CallOperand(
            position,
            REGISTERS,
            READ if words[0] == "const" else WRITE if words[-1] == "into" else UPDATE,
            _POINTEE_BYTES[words[-2][:-1]] * max(len(set(re.findall(rf"\b{words[-1]}\[\d+\]", body))), 1),
        )
        for position, words in enumerate(declared)
        if words[-2].endswith("*") and words[-2][:-1] in _POINTEE_BYTES
    ]
    if len(registers) == 3 and (shape := re.search(r"\.m(\d+)n(\d+)k(\d+)", body)):
        m, n, k = map(int, shape.groups())
        return Effect(tuple(registers), 2 * m * n * k / (warps * WARP_THREADS))
    if name == "multiply_add":
        return Effect(tuple(registers), 2 * len(body.splitlines()))  # Each lane has a line.

    memory = []
    if name.startswith("tma_"):
        shared, far = (WRITE, READ) if name.startswith("tma_load") else (READ, WRITE)
        memory = [CallOperand(at["address"], SHARED, shared, 0), CallOperand(at["map"], GLOBAL, far, 0)]
    elif found := re.fullmatch(r"copy_async_(\d+)", name):
        size_bytes = int(found[1])
        memory = [
            CallOperand(at["address"], SHARED, WRITE, size_bytes),
            CallOperand(at["buffer"], GLOBAL, READ, size_bytes),
        ]
    elif found := re.fullmatch(r"load_element_(\d+)", name):
        size_bytes = int(found[1]) // 8
        memory = [CallOperand(at["buffer"], GLOBAL, READ, size_bytes, size_bytes)]
    elif len(registers) == 1 and ("address" in at or "buffer" in at):
        found = re.search(r"_(\d+)_bytes", name)
        size_bytes = int(found[1]) if found else registers[0].size_bytes
        place = (at["address"], SHARED) if "address" in at else (at["buffer"], GLOBAL)
        memory = [CallOperand(*place, WRITE if registers[0].mode == READ else READ, size_bytes)]
    if not memory:
        return Effect(())
    return Effect(tuple(sorted(memory + registers, key=lambda operand: operand.mode == READ)))
