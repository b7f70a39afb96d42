"""Compiles one graph of `torch.compile(model, backend="amos")`."""

import copy
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ..core import AmosError, install_hint, one_line
from ..importers import AttentionMatch

try:
    import torch
except ImportError as error:
    raise AmosError(f"the back end needs PyTorch; {install_hint('torch')}") from error
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import unset_fake_temporarily

from ..hw_abstraction import ALIGNMENT_BYTES
from ..importers import Layer, LayerMatch, Network, Unsupported, find_matches, operator_name, value_of
from ..runtime import Kernel
from ..workers import usable_cores
from ._chain_call import ChainCall
from ._chains import chained, dependent_kernels
from ._frozen import hoist_constants, is_constant, mark_weights
from ._kernel_call import KernelCall, has_symbolic_sizes
from ._numerics import allows_tf32, operand_type, spreading_note, spreads_infinities, zero_filling_knobs
from ._options import BackendOptions
from ._projections import merge_projections
from ._race import require_a_sum, require_a_win
from ._rewrite import hint, rewrite
from ._supply import KernelRequest, SuppliedKernel, supply, time_limit

# Where chains are to be timed, the searches get this share of the option `time`, and the chains end at this multiple.
_SEARCH_SHARE, _CHAINS_END_FACTOR = 0.9, 1.15
_SECOND_ROUND_SHARE = 0.2


class _Layers(NamedTuple):
    supplied: dict[KernelRequest, SuppliedKernel]
    dependent: list[KernelRequest]  # those with a dependent launch
    spreading: list[str]  # the names of those that may spread an infinity


def compile_graph(graph: Any, example_inputs: Sequence[Any], options: BackendOptions) -> Callable[..., Any]:
    if torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in example_inputs):
        network = Network()
        network.skip("", "the whole graph", "it needs gradients; call the model under torch.no_grad()")
        _report(network, _Layers({}, [], []), options, 0.0)
        return graph.forward
    if options.inductor is None:
        options = replace(options, inductor=any(getattr(each, "is_cuda", False) for each in example_inputs))
    given = [*graph.parameters(), *graph.buffers(), *example_inputs]  # as the traced graph will take them
    are_parameters = [isinstance(each, torch.nn.Parameter) for each in given]
    compiler = partial(_compile, options=options, are_parameters=are_parameters)
    return aot_autograd(fw_compiler=compiler)(graph, example_inputs)


