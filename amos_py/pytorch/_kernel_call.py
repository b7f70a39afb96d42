"""The call that replaces a layer in the graph. It reads sizes from its tensors, so one graph serves all sizes."""

import ctypes
import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..core import InputError, Tensor
from ..importers import LayerMatch, Recipe, value_of
from ..ir import numpy_dtype
from ..runtime import HostKernel, Kernel, check_addresses, dense, stream_getter

View = Callable[[torch.Tensor], torch.Tensor]


_address_of, _strides_of = torch.Tensor.data_ptr, torch.Tensor.stride


@dataclass(frozen=True, slots=True)
class _Binding:
    """A call reuses these from an earlier one with the same shapes and strides."""

    launch: Callable[[tuple[int, ...], int], None]  # it takes the tensors' addresses, then a stream
    current_stream: Callable[[], int]
    result_shape: tuple[int, ...]
    result_strides: tuple[int, ...]
    views: Sequence[View]  # each puts one tensor's axes in the kernel's order
    needs_copies: bool
    prepare: View | None  # it gives what a frozen kernel takes in place of the weights


class KernelCall:
    def __init__(
        self, name: str, match: LayerMatch, kernel_for: Callable[[str], Kernel], origin: object
    ) -> None:
        """Two calls with the same recipe and `origin` get the same kernels."""
        self.__name__ = name  # the graph's generated code calls it by this name
        self._recipe = match.recipe
        self._kernel_for = kernel_for
        # Dynamo guards the fixed sizes, so a call has to read only the symbolic ones.
        self._has_symbolic_sizes = has_symbolic_sizes(match)
        self._bindings: dict[tuple[Any, ...], _Binding] = {}
        self.key = hashlib.sha256(
            repr((match.recipe, self._has_symbolic_sizes, origin)).encode()
        ).hexdigest()[:24]

    def __deepcopy__(self, memo: object) -> "KernelCall":
        return self

    def laid_out(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """The tensors, with the strides that spare a call its copies."""
        return [
            inverse(view(tensor).contiguous()) if (inverse := _inverse(view)) else tensor
            for view, tensor in zip(_views(self._recipe, tensors), tensors, strict=True)
        ]

    def empty_result(
        self, result_size: Sequence[Any] | None, a: torch.Tensor, w: torch.Tensor
    ) -> torch.Tensor:
        """A tensor with the result's shape and strides. It needs no kernel, so the sizes may be symbolic."""
        recipe = self._recipe
        if window := recipe.window:
            settings = (window.stride, window.pad, window.dilation, window.output_pad is not None)
            output_pad = window.output_pad or [0] * len(window.stride)
            batch, channels, *image = torch.ops.aten.convolution(
                a, w, None, *settings, output_pad, window.groups
            ).shape
            return _channels_first(a.new_empty((batch, *image, channels)))
        rows = a.shape[:-1] if recipe.is_batched else (math.prod(a.shape[:-1]),)
        result = a.new_empty((*rows, w.shape[0 if recipe.transposes_w else -1]))
        return _permuted(recipe, result if result_size is None else result.view(result_size))

    def __call__(self, result_size: tuple[int, ...] | None, *tensors: torch.Tensor) -> torch.Tensor:
        key: tuple[Any, ...] = (result_size, *map(_strides_of, tensors))
        if self._has_symbolic_sizes:
            key = (key, *[tensor.shape for tensor in tensors])
        binding = self._bindings.get(key) or self._bindings.setdefault(key, self._bind(result_size, tensors))
        result = tensors[0].new_empty_strided(binding.result_shape, binding.result_strides)
        if binding.prepare:
            tensors = (tensors[0], binding.prepare(tensors[1]), *tensors[2:])
        if not binding.needs_copies:
            try:
                binding.launch((*map(_address_of, tensors), result.data_ptr()), binding.current_stream())
                return result
            except InputError:
                pass  # an operand is misaligned, and nothing was launched
        copies = [dense(view(tensor)) for view, tensor in zip(binding.views, tensors, strict=True)]
        binding.launch((*map(_address_of, copies), result.data_ptr()), binding.current_stream())
        return result

    def _bind(self, result_size: tuple[int, ...] | None, tensors: Sequence[torch.Tensor]) -> _Binding:
        first, recipe = tensors[0], self._recipe
        a, w = ((tensor.shape, tensor.stride()) for tensor in tensors[:2])
        kernel = self._kernel_for(recipe.workload(a, w))
        views, prepare = _views(recipe, tensors), None
        if kernel.program.frozen:
            prepare, views[1] = partial(_prepared, kernel, views[1], WeakIdKeyDictionary()), _as_it_is
            tensors = (first, prepare(tensors[1]), *tensors[2:])

        result = torch.empty(kernel.program.output.shape, device="meta")
        if recipe.window:  # a transposed convolution over one axis runs as an image of one row
            result = _channels_first(result.flatten(1, 1 + result.dim() - first.dim()))
        else:
            batch = first.shape[:1] if recipe.is_batched else ()
            result = result.view((*batch, -1, result.shape[-1]) if result_size is None else result_size)
            result = _permuted(recipe, result)
        is_ready = all(view(tensor).is_contiguous() for view, tensor in zip(views, tensors, strict=True))
        return _Binding(
            *launcher(kernel, first), tuple(result.shape), result.stride(), views, not is_ready, prepare
        )


def has_symbolic_sizes(match: LayerMatch) -> bool:
    return not all(isinstance(size, int) for node in match.operands for size in value_of(node).shape)


def _prepared(kernel: Kernel, view: View, known: Any, weights: torch.Tensor) -> torch.Tensor:
    """It is kept for as long as the weights' memory lives, since each call may bring a new view of that."""
    by_offset = known.setdefault(weights.untyped_storage(), {})
    if (offset := weights.storage_offset()) not in by_offset:
        by_offset[offset] = kernel.prepare(dense(view(weights)).view(kernel.program.inputs[1].shape))
    return by_offset[offset]


def _views(recipe: Recipe, tensors: Sequence[torch.Tensor]) -> list[View]:
    steps = recipe.steps[: len(tensors) - 2]
    if recipe.window:
        return [_channels_last] * 2 + [_channels_last if step == "residual" else _as_it_is for step in steps]
    a, w = ((tensor.shape, tensor.stride()) for tensor in tensors[:2])
    layout = recipe.layout(a, w)
    w_view = _turned if recipe.turns_w(w) else _as_it_is
    residual_view = _Permutation(recipe.permutation).inverse() if recipe.permutation else _as_it_is
    return [
        _turned if layout[0] == "t" else _as_it_is,
        (lambda tensor: w_view(tensor[0])) if recipe.shares_w(w) else w_view,
        *[residual_view if step == "residual" else _as_it_is for step in steps],
    ]


def _as_it_is(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


def _turned(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.mT


def _channels_last(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.movedim(1, -1)


def _channels_first(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.movedim(-1, 1)


@dataclass(frozen=True)
class _Permutation:
    axes: tuple[int, ...]

    def __call__(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.permute(self.axes)

    def inverse(self) -> "_Permutation":
        return _Permutation(tuple(map(self.axes.index, range(len(self.axes)))))


def _permuted(recipe: Recipe, result: torch.Tensor) -> torch.Tensor:
    return result.permute(recipe.permutation) if recipe.permutation else result


def _inverse(view: View) -> View | None:
    inverses: dict[View, View] = {_as_it_is: _as_it_is, _turned: _turned, _channels_last: _channels_first}
    return view.inverse() if isinstance(view, _Permutation) else inverses.get(view)


def launcher(
    kernel: Kernel, tensor: torch.Tensor
) -> tuple[Callable[[tuple[int, ...], int], None], Callable[[], int]]:
    """The launch skips the checks of `Kernel.__call__`, since the binding holds for all of its calls."""
    if isinstance(kernel, HostKernel):
        return lambda addresses, _: kernel.launch(addresses), lambda: 0
    if not tensor.is_cuda:
        return lambda addresses, _: _emulate(kernel, addresses), lambda: 0
    gpu_index = tensor.get_device()
    return kernel._load(gpu_index).launch_for_caller, partial(stream_getter(torch), gpu_index)


def _emulate(kernel: Kernel, addresses: tuple[int, ...]) -> None:
    """The emulator takes addresses as a GPU does, so tests on the CPU cover the code above."""
    check_addresses(kernel._tensors, addresses)
    *inputs, output = map(_array_at, addresses, (*kernel.program.inputs, kernel.program.output))
    output[...] = kernel.emulate(*inputs)


def _array_at(address: int, tensor: Tensor) -> np.ndarray:
    memory = np.ctypeslib.as_array((ctypes.c_uint8 * tensor.size_bytes).from_address(address))
    return memory.view(numpy_dtype(tensor.dtype)).reshape(tensor.shape)
