"""Dependent launches, for those of our layers that follow one another."""

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..core import progress_bar
from ..importers import RESHAPES, LayerMatch
from ..runtime import Kernel
from ..tuning import TimeLimit, fastest_in_a_chain
from ._supply import KernelRequest, SuppliedKernel, lasting


def chained(graph: Any, layers: Sequence[tuple[LayerMatch, KernelRequest]]) -> list[KernelRequest]:
    """The layers with one of ours just before or after them. Another's kernel lets none start early."""
    requests = {match.nodes[0]: request for match, request in layers}
    within = {node for match, _ in layers for node in match.nodes[1:]}
    launches = [requests.get(node) for node in graph.nodes if node not in within and _launches(node)]
    pairs = [pair for pair in itertools.pairwise(launches) if None not in pair]
    return list(dict.fromkeys(each for pair in pairs for each in pair if each))


def _launches(node: Any) -> bool:
    is_view = node.target in (*RESHAPES, operator.getitem) or getattr(node.target, "is_view", False)
    is_dropout = node.target is torch.ops.aten.clone.default and not node.kwargs  # Inductor drops that copy.
    return node.op == "call_function" and not (is_view or is_dropout)


def dependent_kernels(
    requests: Sequence[KernelRequest],
    supplied: Mapping[KernelRequest, SuppliedKernel],
    limit: TimeLimit,
    progress: bool,
) -> dict[KernelRequest, Kernel]:
    """For the requests whose chain a dependent launch shortens."""
    kernels = {}
    for device in dict.fromkeys(each.device for each in requests if each.device.startswith("cuda")):
        own = [each for each in requests if each.device == device]
        stored = [supplied[each].stored for each in own]
        programs = fastest_in_a_chain(stored, own[0].evaluator(), limit)
        with progress_bar("amos times chains", len(own), "workload", shown=progress) as bar:
            for request, program in zip(own, programs, strict=True):
                if program.launches[-1].is_dependent:
                    kernels[request] = lasting(Kernel(request.operator, program))
                bar.update()
    return kernels
