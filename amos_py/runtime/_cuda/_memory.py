"""Device memory."""

import weakref
from collections.abc import Sequence

import numpy as np

from ._driver import call, release

_ALIGNMENT_BYTES = 512  # as PyTorch's allocator gives, so that vendor kernels take their usual paths


class DeviceMemory:
    """An allocation in the current context, freed with its last reference."""

    def __init__(self, size_bytes: int) -> None:
        self.size_bytes = size_bytes
        self.address = int(call("cuMemAlloc", max(size_bytes, 1)))
        weakref.finalize(self, release, call("cuCtxGetCurrent"), "cuMemFree", self.address).atexit = False


class Banded:
    """Buffers in one allocation, with an unused band before, between and after them."""

    def __init__(
        self, sizes_bytes: Sequence[int], band_bytes: int, reuse: DeviceMemory | None = None
    ) -> None:
        offsets = [band_bytes]
        for size_bytes in sizes_bytes:
            offsets.append(offsets[-1] + -(-size_bytes // _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES + band_bytes)
        self.size_bytes = offsets[-1]
        self.memory = (
            reuse if reuse and reuse.size_bytes >= self.size_bytes else DeviceMemory(self.size_bytes)
        )
        self.addresses = tuple(self.memory.address + offset for offset in offsets[:-1])
        self._sizes_bytes = tuple(sizes_bytes)

    def bands(self) -> list[tuple[int, int]]:
        """The address and the size of each. Band i ends where buffer i starts."""
        first = self.memory.address
        starts = [first, *(at + size for at, size in zip(self.addresses, self._sizes_bytes, strict=True))]
        ends = [*self.addresses, first + self.size_bytes]
        return [(start, end - start) for start, end in zip(starts, ends, strict=True)]

    def fill(self, byte: int, stream: int) -> None:
        fill(self.memory.address, self.size_bytes, byte, stream)


def fill(address: int, size_bytes: int, byte: int, stream: int) -> None:
    if size_bytes:
        call("cuMemsetD8Async", address, byte, size_bytes, stream)


def copy(address: int, source: int, size_bytes: int, stream: int) -> None:
    call("cuMemcpyDtoDAsync", address, source, size_bytes, stream)


def upload(address: int, array: np.ndarray, stream: int) -> None:
    array = np.ascontiguousarray(array)
    call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, stream)
    call("cuStreamSynchronize", stream)


def download(address: int, shape: tuple[int, ...], dtype: np.dtype | str, stream: int) -> np.ndarray:
    array = np.empty(shape, dtype)
    call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, stream)
    call("cuStreamSynchronize", stream)
    return array
