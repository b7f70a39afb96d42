"""Whether the emulator and the real device make the same of one program."""

from concurrent.futures import Future

import numpy as np

from ..core import AmosError
from ..evaluators import Runner
from ..ir import Operator, Program
from ..reference import random_inputs
from ..tensorization_phases import Plan
from ..workers import ProcessPool

# The whole grid is emulated, which for more than this takes more than some seconds.
MOST_OPERATIONS = 1 << 27
MOST_TRAFFIC_BYTES = 8 << 20


def is_small_enough(operator: Operator) -> bool:
    return operator.operations <= MOST_OPERATIONS and operator.traffic_bytes <= MOST_TRAFFIC_BYTES


def compare_with_gpu(
    runner: Runner, pool: ProcessPool, operator: Operator, plan: Plan, program: Program, seed: int
) -> Future[str | None]:
    """None when they agree, else how they differ."""
    rng = np.random.default_rng(seed)
    inputs = random_inputs(operator, rng)
    return pool.submit(_disagreement, operator, plan, program, inputs, runner.run(operator, program, inputs))


def _disagreement(
    operator: Operator, plan: Plan, program: Program, inputs: list[np.ndarray], on_gpu: np.ndarray
) -> str | None:
    from ..reference import reference
    from ..runtime import make_kernel

    try:
        emulated = make_kernel(operator, program, plan).emulate(*inputs)
    except AmosError as error:
        return f"the emulator refuses what the device ran: {error}"
    is_float = not np.issubdtype(on_gpu.dtype, np.integer)
    # Each may be one tolerance from the exact result, on opposite sides: a sum near a tie rounds either way.
    tolerance = 2 * reference(operator, inputs)[1] if is_float else 0
    ours, theirs = emulated.astype(np.float64).ravel(), on_gpu.astype(np.float64).ravel()
    with np.errstate(invalid="ignore"):
        differs = ~((ours == theirs) | (np.abs(ours - theirs) <= tolerance))  # a NaN differs from anything
    if not differs.any():
        return None
    first = int(differs.argmax())
    place = [int(index) for index in np.unravel_index(first, on_gpu.shape)]
    return (
        f"{differs.sum()} of {differs.size} elements differ; at {place} the emulator has "
        f"{ours[first]:g} and the GPU {theirs[first]:g}"
    )
