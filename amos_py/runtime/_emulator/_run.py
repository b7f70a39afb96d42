"""Runs whole programs, and checks them against the reference."""

from __future__ import annotations

from collections.abc import Sequence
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


def _run_kernel(
    kernel: BuiltKernel, buffers: dict[str, GlobalBuffer], blocks: Sequence[int] | None = None
) -> None:
    launch, program = kernel.launch, translate(kernel)
    if launch.shared_bytes:
        for block in range(launch.blocks) if blocks is None else blocks:
            if block % launch.cluster_blocks == 0:
                Cluster(kernel, block, buffers).run(program)
        return
    total = launch.blocks * launch.threads
    for first in range(0, total, _LOCKSTEP_THREADS):
        own_blocks, thread = np.divmod(
            np.arange(first, min(first + _LOCKSTEP_THREADS, total)), launch.threads
        )
        list(program(Threads(launch.kernel, own_blocks, thread, buffers), *launch.arguments))


def _run(
    plan: Plan, inputs: Sequence[np.ndarray], blocks: Sequence[int] | None
) -> tuple[np.ndarray, np.ndarray]:
    """The output, and the flat indices of the elements that were written."""
    operator, lowered = plan.operator, lower(plan)
    output = np.zeros(operator.output.storage_shape, numpy_dtype(operator.output.dtype))
    buffers = [GlobalBuffer(operator.output.name, output, initialised=False, writable=True)]
    for tensor, array in zip(operator.inputs, inputs, strict=True):
        buffers.append(
            GlobalBuffer(tensor.name, np.ascontiguousarray(array), initialised=True, writable=False)
        )
    for scratch in lowered.scratch:
        buffers.append(
            GlobalBuffer(
                scratch.name,
                np.zeros(scratch.size_bytes, np.uint8),
                initialised=scratch.zeroed,
                writable=True,
            )
        )
    by_name = {buffer.name: buffer for buffer in buffers}
    with np.errstate(all="ignore"):  # lanes that are switched off compute on whatever they hold
        for kernel in lowered.kernels[:-1]:
            _run_kernel(kernel, by_name)
        _run_kernel(lowered.kernels[-1], by_name, blocks)
    for scratch in lowered.scratch:
        if scratch.zeroed and by_name[scratch.name].data.any():
            raise EmulationError(f"{scratch.name} is not left zero for the next run")
    pieces = [
        (offsets[:, None] + np.arange(0, size, output.itemsize)).ravel()
        for offsets, size in buffers[0].writes
    ]
    written = np.concatenate([np.zeros(0, np.int64), *pieces]) // output.itemsize
    if len(written) < (output.size if blocks is None else 1):
        raise EmulationError(
            f"{output.size - len(written)} elements of {operator.output.name} are never written"
        )
    return output, written


def emulate(plan: Plan, inputs: Sequence[np.ndarray]) -> np.ndarray:
    return _run(plan, inputs, None)[0]


def _sampled_blocks(plan: Plan, rng: np.random.Generator) -> list[int] | None:
    """None when the whole grid is quick. Otherwise the first tile's blocks, the last one's, and some between."""
    together = plan.multicast_blocks * plan.schedule.split_k
    groups = plan.blocks // together
    rounds = -(-plan.tiles * plan.schedule.split_k // plan.blocks)
    affordable = _VERIFIED_WARP_STEPS // (together * rounds * (plan.steps + 4) * plan.threads // 32)
    if affordable >= groups:
        return None
    affordable = min(affordable, _SAMPLED_TILES // rounds)
    last = (plan.tiles // plan.multicast_blocks - 1) % groups
    chosen = {last, *([0, *rng.choice(groups, affordable - 2, replace=False)] if affordable >= 2 else [])}
    return [int(group) * together + block for group in sorted(chosen) for block in range(together)]


def verify(plan: Plan, seed: int = 0) -> str | None:
    """What is wrong with the plan's program on random inputs; None when it is right."""
    rng = np.random.default_rng(seed)
    operator = plan.operator
    inputs = [random_array(tensor, rng) for tensor in operator.inputs]
    try:
        output, written = _run(plan, inputs, _sampled_blocks(plan, rng))
    except EmulationError as error:
        return str(error)
    most = max(_VERIFIED_PRODUCTS // operator.reduce_length, 1)
    checked = written if len(written) <= most else rng.choice(written, most, replace=False)
    wrong = count_wrong(operator, inputs, output.reshape(-1)[checked], checked)
    return f"{wrong} of {len(checked)} outputs differ from the reference" if wrong else None
