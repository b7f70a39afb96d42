"""The workloads of a PyTorch model, through torch.export."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch

from ...core._errors import InputError
from ._aten import find_matches, operator_name, value_of
from ._network import Dims, Network, Unsupported, check_dims, require_dims
from ._saved_program import load_graph

_COMPOSITE = "CompositeImplicitAutograd"


def read_saved_program(path: str, dtype: str | None, dims: Dims) -> Network:
    try:
        program = load_graph(path)
    except InputError:
        raise
    except Exception as error:
        cause = f"PyTorch {torch.__version__} cannot read it ({_first_line(error)})"
        raise InputError(f"{cause}; export it again") from error
    return read_module(program, None, dtype, dims)


def read_module(model: Any, example_inputs: Sequence[Any] | None, dtype: str | None, dims: Dims) -> Network:
    graph = _functional_graph(model, example_inputs)
    symbols = _symbols(graph)
    check_dims(dims, symbols)
    require_dims([name for name in symbols if name not in dims])

    def evaluate(size: Any) -> int | None:
        value = size.node.expr.subs({symbol: dims[name] for name, symbol in symbols.items()})
        return int(value) if value.is_number else None

    network = Network()
    for match in find_matches(graph, network):
        try:
            network.add_from_model(match.name, match.workload(evaluate), match.type_name, dtype)
        except Unsupported as error:
            network.skip(match.name, operator_name(match.nodes[0]), str(error))
    return network


def _functional_graph(model: Any, example_inputs: Any) -> Any:
    """With the operators that torch.compile hands a back end."""
    is_exported = isinstance(model, torch.export.ExportedProgram)
    if not is_exported and not isinstance(model, torch.nn.Module):
        raise InputError(
            f"it is a {type(model).__name__}; give a file, a torch.nn.Module or an ExportedProgram"
        )
    if is_exported != (example_inputs is None):
        raise InputError("give `example_inputs` with a module, and none with an exported program")
    composite = {
        operator: rule
        for operator, rule in torch.export.default_decompositions().items()
        if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), _COMPOSITE)
    }
    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            if not is_exported:
                inputs = [example_inputs] if isinstance(example_inputs, torch.Tensor) else example_inputs
                model = torch.export.export(model, tuple(inputs))
            return model.run_decompositions(composite).graph
    except Exception as error:
        raise InputError(f"torch.export cannot trace it: {_first_line(error)}") from error


def _symbols(graph: Any) -> dict[str, Any]:
    """Export forgets the names of dynamic sizes, so each goes by the input and axis where it first stands."""
    names: dict[Any, str] = {}
    for node in graph.find_nodes(op="placeholder"):
        for axis, size in enumerate(getattr(value_of(node), "shape", ())):
            if isinstance(size, torch.SymInt):
                for symbol in size.node.expr.free_symbols:
                    names.setdefault(
                        symbol, f"{node.name}.{axis}" if size.node.expr == symbol else str(symbol)
                    )
    return {name: symbol for symbol, name in names.items()}


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
