"""The parameters and the loops of the reference's kernels, as C."""

import math
from collections.abc import Iterable, Sequence

from ..core import Tensor
from ..ir import Apply, Expr, Loop, Operator, loads, value_range, walk
from ._cuda_printer import CValue, pointer_name
from ._tolerance import is_float, stored_reductions

_LARGEST_INT = 2**31 - 1


def block(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in body), "}"]


def _tensors(operator: Operator) -> list[Tensor]:
    return [*operator.inputs, *(reduction.result for reduction in stored_reductions(operator))]


def pointers(operator: Operator) -> list[str]:
    return [f"void* {pointer_name(tensor)}" for tensor in _tensors(operator)]


def index_type_for(operator: Operator, exprs: Iterable[Expr], loops: Sequence[Loop]) -> str:
    """Indices have 32 bits, which are much faster, if every address and every integer on the way fits."""
    extents = {loop.name: loop.extent for loop in loops}
    reach = [float(tensor.shape[0] * tensor.strides[0]) for tensor in _tensors(operator)]
    for node in {node for expr in exprs for node in walk(expr)}:
        # Data is 64-bit already, so only arithmetic on loops counts.
        if isinstance(node, Apply) and not loads(node) and not is_float(node, operator):
            reach += [abs(bound) for bound in value_range(node, extents) if math.isfinite(bound)]
    return "int" if max(reach, default=0) <= _LARGEST_INT else "long long"


def loop_values(loops: Sequence[Loop], index_type: str) -> dict[str, CValue]:
    return {loop.name: CValue(f"loop_{loop.name}", index_type) for loop in loops}


def coordinates(flat: str, loops: Sequence[Loop], index_type: str) -> list[str]:
    size = math.prod(loop.extent for loop in loops)
    flat_type = "unsigned" if size <= _LARGEST_INT else "unsigned long long"
    lines, stride = [], size
    for position, loop in enumerate(loops):
        stride //= loop.extent
        remainder = f" % {loop.extent}" if position else ""
        lines.append(f"const {index_type} loop_{loop.name} = ({flat_type}){flat} / {stride}{remainder};")
    return lines
