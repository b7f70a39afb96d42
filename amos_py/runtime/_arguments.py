"""Checks on the tensors that a caller hands to a kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import TYPES, InputError, Tensor

ALIGNMENT_BYTES = 16


@dataclass(frozen=True)
class DeviceView:
    """A caller's tensor, on a GPU or on the host."""

    address: int
    shape: tuple[int, ...]
    type_name: str  # as NumPy and PyTorch spell it
    gpu_index: int  # It is -1 on the host.
    is_contiguous: bool
    owner: object = None  # keeps the memory alive


def check_count(inputs: Sequence[Tensor], count: int) -> None:
    if count != len(inputs):
        names = ", ".join(tensor.name for tensor in inputs)
        raise InputError(f"the kernel takes {len(inputs)} tensors ({names}), not {count}")


def check_host_arrays(inputs: Sequence[Tensor], arrays: Sequence[np.ndarray]) -> None:
    check_count(inputs, len(arrays))
    for tensor, array in zip(inputs, arrays, strict=True):
        if not isinstance(array, np.ndarray):
            raise InputError(f"{tensor.name} is a {type(array).__name__}; pass a NumPy array")
        _check_form(tensor, array.shape, type_name_of(array))


def type_name_of(array: np.ndarray) -> str:
    return array.dtype.name if array.dtype.isnative else array.dtype.str


def torch_view(name: str, tensor: Any) -> DeviceView:
    if tensor.is_nested or str(tensor.layout) != "torch.strided":
        raise InputError(f"{name} is sparse or nested; pass a dense tensor")
    type_name = str(tensor.dtype).removeprefix("torch.")
    return DeviceView(
        tensor.data_ptr(), tuple(tensor.shape), type_name, tensor.get_device(), tensor.is_contiguous()
    )


def check_views(tensors: Sequence[Tensor], views: Sequence[DeviceView]) -> None:
    """`views` may stop short of the last tensor, the output."""
    for tensor, view in zip(tensors, views, strict=False):
        _check_form(tensor, view.shape, view.type_name)
        if view.gpu_index != views[0].gpu_index:
            raise InputError(
                f"{tensor.name} is on GPU {view.gpu_index}, but {tensors[0].name} on GPU "
                f"{views[0].gpu_index}; move all tensors to one GPU"
            )
        if not view.is_contiguous:
            raise InputError(f"{tensor.name} is not contiguous in row-major order; pass a contiguous copy")


def argument_names(tensors: Sequence[Tensor]) -> list[str]:
    return [*(tensor.name for tensor in tensors[:-1]), "the output"]


def check_addresses(tensors: Sequence[Tensor], addresses: Sequence[int]) -> None:
    """The tensors are a call's inputs, and last its output."""
    for name, address in zip(argument_names(tensors), addresses, strict=True):
        if address % ALIGNMENT_BYTES:
            raise InputError(f"{name} is not aligned to {ALIGNMENT_BYTES} bytes; pass a fresh copy")
    check_places(tensors, addresses)


def check_places(tensors: Sequence[Tensor], addresses: Sequence[int]) -> None:
    """Each tensor must have memory, and the last, which is the output, its own."""
    if not all(addresses):
        name = "the output" if all(addresses[:-1]) else tensors[addresses.index(0)].name
        raise InputError(f"{name} has no memory; pass a tensor that holds its values")
    output_start = addresses[-1]
    output_end = output_start + tensors[-1].size_bytes
    for tensor, address in zip(tensors, addresses[:-1], strict=False):
        if address < output_end and output_start < address + tensor.size_bytes:
            raise InputError(f"the output overlaps {tensor.name}; give it memory of its own")


def check_architecture(arch: str, capability: int) -> None:
    digits = arch.removeprefix("sm_").rstrip("af")
    built_for = int(digits)
    # A cubin also runs on later minor versions, unless it uses features of its own version alone.
    is_later_minor = built_for // 10 == capability // 10 and built_for < capability and not arch.endswith("a")
    if built_for != capability and not is_later_minor:
        raise InputError(
            f"the kernel was built for {arch}, but this GPU is sm_{capability}; tune it on this GPU"
        )


def _check_form(tensor: Tensor, shape: tuple[int, ...], type_name: str) -> None:
    packing = f" ({tensor.dtype}, packed along the last axis)" if tensor.bits < 8 else ""
    if shape != tensor.storage_shape:
        raise InputError(
            f"{tensor.name} has the shape {shape}; the kernel takes {tensor.storage_shape}{packing}"
        )
    if type_name != (wanted := TYPES[tensor.dtype].numpy_name):
        raise InputError(f"{tensor.name} has the type {type_name}; the kernel takes {wanted}{packing}")
