"""Runs whole programs, and checks them against the reference."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...core._builder import BuiltKernel
from ...operators._arrays import numpy_dtype, random_array
from ...operators._reference import count_wrong
from ...tensorization_phases._lowering import lower
from ._cluster import Cluster
from ._faults import EmulationError
from ._global_memory import GlobalBuffer
from ._translate import translate
from ._warp import Threads

if TYPE_CHECKING:
    from ...tensorization_phases._plan import Plan

_LOCKSTEP_THREADS = 1 << 17
_VERIFIED_WARP_STEPS = 12_000  # some seconds' worth
_VERIFIED_PRODUCTS = 1 << 26
_SAMPLED_TILES = 16


@dataclass(frozen=True)
class _Sample:
    """The part of a large grid that is run."""

    blocks: list[int]
    output_bytes: float = math.inf  # after writing so many, a persistent block is not followed further


def _run_in_lockstep(kernel: BuiltKernel, buffers: dict[str, GlobalBuffer]) -> None:
    launch, program = kernel.launch, translate(kernel)
    total = launch.blocks * launch.threads
    for first in range(0, total, _LOCKSTEP_THREADS):
        block, thread = np.divmod(np.arange(first, min(first + _LOCKSTEP_THREADS, total)), launch.threads)
        list(program(Threads(launch.kernel, block, thread, buffers), *launch.arguments))


def _run_by_warps(
    kernel: BuiltKernel,
    buffers: dict[str, GlobalBuffer],
    blocks: Sequence[int],
    is_enough: Callable[[], bool],
) -> None:
    program = translate(kernel)
    for block in blocks:
        if block % kernel.launch.cluster_blocks == 0:
            Cluster(kernel, block, buffers).run(program, is_enough)


def _run(plan: Plan, inputs: Sequence[np.ndarray], sample: _Sample | None) -> tuple[np.ndarray, np.ndarray]:
    """The output, and the flat indices of the elements that were written."""
    operator, lowered = plan.operator, lower(plan)
    output = np.zeros(operator.output.storage_shape, numpy_dtype(operator.output.dtype))
    result = GlobalBuffer(operator.output.name, output, initialised=False, writable=True)
    buffers = {result.name: result}
    for tensor, array in zip(operator.inputs, inputs, strict=True):
        buffers[tensor.name] = GlobalBuffer(
            tensor.name, np.ascontiguousarray(array), initialised=True, writable=False
        )
    for scratch in lowered.scratch:
        data = np.zeros(scratch.size_bytes, np.uint8)
        buffers[scratch.name] = GlobalBuffer(scratch.name, data, initialised=scratch.zeroed, writable=True)
    *passes, main = lowered.kernels
    part = sample or _Sample(list(range(main.launch.blocks)))
    with np.errstate(all="ignore"):  # lanes that are switched off compute on whatever they hold
        for kernel in passes:
            _run_in_lockstep(kernel, buffers)
        _run_by_warps(main, buffers, part.blocks, lambda: result.written_bytes >= part.output_bytes)
    for scratch in lowered.scratch:
        if scratch.zeroed and buffers[scratch.name].data.any():
            raise EmulationError(f"{scratch.name} is not left zero for the next run")
    pieces = [
        (offsets[:, None] + np.arange(0, size, output.itemsize)).ravel() for offsets, size in result.writes
    ]
    written = np.concatenate([np.zeros(0, np.int64), *pieces]) // output.itemsize
    if len(written) < (1 if sample else output.size):
        raise EmulationError(f"{output.size - len(written)} elements of {result.name} are never written")
    return output, written


def emulate(plan: Plan, inputs: Sequence[np.ndarray]) -> np.ndarray:
    return _run(plan, inputs, None)[0]


def _sample(plan: Plan, rng: np.random.Generator) -> _Sample | None:
    """None when the whole grid is quick. Otherwise the last tile's blocks, the first one's, and some between."""
    together = plan.multicast_blocks * plan.schedule.split_k
    groups = plan.blocks // together
    rounds = -(-plan.tiles * plan.schedule.split_k // plan.blocks)
    affordable = _VERIFIED_WARP_STEPS // (together * (plan.steps + 4) * plan.threads // 32)
    if affordable >= groups * rounds:
        return None
    tiles = max(min(affordable, _SAMPLED_TILES), 2)
    count = min(tiles // rounds, groups)
    last = (plan.tiles // plan.multicast_blocks - 1) % groups
    chosen = {last, *([0, *rng.choice(groups, count - 2, replace=False)] if count >= 2 else [])}
    blocks = [int(group) * together + block for group in sorted(chosen) for block in range(together)]
    tile_bytes = plan.operator.output.size_bytes / plan.tiles
    return _Sample(blocks) if count else _Sample(blocks, tiles * plan.multicast_blocks * tile_bytes)


def verify(plan: Plan, seed: int = 0) -> str | None:
    """What is wrong with the plan's program on random inputs; None when it is right."""
    rng = np.random.default_rng(seed)
    operator = plan.operator
    inputs = [random_array(tensor, rng) for tensor in operator.inputs]
    try:
        output, written = _run(plan, inputs, _sample(plan, rng))
    except EmulationError as error:
        return str(error)
    most = max(_VERIFIED_PRODUCTS // operator.reduce_length, 1)
    checked = written if len(written) <= most else rng.choice(written, most, replace=False)
    wrong = count_wrong(operator, inputs, output.reshape(-1)[checked], checked)
    return f"{wrong} of {len(checked)} outputs differ from the reference" if wrong else None
