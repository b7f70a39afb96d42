"""Workloads: `operator:key=value,...`, read without TVM and then built into an operator."""

import functools
import math
import re
from dataclasses import replace
from typing import Any

from ..core import DEFAULT_DTYPE, MOST_WORKLOAD_CHARACTERS, TYPES, InputError
from ..ir import ACCUMULATORS, Operator, Types, WorkloadSpec, choose_types, quoted, suggestion
from ._epilogue import EPILOGUE_STEPS
from ._from_te import from_te
from ._library import DEFINITIONS
from ._library._definition import Choice, Definition, Factor, Key, Size, Subscripts
from ._library._quantised import quantised_types

_EXAMPLE = "dense:m=32,n=1000,k=2048"
_MOST_DIGITS = 18
_LEAST_FACTOR, _MOST_FACTOR = 1e-9, 1e9  # Sums of fp16 then stay well within the range of fp32.
# Seven digits spell the usual one. A softmax magnifies any more by the size of its scores.
_SAME_FACTOR = 1e-6


def parse_workload(
    text: str, dtype: str = DEFAULT_DTYPE, accumulate: str | None = None, out_dtype: str | None = None
) -> Operator:
    """The operator that `text` names, such as "dense:m=32,n=1000,k=2048"."""
    return _build(*check_workload(text, dtype, accumulate, out_dtype))


def check_workload(text: str, dtype: str, accumulate: str | None, out_dtype: str | None) -> tuple[str, Types]:
    """The workload's canonical spelling and its types. This builds nothing, and so is quick."""
    workload = read_workload(text)
    types = choose_types(dtype, accumulate, out_dtype)
    if workload.is_quantised:
        types = quantised_types(workload.keys, types, out_dtype is None)
    _check_types(workload, types)
    return workload.name, types


@functools.lru_cache(maxsize=256)
def _build(name: str, types: Types) -> Operator:
    workload = read_workload(name)
    inputs, output = tensor_expression(workload, types)
    return replace(from_te(output, dtype=types.operand, inputs=inputs, name=name), workload=workload)


def tensor_expression(workload: WorkloadSpec, types: Types) -> tuple[list[Any], Any]:
    """The placeholders and the output of a workload, in `tvm.te`."""
    from ._library._builder import TeBuilder

    builder = TeBuilder(types, workload.keys.get("combine", "and"))
    output = builder.finish(DEFINITIONS[workload.kind].build(workload.keys, builder), workload.epilogue)
    return builder.inputs, output


def _check_types(workload: WorkloadSpec, types: Types) -> None:
    if workload.keys.get("combine") == "xor" and types.operand != "bin1":
        raise InputError(f"combine=xor works on single bits, not on {types.operand}; use dtype bin1")
    if DEFINITIONS[workload.kind].floats_only and not TYPES[types.operand].is_float:
        raise InputError(f"{workload.kind} divides, which {types.operand} cannot; use a float dtype")
    if DEFINITIONS[workload.kind].is_chain and types.accumulate != (widest := ACCUMULATORS[types.operand][0]):
        raise InputError(f"{workload.kind} sums in {widest}; leave --accumulate out")
    for step in workload.epilogue:
        if EPILOGUE_STEPS[step].floats_only and not TYPES[types.output].is_float:
            raise InputError(
                f"{step} gives fractions, but the output is {types.output}; use a float out_dtype"
            )
        if EPILOGUE_STEPS[step].int8_only and (types.output != "int8" or step != workload.epilogue[-1]):
            raise InputError(
                f"{step} makes the int8 output; put it last, with an integer dtype and out_dtype int8"
            )


def read_workload(text: str) -> WorkloadSpec:
    """Check `text` and fill in its defaults."""
    if not isinstance(text, str):
        raise InputError(f"a workload is text such as {_EXAMPLE}, not a {type(text).__name__}")
    if len(text) > MOST_WORKLOAD_CHARACTERS:
        raise InputError(
            f"{quoted(text)} is too large; a workload has at most {MOST_WORKLOAD_CHARACTERS:,} characters"
        )
    name, _, rest = (part.strip() for part in text.lower().partition(":"))
    if name not in DEFINITIONS:
        if "=" in name or not name:
            raise InputError(
                f"{quoted(text)} does not start with an operator and a colon; write it as {_EXAMPLE}"
            )
        if "@" in rest:
            raise InputError(f"{quoted(name)} is an operator from a user's file; name that with --load")
        raise InputError(f"unknown operator {quoted(name)}; {suggestion(name, DEFINITIONS)}")
    definition = DEFINITIONS[name]
    given = split_pairs(rest, {key.name for key in definition.keys if isinstance(key, Subscripts)})
    keys = _keys(definition, given)
    for key_name in given:
        if key_name not in keys and key_name != "epilogue":
            raise InputError(
                f"{name} has no key {quoted(key_name)}; {suggestion(key_name, [*keys, 'epilogue'])}"
            )
    missing = [key.name for key in keys.values() if key.name not in given and _is_required(key)]
    if missing:
        raise InputError(
            f"{name} needs {', '.join(missing)}; add {','.join(f'{key}=...' for key in missing)}"
        )

    values: dict[str, object] = {}
    for key in keys.values():
        values[key.name] = (
            _value(key, given[key.name], values) if key.name in given else _default(key, values)
        )
    if definition.check:
        definition.check(values)
    epilogue = _epilogue(given.get("epilogue", "none"))
    pairs = [
        f"{key.name}={_spell(values[key.name])}"
        for key in keys.values()
        if values[key.name] != _default(key, values)
    ]
    if epilogue:
        pairs.append("epilogue=" + "+".join(epilogue))
    return WorkloadSpec(name, values, epilogue, f"{name}:{','.join(pairs)}")


