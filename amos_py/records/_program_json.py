"""A program's launch description as JSON. The field names are part of the records' format."""

import json
from dataclasses import asdict
from typing import Any

from ..core import Tensor
from ..ir import Launch, Program, Scratch, TensorMap

_LATER_DEFAULTS = (
    ("rounds_to_tf32", False),
    ("frozen", ()),
    ("is_dependent", False),
    ("holds_fields", False),
)


def description_to_json(program: Program) -> str:
    """The description holds everything but the source."""
    fields = asdict(program, dict_factory=_without_later_defaults)
    del fields["source"]
    return json.dumps(fields, separators=(",", ":"))


def program_from_json(description: str, source: str) -> Program:
    """An unknown field raises TypeError, since this version could not launch that program rightly."""
    fields = json.loads(description, object_hook=_with_tuples)
    fields["inputs"] = tuple(Tensor(**tensor) for tensor in fields["inputs"])
    fields["output"] = Tensor(**fields["output"])
    fields["scratch"] = tuple(Scratch(**buffer) for buffer in fields["scratch"])
    fields["launches"] = tuple(_launch(launch) for launch in fields["launches"])
    return Program(source=source, **fields)


def _without_later_defaults(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Earlier releases can then still read every program that they could launch."""
    return {name: value for name, value in fields if (name, value) not in _LATER_DEFAULTS}


def _launch(fields: dict[str, Any]) -> Launch:
    arguments = tuple(each if isinstance(each, str) else TensorMap(**each) for each in fields["arguments"])
    return Launch(**{**fields, "arguments": arguments})


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()}
