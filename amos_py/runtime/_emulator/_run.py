"""Whole programs run here, and are checked against the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ...ir import BuiltKernel, Lowered, Operator, numpy_dtype
from ...reference import count_wrong, random_inputs
from ._capacity import require_host_memory, require_verifiable
from ._cluster import EmulatedCluster
from ._faults import EmulationError
from ._global_memory import GlobalBuffer, PagedBuffer
from ._grid import Grid
from ._sample import Sample
from ._translate import translate
from ._warp import Threads

_LOCKSTEP_THREADS = 1 << 17
_VERIFIED_PRODUCTS = 1 << 26
_INDEX_BYTES = 8  # A run keeps the index of each element that it writes.


def _run_in_lockstep(kernel: BuiltKernel, buffers: dict[str, GlobalBuffer]) -> None:
    launch, program = kernel.launch, translate(kernel)
    total = launch.blocks * launch.threads
    for first in range(0, total, _LOCKSTEP_THREADS):
        block, thread = np.divmod(np.arange(first, min(first + _LOCKSTEP_THREADS, total)), launch.threads)
        list(program(Threads(launch.kernel, block, thread, buffers), *launch.arguments))


def _run_by_warps(
    kernel: BuiltKernel,
    buffers: dict[str, GlobalBuffer],
    blocks: Iterable[int],
    is_enough: Callable[[], bool],
) -> None:
    program = translate(kernel)
    for block in blocks:
        if block % kernel.launch.cluster_blocks == 0:
            EmulatedCluster(kernel, block, buffers).run(program, is_enough)


def _buffers(lowered: Lowered, operator: Operator, inputs: Sequence[np.ndarray]) -> dict[str, GlobalBuffer]:
    """The inputs and the scratch. Passes fill their buffers whole, while the main kernel may be sampled."""
    filled = {name for kernel in lowered.kernels[:-1] for name in kernel.launch.arguments}
    require_host_memory(operator, sum(each.size_bytes for each in lowered.scratch if each.name in filled))
    buffers = {
        tensor.name: GlobalBuffer(tensor.name, np.ascontiguousarray(array), initialised=True, writable=False)
        for tensor, array in zip(operator.inputs, inputs, strict=True)
    }
    for each in lowered.scratch:
        if each.zeroed or each.name in filled:
            data = np.zeros(each.size_bytes, np.uint8)
            buffers[each.name] = GlobalBuffer(each.name, data, initialised=each.zeroed, writable=True)
        else:
            buffers[each.name] = PagedBuffer(each.name, each.size_bytes)
    return buffers


def _run(plan: Grid, inputs: Sequence[np.ndarray], sample: Sample, result: GlobalBuffer) -> np.ndarray:
    """Write the output to `result`, and return the flat indices of the elements that were written."""
    output, lowered = plan.operator.output, plan.lower()
    buffers = _buffers(lowered, plan.operator, inputs) | {result.name: result}
    *passes, main = lowered.kernels
    with np.errstate(all="ignore"):  # lanes that are switched off compute on whatever they hold
        for kernel in passes:
            if kernel.launch.shared_bytes:
                _run_by_warps(kernel, buffers, range(kernel.launch.blocks), lambda: False)
            else:
                _run_in_lockstep(kernel, buffers)
        _run_by_warps(main, buffers, sample.blocks(), lambda: sample.is_enough(result.written_bytes))
    for scratch in lowered.scratch:
        if scratch.zeroed and not sample.has_left_blocks and buffers[scratch.name].data.any():
            raise EmulationError(f"{scratch.name} is not left zero for the next run")
    element_bytes = output.bits // 8
    pieces = [
        (offsets[:, None] + np.arange(0, size, element_bytes)).ravel() for offsets, size in result.writes
    ]
    written = np.concatenate([np.zeros(0, np.int64), *pieces]) // element_bytes
    if len(written) < (output.size if sample.is_whole else 1):
        raise EmulationError(f"{output.size - len(written)} elements of {result.name} are never written")
    return written


def emulate(plan: Grid, inputs: Sequence[np.ndarray]) -> np.ndarray:
    tensor = plan.operator.output
    require_host_memory(plan.operator, tensor.size_bytes + _INDEX_BYTES * tensor.size)
    output = np.zeros(tensor.storage_shape, numpy_dtype(tensor.dtype))
    _run(plan, inputs, Sample(plan), GlobalBuffer(tensor.name, output, initialised=False, writable=True))
    return output


def verify(plan: Grid, seed: int = 0, sample: Sample | None = None) -> str | None:
    """What is wrong with the plan's program on random inputs; None when it is right."""
    rng = np.random.default_rng(seed)
    operator, output = plan.operator, plan.operator.output
    require_verifiable(operator, is_apart=bool(operator.earlier) and len(plan.lower().kernels) > 1)
    inputs = random_inputs(operator, rng)
    result = PagedBuffer(output.name, output.size_bytes)
    try:
        written = _run(plan, inputs, sample or Sample(plan, rng), result)
    except EmulationError as error:
        return str(error)
    most = max(_VERIFIED_PRODUCTS // operator.reduce_length, 1)
    checked = written if len(written) <= most else rng.choice(written, most, replace=False)
    dtype = numpy_dtype(output.dtype)
    values = result.read(checked * dtype.itemsize, dtype.itemsize).view(dtype)
    wrong = count_wrong(operator, inputs, values, checked)
    return f"{wrong} of {len(checked)} outputs differ from the reference" if wrong else None
