"""Compiles one graph of `torch.compile(model, backend="amos")`."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ..core import AmosError, install_hint, one_line

try:
    import torch
except ImportError as error:
    raise AmosError(f"the back end needs PyTorch; {install_hint('torch')}") from error
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import unset_fake_temporarily

from ..hw_abstraction import ALIGNMENT_BYTES
from ..importers import (
    AttentionMatch,
    GatedMatch,
    Layer,
    LayerMatch,
    Network,
    QuantisedRecipe,
    Unsupported,
    find_matches,
    operator_name,
    value_of,
)
from ..ir import choose_types
from ..runtime import Kernel
from ..workers import usable_cores
from ._chain_call import ChainCall
from ._chain_race import Part, require_a_clear_win
from ._dependent import chained, dependent_kernels
from ._frozen import hoist_constants, is_constant, mark_weights
from ._kernel_call import KernelCall, has_symbolic_sizes
from ._numerics import allows_tf32, operand_type, spreading_note, spreads_infinities, zero_filling_knobs
from ._options import BackendOptions
from ._projections import merge_projections
from ._quantised_call import QuantisedCall
from ._race import require_a_sum, require_a_win
from ._rewrite import hint, rewrite
from ._supply import KernelRequest, SuppliedKernel, supply, time_limit

# Where dependent launches are to be timed, the searches get this share of `time`, and that ends at this multiple.
_SEARCH_SHARE, _TIMING_END_FACTOR = 0.9, 1.15

_Wanted = list[tuple[LayerMatch, KernelRequest]]
_Supplied = dict[KernelRequest, SuppliedKernel | AmosError]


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


def _put_in_our_layers(module: Any, network: Network, options: BackendOptions) -> _Layers:
    graph, timing_limit = module.graph, time_limit(options, time.perf_counter(), _TIMING_END_FACTOR)
    winners, supplied = _try_chains(graph, network, options)

    def has_won(chain: LayerMatch) -> bool:
        return chain.nodes[0].name in winners and winners[chain.nodes[0].name] == _request(chain, options)

    if options.frozen:
        gated = [each for each in find_matches(graph, Network(), has_won) if isinstance(each, GatedMatch)]
        merge_projections(graph, {node for match in gated for node in match.nodes})
    wanted = _with_requests(find_matches(graph, network, has_won), network, options)
    rest = [each for each in wanted if each[1] not in supplied]
    supplied |= _kernels_of(graph, rest, replace(options, trials=0) if supplied else options)
    with unset_fake_temporarily():
        taken = [
            (match, each)
            for match, each in wanted
            if match.is_chain or _is_taken(match, supplied[each], network, options)
        ]
    found = {request: each for _, request in wanted if isinstance(each := supplied[request], SuppliedKernel)}
    neighbours = chained(graph, taken) if options.dependent_launch else []
    dependent = dependent_kernels(neighbours, found, timing_limit, options.progress)
    kernels = {request: each.kernel for request, each in found.items()} | dependent

    calls: list[tuple[LayerMatch, KernelCall]] = []
    spreading: list[str] = []
    for match, request in taken:
        kernel_for = partial(_kernel_for, kernels, options, request)
        origin = (request, options.db, request in dependent)
        call_type: type[KernelCall] = (
            QuantisedCall if isinstance(match.recipe, QuantisedRecipe) else KernelCall
        )
        call_type = ChainCall if match.is_chain else call_type
        calls.append((match, call_type(f"amos_layer_{len(calls)}", match, kernel_for, origin)))
        network.layers.append(Layer(match.name, request.workload, request.dtype, out_dtype=request.out_dtype))
        if spreads_infinities(match, request, found[request].stored.winner.schedule):
            spreading.append(match.name)
    if spreading:
        network.note(spreading_note(spreading))
    rewrite(graph, calls)
    module.recompile()
    return _Layers(found, list(dependent), spreading)


def _may_fuse(chain: LayerMatch, options: BackendOptions) -> bool:
    tensor = value_of(chain.operands[0])
    has_a_card = (tensor.is_cuda and torch.version.hip is None) or (tensor.is_cpu and options.emulate)
    if not options.chains or not has_a_card or chain.type_name not in ("float16", "bfloat16"):
        return False
    if has_symbolic_sizes(chain):
        # No race sees the later sizes, and attention over a growing cache would need a kernel for each token.
        return options.chains == "all" and isinstance(chain, GatedMatch)
    # Where PyTorch multiplies in fp32, our weights would be rounded more than its are.
    return options.chains == "all" or not isinstance(chain, AttentionMatch) or not chain.is_widened


def _try_chains(
    graph: Any, network: Network, options: BackendOptions
) -> tuple[dict[str, KernelRequest], _Supplied]:
    """The chains that beat what would run in their place, by their first nodes, and the kernels of both sides."""

    def chains_in(each: Any) -> list[LayerMatch]:
        found = find_matches(each, Network(), partial(_may_fuse, options=options))
        return [match for match in found if match.is_chain]

    if not options.chains or not (candidates := chains_in(graph)):
        return {}, {}
    # Merging hides a gated layer, and may put the tensors of attention side by side.
    unfused = torch.fx.GraphModule(graph.owning_module, copy.deepcopy(graph)).graph
    merged = merge_projections(unfused) if options.frozen else {}
    attention = [each for each in chains_in(unfused) if isinstance(each, AttentionMatch)]
    gated = [each for each in candidates if isinstance(each, GatedMatch)]
    chains = _with_requests([*attention, *gated], network, options)
    if not chains:
        return {}, {}
    matches = find_matches(unfused, Network())
    layers = _with_requests(matches, Network(), options)
    supplied = _kernels_of(unfused, [*layers, *chains], options)
    requests = {match.nodes[0]: request for match, request in layers}

    def part(match: LayerMatch) -> Part:
        own = supplied[requests[match.nodes[0]]] if match.nodes[0] in requests else None
        is_ours = isinstance(own, SuppliedKernel) and _is_taken(match, own, Network(), options)
        return Part(match, own.kernel if isinstance(own, SuppliedKernel) and is_ours else None)

    winners = {}
    for chain, request in chains:
        own, names = supplied[request], {merged.get(node.name, node.name) for node in chain.nodes}
        try:
            if isinstance(own, AmosError):
                raise Unsupported(own)
            if options.only_wins and own.latency_source == "measured":
                with unset_fake_temporarily():
                    parts = [part(match) for match in matches if match.nodes[0].name in names]
                    require_a_clear_win(chain, own.kernel, parts, own.stored.device.name)
            winners[chain.nodes[0].name] = request
        except Unsupported as reason:
            network.note(f"{request.workload} is not fused: {reason}.")
    return winners, supplied


def _with_requests(matches: Sequence[LayerMatch], network: Network, options: BackendOptions) -> _Wanted:
    wanted = []
    for match in matches:
        try:
            wanted.append((match, _request(match, options)))
        except Unsupported as reason:
            _leave(match, network, str(reason))
    return wanted


def _kernels_of(graph: Any, wanted: _Wanted, options: BackendOptions) -> _Supplied:
    neighbours = chained(graph, wanted) if options.dependent_launch else []
    has_launches_to_time = any(each.device.startswith("cuda") for each in neighbours)
    seconds = _SEARCH_SHARE * options.time if options.time and has_launches_to_time else options.time
    with unset_fake_temporarily():
        return supply((request for _, request in wanted), replace(options, time=seconds))


def _is_taken(
    match: LayerMatch, supplied: SuppliedKernel | AmosError, network: Network, options: BackendOptions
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
    is_cpu = options.cpu and not match.is_chain and value_of(match.nodes[0]).is_cpu
    # The device comes first, since no change of type helps a layer that lies elsewhere.
    device = "cpu" if is_cpu else _device(match, options)
    if match.is_chain:
        return KernelRequest(match.workload(hint), operand_type(match, is_cpu=False), device)
    if isinstance(recipe := match.recipe, QuantisedRecipe):
        if is_cpu:
            raise Unsupported("its operands have 8 bits, and the back end takes those only on a GPU")
        return KernelRequest(match.workload(hint), recipe.dtype, device, out_dtype=recipe.out_dtype)
    workload, dtype = match.workload(hint), operand_type(match, is_cpu)
    if is_cpu:
        threads = min(torch.get_num_threads(), usable_cores())
        request = KernelRequest(workload, dtype, device, threads, is_constant(match.operands[1]))
    else:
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
    by_workload = {
        (each.workload, choose_types(each.dtype, None, each.out_dtype)): each for each in layers.supplied
    }
    for row in summary["workloads"]:
        request = by_workload[row["workload"], choose_types(row["dtype"], None, row["out_dtype"])]
        each = layers.supplied[request]
        row |= {"origin": each.origin, "latency_us": each.stored.winner.latency_us}
        row |= {"latency_source": each.latency_source, "dependent_launch": request in layers.dependent}
    if options.summary:
        options.summary(summary)
