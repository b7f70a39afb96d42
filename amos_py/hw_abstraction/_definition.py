"""A DAG is checked when it is defined, so that a mistake is named there and not deep in the lowering."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core import TYPES, InputError

if TYPE_CHECKING:
    from ._dag import HardwareAbstractionDAG

_OF_A_VARIANT = ("dtype", "accumulate", "shapes", "capabilities")


class DefinitionError(InputError, TypeError):
    """A DAG describes no instruction that can be built."""


def check_definition(dag: HardwareAbstractionDAG) -> None:
    if mistake := _mistake_of_form(dag) or _mistake_for_family(dag):
        raise DefinitionError(f"{dag.name}: {mistake}")


def is_shape(shape: Any) -> bool:
    return (
        isinstance(shape, tuple) and len(shape) == 3 and all(type(size) is int and size > 0 for size in shape)
    )


def _mistake_of_form(dag: Any) -> str | None:
    if not isinstance(dag.name, str) or not dag.name or ":" in dag.name:
        return "a DAG's name is text with no colon in it"
    if not all(hasattr(dag, name) for name in ("family", *dag._abstractions)):
        return "it belongs to no family; subclass WMMABaseHwAbsDAG, MMABaseHwAbsDAG or WGMMABaseHwAbsDAG"
    if missing := [name for name in _OF_A_VARIANT if not hasattr(dag, name)]:
        return f"it needs {' and '.join(missing)}"
    for dtype in (dag.dtype, dag.accumulate):
        if dtype not in list(TYPES):
            return f"{dtype!r} is none of the types {', '.join(TYPES)}"
    if dag.combine != "mul" and (dag.combine, dag.dtype) != ("xor", "bin1"):
        return f"combine cannot be {dag.combine!r}; use 'mul', or 'xor' for bin1"
    if not isinstance(dag.shapes, tuple | list) or not dag.shapes or not all(map(is_shape, dag.shapes)):
        return f"shapes cannot be {dag.shapes!r}; give a tuple of (m, n, k), such as ((16, 8, 16),)"
    if not isinstance(dag.capabilities, range) or not dag.capabilities:
        return f"capabilities cannot be {dag.capabilities!r}; give a range, such as range(80, 100)"
    if not isinstance(dag.later_shapes, dict) or not all(
        is_shape(shape) and type(first) is int for shape, first in dag.later_shapes.items()
    ):
        return f"later_shapes cannot be {dag.later_shapes!r}; give a dict, such as {{(16, 8, 16): 80}}"
    if not (dag.reads_padded or dag.reads_swizzled):
        return "it must read padded or swizzled tiles"
    return None


def _mistake_for_family(dag: HardwareAbstractionDAG) -> str | None:
    if not dag._buildable_shapes:
        return None
    shapes = dag._buildable_shapes.get((dag.dtype, dag.accumulate))
    if shapes is None:
        known = ", ".join(f"{dtype} with {accumulate} sums" for dtype, accumulate in dag._buildable_shapes)
        return f"the family {dag.family} cannot build {dag.dtype} with {dag.accumulate} sums; it has {known}"
    for shape in dag.shapes:
        if shape not in shapes:
            known = ", ".join(map(str, shapes if len(shapes) < 6 else (*shapes[:2], "...", shapes[-1])))
            return f"the family {dag.family} cannot build {dag.dtype} in the shape {shape}; it has {known}"
    if dag.transposes and TYPES[dag.dtype].bits not in dag._transposable_bits:
        return f"the family {dag.family} cannot read {dag.dtype} transposed; set transposes = False"
    return None
