"""Random inputs on the host."""

import numpy as np

from ..core import Tensor
from ..ir import ChainOperator, Operator, random_array


def most_keys(operator: Operator, tensor: Tensor) -> int | None:
    """The largest value that makes sense, if the tensor counts the keys of a chain."""
    is_count = isinstance(operator, ChainOperator) and tensor in operator.key_counts
    return operator.reduce_length if is_count else None


def random_inputs(operator: Operator, rng: np.random.Generator) -> list[np.ndarray]:
    return [
        rng.integers(most + 1, size=tensor.shape, dtype=np.int32)
        if (most := most_keys(operator, tensor))
        else random_array(tensor, rng)
        for tensor in operator.inputs
    ]