def split_pairs(text: str, subscripts: set[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for pair in filter(None, map(str.strip, text.split(","))):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals and pair.isdecimal():
            raise InputError(
                f"{quoted(pair)} has no key; write 4096 without a comma, and a pair as stride=2x1"
            )
        if key in subscripts and equals and not value:
            raise InputError(
                f"{key}= is a scalar, but each tensor needs an axis; give it a letter of size 1, "
                "as in einsum:lhs=ik,rhs=k,out=i,i=1,k=128"
            )
        if not (key and equals and value) or "=" in value:
            raise InputError(
                f"{quoted(pair)} is no key=value pair; separate pairs by commas, as in {_EXAMPLE}"
            )
        if key in given:
            raise InputError(f"the key {quoted(key)} is given twice; keep one")
        given[key] = value
    return given


def _keys(definition: Definition, given: dict[str, str]) -> dict[str, Key]:
    """The definition's keys, with a size for each letter of its subscripts."""
    subscripts = [key for key in definition.keys if isinstance(key, Subscripts)]
    for key in subscripts:
        if not re.fullmatch("[a-z]+", given.get(key.name, "")):
            raise InputError(
                f"{definition.name} needs {key.name}, with a letter for each axis; "
                f"write it as {definition.name}:lhs=ik,rhs=jk,out=ij,i=32,j=64,k=128"
            )
    letters = sorted({letter for key in subscripts for letter in given[key.name]})
    return {key.name: key for key in (*subscripts, *map(Size, letters), *definition.keys)}


def _is_required(key: Key) -> bool:
    return not isinstance(key, Factor) and _default(key, {}) is None


def _default(key: Key, earlier: dict[str, object]) -> object:
    if isinstance(key, Factor):
        return key.usual(earlier)
    if isinstance(key, Size) and key.like:
        return earlier.get(key.like, key.like)
    if isinstance(key, Size):
        return (key.default,) * key.axes if key.axes else key.default
    return key.words[0] if isinstance(key, Choice) else None


def _value(key: Key, text: str, earlier: dict[str, object]) -> object:
    if isinstance(key, Subscripts):
        return text
    if isinstance(key, Factor):
        return _read_factor(key.name, text, key.usual(earlier))
    if isinstance(key, Choice):
        word = key.aliases.get(text, text)
        if word not in key.words:
            raise InputError(f"unknown {key.name} {quoted(text)}; use one of {', '.join(key.words)}")
        return word
    if not key.axes:
        return read_size(key, text)
    numbers = tuple(read_size(key, part.strip()) for part in text.split("x"))
    if len(numbers) not in (1, key.axes):
        raise InputError(
            f"{key.name} has {len(numbers)} values for {key.axes} axes; give one, or one for each"
        )
    return numbers * (key.axes // len(numbers))


def read_size(key: Size, text: str) -> int:
    if not re.fullmatch("[-+]?[0-9]+", text):
        raise InputError(f"{key.name} is {quoted(text)}, which is no whole number; write it in digits")
    if len(text) > _MOST_DIGITS or int(text) > key.maximum:
        raise InputError(f"{key.name} is {quoted(text)}, which is too large; use at most {key.maximum}")
    if int(text) < key.minimum:
        raise InputError(f"{key.name}={int(text)} is too small; use at least {key.minimum}")
    return int(text)


def _read_factor(name: str, text: str, usual: float) -> float:
    if not re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?", text):
        raise InputError(f"{name} is {quoted(text)}, which is no number; write it as 0.125 or 1e-3")
    if not _LEAST_FACTOR <= float(text) <= _MOST_FACTOR:
        raise InputError(
            f"{name} is {quoted(text)}; use a positive number, from {_LEAST_FACTOR:g} to {_MOST_FACTOR:g}"
        )
    return usual if math.isclose(float(text), usual, rel_tol=_SAME_FACTOR) else float(text)


def _epilogue(text: str) -> tuple[str, ...]:
    steps = () if text == "none" else tuple(step.strip() for step in text.split("+"))
    for step in steps:
        if step not in EPILOGUE_STEPS:
            raise InputError(f"unknown epilogue step {quoted(step)}; {suggestion(step, EPILOGUE_STEPS)}")
        if steps.count(step) > 1:
            raise InputError(f"the epilogue has {step} twice; keep one, or write the operator with tvm.te")
    return steps


def _spell(value: object) -> str:
    if isinstance(value, tuple):
        return str(value[0]) if len(set(value)) == 1 else "x".join(map(str, value))
    return str(value).removesuffix(".0")
