"""Compiles one graph of `torch.compile(model, backend="amos")`."""

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..core import AmosError, install_hint, one_line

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
from ._frozen import hoist_constants, is_constant, mark_weights
from ._kernel_call import KernelCall, has_symbolic_sizes
from ._numerics import allows_tf32, operand_type, spreading_note, spreads_infinities, zero_filling_knobs
from ._options import BackendOptions
from ._projections import merge_projections
from ._race import require_a_sum, require_a_win
from ._rewrite import hint, rewrite
from ._supply import KernelRequest, SuppliedKernel, supply


def compile_graph(graph: Any, example_inputs: Sequence[Any], options: BackendOptions) -> Callable[..., Any]:
    if torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in example_inputs):
        network = Network()
        network.skip("", "the whole graph", "it needs gradients; call the model under torch.no_grad()")
        _report(network, {}, options, 0.0)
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
        merge_projections(module.graph)
    found, spreading = _put_in_our_layers(module, network, options)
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
    _report(network, found, options, seconds, spreading, rest)
    return (lambda *arguments: forward(*arguments, *constants(arguments))) if constants else forward


def _put_in_our_layers(
    module: Any, network: Network, options: BackendOptions
) -> tuple[dict[KernelRequest, SuppliedKernel], list[str]]:
    """Give the kernels, and the names of the layers that may spread an infinity."""
    wanted: list[tuple[LayerMatch, KernelRequest]] = []
    for match in find_matches(module.graph, network):
        try:
            wanted.append((match, _request(match, options)))
        except Unsupported as reason:
            _leave(match, network, str(reason))
    with unset_fake_temporarily():
        supplied = supply((request for _, request in wanted), options)
    found = {request: each for request, each in supplied.items() if isinstance(each, SuppliedKernel)}
    kernels = {request: each.kernel for request, each in found.items()}

    calls: list[tuple[LayerMatch, KernelCall]] = []
    spreading: list[str] = []
    for match, request in wanted:
        try:
            if request not in found:
                raise Unsupported(supplied[request])
            if options.inductor and options.only_wins and found[request].latency_source == "measured":
                with unset_fake_temporarily():
                    require_a_win(match, found[request].alone, request.evaluator().device.name)
        except Unsupported as reason:
            _leave(match, network, str(reason))
            continue
        kernel_for = partial(_kernel_for, kernels, options, request)
        calls.append(
            (match, KernelCall(f"amos_layer_{len(calls)}", match, kernel_for, (request, options.db)))
        )
        network.layers.append(Layer(match.name, request.workload, request.dtype))
        if spreads_infinities(match, request, found[request].schedule):
            spreading.append(match.name)
    if spreading:
        network.note(spreading_note(spreading))
    rewrite(module.graph, calls)
    module.recompile()
    return found, spreading


def _request(match: LayerMatch, options: BackendOptions) -> KernelRequest:
    is_cpu = options.cpu and value_of(match.nodes[0]).is_cpu
    workload, dtype = match.workload(hint), operand_type(match, is_cpu)
    if is_cpu:
        threads = min(torch.get_num_threads(), usable_cores())
        request = KernelRequest(workload, dtype, "cpu", threads, is_constant(match.operands[1]))
    else:
        device = _device(match, options)
        request = KernelRequest(workload, dtype, device, frozen=_is_worth_packing_once(match))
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
    return any(length * weights.element_size() % ALIGNMENT_BYTES for length in row_lengths)


def _kernel_for(
    kernels: dict[KernelRequest, Kernel], options: BackendOptions, traced: KernelRequest, workload: str
) -> Kernel:
    """A graph with symbolic sizes meets new ones as it runs. They never start a search."""
    request = traced._replace(workload=workload)
    if request not in kernels:
        (result,) = supply(
            [request], replace(options, trials=0, dependent_launch=False, progress=False)
        ).values()
        if isinstance(result, AmosError):
            raise result
        kernels[request] = result.kernel
    return kernels[request]


def _device(match: LayerMatch, options: BackendOptions) -> str:
    device = value_of(match.nodes[0]).device
    if device.type == "cuda" and torch.version.hip is None:
        return f"cuda:{device.index}"
    if device.type == "cpu" and options.emulate:
        return options.emulate
    hint_for_cpu = "; the option cpu=True takes layers on the CPU" * (device.type == "cpu")
    raise Unsupported(f"its tensors are not on an NVIDIA GPU{hint_for_cpu}")


def _leave(match: LayerMatch, network: Network, reason: str) -> None:
    network.skip(match.name, operator_name(match.nodes[0]), reason)


def _report(
    network: Network,
    found: Mapping[KernelRequest, SuppliedKernel],
    options: BackendOptions,
    seconds: float,
    spreading: Sequence[str] = (),
    rest: str = "eager",
) -> None:
    summary: dict[str, Any] = network.to_dict() | {"seconds": seconds, "spreads_infinities": list(spreading)}
    summary["rest"] = rest
    by_workload = {request[:2]: each for request, each in found.items()}
    for row in summary["workloads"]:
        each = by_workload[row["workload"], row["dtype"]]
        row |= {"origin": each.origin, "latency_us": each.latency_us, "latency_source": each.latency_source}
        row["dependent_launch"] = each.kernel is not each.alone
    if options.summary:
        options.summary(summary)
