"""A .pt2 file, read for its graph alone.

torch.export.load would unpickle the weights, constants and sample inputs, and load any compiled library.
Only shapes are needed here, so those parts stay unopened, and the weights of a large model cost nothing.
"""

import json
import re
import zipfile
from collections.abc import Callable
from typing import Any

import torch
from torch._export.serde import serialize

from ...core._errors import InputError
from ...core._limits import MOST_GRAPH_BYTES
from ...core._reading import require_size
from ._aten import value_of
from ._network import require_node_count

_GRAPH = re.compile(r"([^/]+/)?models/model\.json|serialized_exported_program\.json")  # the second to 2.7


def load_graph(path: str) -> Any:
    """An ExportedProgram whose weights have their shapes and types, and no values."""
    with zipfile.ZipFile(path) as archive:
        member = next((each for each in archive.infolist() if _GRAPH.fullmatch(each.filename)), None)
        if member is None:
            raise InputError("it holds no exported program; write one with torch.export.save")
        require_size("its graph", member.file_size, MOST_GRAPH_BYTES)
        with archive.open(member) as file:
            text = file.read(member.file_size)
    module = json.loads(text)["graph_module"]
    require_node_count(len(module["graph"]["nodes"]))
    inputs = [pair for each in module["signature"]["input_specs"] for pair in each.items()]
    if any(kind == "custom_obj" for kind, _ in inputs):
        raise InputError(
            "it holds a pickled object, whose loading runs code; if you trust the file, "
            "give amos.workloads the result of torch.export.load"
        )
    weights = [(kind, spec) for kind, spec in inputs if kind in ("parameter", "buffer", "tensor_constant")]
    # PyTorch insists on a tensor for each name. Their true forms are known once it has read the graph.
    blanks: Any = _sorted_into_tables(weights, lambda name: torch.zeros(()))
    program = serialize.deserialize(serialize.SerializedArtifact(text, *blanks, b""))
    forms = {node.name: value_of(node) for node in program.graph.find_nodes(op="placeholder")}
    state, constants = _sorted_into_tables(weights, forms.__getitem__)
    program.state_dict.update(state)
    program.constants.update(constants)
    return program


def _sorted_into_tables(
    weights: list[tuple[str, Any]], tensor_for: Callable[[str], Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A program's state, and its constants."""
    state, constants = {}, {}
    for kind, spec in weights:
        name, tensor = spec[f"{kind}_name"], tensor_for(spec["arg"]["name"])
        if kind == "parameter":
            state[name] = torch.nn.Parameter(tensor, tensor.requires_grad)
        elif spec.get("persistent"):
            state[name] = tensor
        else:
            constants[name] = tensor
    return state, constants
