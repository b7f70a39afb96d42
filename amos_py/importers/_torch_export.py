"""The workloads of a PyTorch model, through torch.export."""

import gc
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from types import FrameType, FunctionType, ModuleType
from typing import Any

import torch

from ..core import InputError
from ._aten import find_matches
from ._matches import operator_name, value_of
from ._network import Dims, ExampleInputs, Layer, Network, Unsupported, check_dims, require_dims
from ._quantised_products import QuantisedRecipe
from ._saved_program import load_graph

_COMPOSITE = "CompositeImplicitAutograd"
_MOST_CAUSE_CHARACTERS = 200


def read_saved_program(path: str, dtype: str | None, dims: Dims, default_dtype: str) -> Network:
    try:
        program = load_graph(path)
    except InputError:
        raise
    except Exception as error:
        cause = f"PyTorch {torch.__version__} cannot read it ({_first_line(error)})"
        raise InputError(f"{cause}; export it again") from error
    return read_module(program, None, dtype, dims, default_dtype)


def read_module(
    model: Any, example_inputs: ExampleInputs | None, dtype: str | None, dims: Dims, default_dtype: str
) -> Network:
    graph, input_names = _functional_graph(model, example_inputs)
    symbols = _symbols(graph, input_names)
    check_dims(dims, symbols)
    require_dims([name for name in symbols if name not in dims])

    def evaluate(size: Any) -> int | None:
        value = size.node.expr.subs({symbol: dims[name] for name, symbol in symbols.items()})
        return int(value) if value.is_number else None

    network = Network(default_dtype=default_dtype)
    for match in find_matches(graph, network, lambda chain: network.fuses_chains(chain.type_name, dtype)):
        try:
            workload, recipe = match.workload(evaluate), match.recipe
            if isinstance(recipe, QuantisedRecipe):
                network.add(Layer(match.name, workload, recipe.dtype, out_dtype=recipe.out_dtype))
            else:
                network.add_from_model(match.name, workload, match.type_name, dtype)
        except Unsupported as error:
            network.skip(match.name, operator_name(match.nodes[0]), str(error))
    return network


def _functional_graph(model: Any, example_inputs: Any) -> tuple[Any, dict[str, str]]:
    """Return the graph in the operators that a back end gets, and the name that each input was exported under."""
    is_exported = isinstance(model, torch.export.ExportedProgram)
    if not is_exported and not isinstance(model, torch.nn.Module):
        raise InputError(
            f"it is a {type(model).__name__}; give a file, a torch.nn.Module or an ExportedProgram"
        )
    if isinstance(model, torch.jit.ScriptModule):
        raise InputError(
            "it is TorchScript, which torch.export cannot trace; give the module that it came from"
        )
    if is_exported != (example_inputs is None):
        raise InputError("give `example_inputs` with a module, and none with an exported program")
    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            if not is_exported:
                model = _export(model, example_inputs)
            functional = model.run_decompositions(_decompositions(model.graph))
    except Exception as error:
        raise InputError(f"torch.export cannot trace it: {_first_line(error)}") from error
    # Tracing again names the inputs after their containers, which in a saved program are not the author's.
    new, old = (each.graph_signature.user_inputs for each in (functional, model))
    return functional.graph, dict(zip(new, old, strict=True))


def _decompositions(graph: Any) -> dict[Any, Any]:
    rules = {
        operator: rule
        for operator, rule in torch.export.default_decompositions().items()
        if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), _COMPOSITE)
    }
    # A GPU runs attention over heads fused, but on the meta device it would fall apart into products.
    attention = torch.ops.aten.scaled_dot_product_attention.default
    results = [value_of(node) for node in graph.find_nodes(op="call_function", target=attention)]
    if results and all(each.is_meta and each.dim() == 4 for each in results):
        rules.pop(attention, None)
    return rules


def _export(model: Any, inputs: Any) -> Any:
    inputs = [inputs] if isinstance(inputs, torch.Tensor) else inputs
    arguments, keywords = ((), dict(inputs)) if isinstance(inputs, Mapping) else (tuple(inputs), {})
    # Export refuses a result of a class that it does not know, such as a decoder's cache.
    with model.register_forward_hook(lambda module, given, result: tuple(_tensors_in(result))):
        return torch.export.export(model, arguments, keywords, strict=False)


def _tensors_in(result: Any) -> Iterator[torch.Tensor]:
    """Find the tensors in any container, since a layer whose output is missed is dropped as dead code."""
    pending, seen = [result], {}
    while pending:
        value = pending.pop()
        if id(value) in seen or isinstance(value, type | ModuleType | FrameType):
            continue
        seen[id(value)] = value
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, FunctionType):  # a function's globals are left out
            pending += [value.__closure__, value.__defaults__, value.__kwdefaults__]
        elif not isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
            pending += gc.get_referents(value)


def _symbols(graph: Any, input_names: Mapping[str, str]) -> dict[str, Any]:
    """Export forgets the names of dynamic sizes, so each goes by the input and axis where it first stands."""
    names: dict[Any, str] = {}
    for node in graph.find_nodes(op="placeholder"):
        name = input_names.get(node.name, node.name)
        for axis, size in enumerate(getattr(value_of(node), "shape", ())):
            if isinstance(size, torch.SymInt):
                for symbol in size.node.expr.free_symbols:
                    names.setdefault(symbol, f"{name}.{axis}" if size.node.expr == symbol else str(symbol))
    return {name: symbol for symbol, name in names.items()}


def _first_line(error: Exception) -> str:
    line = str(error).strip().partition("\n")[0]
    return textwrap.shorten(line, _MOST_CAUSE_CHARACTERS, placeholder=" ...") or type(error).__name__