def _compile(
    module: Any, example_inputs: Sequence[Any], options: BackendOptions, are_parameters: Sequence[bool]
) -> Callable[[list[Any]], Any]:
    needs_static_inputs = options.frozen or options.inductor
    static_inputs = TracingContext.get().fw_metadata.static_input_indices if needs_static_inputs else []
    matches = find_matches(module.graph, Network())
    if options.frozen:
        mark_weights(module.graph, matches, static_inputs, are_parameters)
    # PyTorch has one tf32 setting for products, and one for convolutions.
    kinds = {match.recipe.window is not None for match in matches if match.type_name == "float32"}
    first_forward = _forward(module, example_inputs, static_inputs, options)
    forwards = {tuple(map(allows_tf32, kinds)): first_forward}

    def current_forward() -> Callable[..., Any]:
        """Dynamo does not guard all of those settings, so each call reads the ones that its layers follow."""
        settings = tuple(map(allows_tf32, kinds))
        if settings not in forwards:  # It is too late for Inductor, whose guards Dynamo would not see.
            forwards[settings] = _forward(
                module, example_inputs, static_inputs, replace(options, inductor=False)
            )
        return forwards[settings]

    def run(arguments: list[Any]) -> Any:
        return (current_forward() if kinds else first_forward)(*arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _forward(
    traced: Any, example_inputs: Sequence[Any], static_inputs: Sequence[int], options: BackendOptions
) -> Callable[..., Any]:
    started = time.perf_counter()
    module, network = torch.fx.GraphModule(traced, copy.deepcopy(traced.graph)), Network()
    if options.frozen:
        found = find_matches(module.graph, Network(), partial(_can_fuse, options=options))
        merge_projections(module.graph, {node for match in found if match.is_chain for node in match.nodes})
    layers = _put_in_our_layers(module, network, options)
    constants = hoist_constants(module) if options.frozen else None
    seconds, forward, rest = time.perf_counter() - started, module.forward, "eager"
    if options.inductor:
        from ._inductor import compile_rest

        inputs = [*example_inputs, *(constants.compute(example_inputs) if constants else ())]
        static_inputs = [*static_inputs, *range(len(example_inputs), len(inputs))]
        mode = options.inductor if isinstance(options.inductor, str) else "default"
        try:
            forward, rest = compile_rest(module, inputs, mode, static_inputs), "inductor"
        except Exception as error:  # It needs Triton for a GPU, and a C++ compiler for the CPU.
            network.note(f"Inductor failed, so eager PyTorch runs the rest: {one_line(error)}")
    _report(network, layers, options, seconds, rest)
    return (lambda *arguments: forward(*arguments, *constants(arguments))) if constants else forward


def _can_fuse(chain: LayerMatch, options: BackendOptions) -> bool:
    """Attention over a growing cache would need a new kernel for each token."""
    tensor = value_of(chain.operands[0])
    has_a_card = tensor.is_cuda or (tensor.is_cpu and options.emulate is not None)
    may_grow = isinstance(chain, AttentionMatch) and has_symbolic_sizes(chain)
    return has_a_card and chain.type_name in ("float16", "bfloat16") and not may_grow


def _choose_layers(
    graph: Any, network: Network, options: BackendOptions, declined: Container[Any] = ()
) -> tuple[list[tuple[LayerMatch, KernelRequest]], dict[KernelRequest, SuppliedKernel]]:
    """The layers that we take, and their kernels. No chain starts at a node that has been declined."""
    wanted: list[tuple[LayerMatch, KernelRequest]] = []
    for match in find_matches(
        graph, network, lambda each: each.nodes[0] not in declined and _can_fuse(each, options)
    ):
        try:
            wanted.append((match, _request(match, options)))
        except Unsupported as reason:
            _leave(match, network, str(reason))
    chain = chained(graph, wanted) if options.dependent_launch else []
    has_chains = any(each.device.startswith("cuda") for each in chain)
    search_seconds = _SEARCH_SHARE * options.time if options.time and has_chains else options.time
    with unset_fake_temporarily():
        supplied = supply((request for _, request in wanted), replace(options, time=search_seconds))
        found = {request: each for request, each in supplied.items() if isinstance(each, SuppliedKernel)}
        taken = [
            (match, each)
            for match, each in wanted
            if _is_taken(match, each, supplied[each], network, options)
        ]
    kept = {match.nodes[0] for match, _ in taken}
    lost = [match for match, _ in wanted if match.is_chain and match.nodes[0] not in kept]
    if declined or not any(operator_name(node) in ("mm", "bmm") for match in lost for node in match.nodes):
        return taken, found
    # The products of a chain that has lost may still win one by one.
    network.skipped.clear()
    network.note(f"The layer {lost[0].name!r} and {len(lost) - 1} more were not faster as one kernel each.")
    later = replace(options, time=options.time and options.time * _SECOND_ROUND_SHARE)
    taken, more = _choose_layers(graph, network, later, {match.nodes[0] for match in lost})
    return taken, more | found


def _put_in_our_layers(module: Any, network: Network, options: BackendOptions) -> _Layers:
    chains_limit = time_limit(options, time.perf_counter(), _CHAINS_END_FACTOR)
    taken, found = _choose_layers(module.graph, network, options)
    chain = chained(module.graph, taken) if options.dependent_launch else []
    dependent = dependent_kernels(chain, found, chains_limit, options.progress)
    kernels = {request: each.kernel for request, each in found.items()} | dependent

    calls: list[tuple[LayerMatch, KernelCall]] = []
    spreading: list[str] = []
    for match, request in taken:
        kernel_for = partial(_kernel_for, kernels, options, request)
        origin = (request, options.db, request in dependent)
        call = (ChainCall if match.is_chain else KernelCall)(
            f"amos_layer_{len(calls)}", match, kernel_for, origin
        )
        calls.append((match, call))
        network.layers.append(Layer(match.name, request.workload, request.dtype))
        if spreads_infinities(match, request, found[request].stored.winner.schedule):
            spreading.append(match.name)
    if spreading:
        network.note(spreading_note(spreading))
    rewrite(module.graph, calls)
    module.recompile()
    return _Layers(found, list(dependent), spreading)


def _is_taken(
    match: LayerMatch,
    request: KernelRequest,
    supplied: SuppliedKernel | AmosError,
    network: Network,
    options: BackendOptions,
) -> bool:
    try:
        if isinstance(supplied, AmosError):
            raise Unsupported(supplied)
        if options.inductor and options.only_wins and supplied.latency_source == "measured":
            require_a_win(match, supplied.kernel, supplied.stored.device.name)
    except Unsupported as reason:
        _leave(match, network, str(reason))
        return False
    return True


def _request(match: LayerMatch, options: BackendOptions) -> KernelRequest:
    if match.is_chain:
        return KernelRequest(match.workload(hint), operand_type(match, is_cpu=False), _device(match, options))
    is_cpu = options.cpu and value_of(match.nodes[0]).is_cpu
    workload, dtype = match.workload(hint), operand_type(match, is_cpu)
    if is_cpu:
        threads = min(torch.get_num_threads(), usable_cores())
        request = KernelRequest(workload, dtype, "cpu", threads, is_constant(match.operands[1]))
    else:
        device = _device(match, options)
        request = KernelRequest(workload, dtype, device, frozen=_is_worth_packing_once(match))
        if options.contain_infinities is not False:
            request = request._replace(keeps_groups_apart="merge" in zero_filling_knobs(match, request))
    if options.inductor and options.only_wins:
        require_a_sum(match)
    if options.contain_infinities and zero_filling_knobs(match, request):
        raise Unsupported("our kernel could spread an infinity as NaN, and contain_infinities is set")
    return request


def _is_worth_packing_once(match: LayerMatch) -> bool:
    """A GPU reads aligned rows of weights as they lie, and each size would keep a packed copy of its own."""
    weights = value_of(match.operands[1])
    if not (weights.is_cuda and is_constant(match.operands[1])) or has_symbolic_sizes(match):
        return False
    row_lengths = weights.shape[1:2] if match.recipe.window else weights.shape[-2:]
    # Rows of one element are a depthwise filter's, which the CUDA cores read in place.
    return any(length > 1 and length * weights.element_size() % ALIGNMENT_BYTES for length in row_lengths)


def _kernel_for(
    kernels: dict[KernelRequest, Kernel], options: BackendOptions, traced: KernelRequest, workload: str
) -> Kernel:
    """A graph with symbolic sizes meets new ones as it runs. They never start a search."""
    request = traced._replace(workload=workload)
    if request not in kernels:
        (result,) = supply([request], replace(options, trials=0, progress=False)).values()
        if isinstance(result, AmosError):
            raise result
        kernels[request] = result.kernel
    return kernels[request]


def _device(match: LayerMatch, options: BackendOptions) -> str:
    device = value_of(match.operands[0]).device
    if device.type == "cuda" and torch.version.hip is None:
        return f"cuda:{device.index}"
    if device.type == "cpu" and options.emulate:
        return options.emulate
    hint_for_cpu = "; the option cpu=True takes layers on the CPU" * (device.type == "cpu")
    raise Unsupported(f"its tensors are not on an NVIDIA GPU{hint_for_cpu}")


def _leave(match: LayerMatch, network: Network, reason: str) -> None:
    network.skip(match.name, operator_name(match.nodes[0]), reason)


def _report(
    network: Network, layers: _Layers, options: BackendOptions, seconds: float, rest: str = "eager"
) -> None:
    summary: dict[str, Any] = network.to_dict()
    summary |= {"seconds": seconds, "spreads_infinities": layers.spreading, "rest": rest}
    by_workload = {request[:2]: request for request in layers.supplied}
    for row in summary["workloads"]:
        request = by_workload[row["workload"], row["dtype"]]
        each = layers.supplied[request]
        row |= {"origin": each.origin, "latency_us": each.stored.winner.latency_us}
        row |= {"latency_source": each.latency_source, "dependent_launch": request in layers.dependent}
    if options.summary:
        options.summary(summary)
