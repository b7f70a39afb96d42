"""The Tensor Memory Accelerator: boxes between global and shared memory."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ...ir import DeviceFunction, TensorMap, asm, placeholders, round_to_tf32
from .._machine import Engine, Lanes, Warp

MAX_RANK = 5
MAX_BOX = 256
MAX_ELEMENT_STRIDE = 8
ALIGNMENT_BYTES = 16  # strides are multiples of this, as is a box's start along the innermost axis
IM2COL_CORNER_BITS = {3: 16, 4: 8, 5: 5}  # a key is a rank; the offsets have as many bits
SHARED_ALIGNMENT_BYTES = 128

PREFETCH_MAP = DeviceFunction(
    "prefetch_map",
    "uint64_t map",
    asm("prefetch.tensormap [%0];", (), ['"l"(map)']),
    lambda warp, tensor_map: None,
)


def swizzled(addresses: np.ndarray, swizzle_bytes: int) -> np.ndarray:
    """What TMA and wgmma do to an address: bits 7 and up flip bits 4 and up."""
    return addresses ^ ((addresses >> 7 & swizzle_bytes // 16 - 1) << 4) if swizzle_bytes else addresses


def _tiled_lines(tensor_map: TensorMap, start: Sequence[int]) -> list[np.ndarray]:
    """The coordinate of each line of the box, along each axis but the innermost."""
    ranges = [
        first + np.arange(0, size, step)
        for first, size, step in zip(
            start[1:], tensor_map.box[1:], tensor_map.element_strides[1:], strict=True
        )
    ]
    return [grid.ravel() for grid in np.meshgrid(*ranges[::-1], indexing="ij")][::-1]


def _im2col_lines(
    warp: Warp, tensor_map: TensorMap, start: Sequence[int], offsets: Sequence[int]
) -> list[np.ndarray]:
    """Pixels walk through the bounding box, and from one image into the next."""
    carry = np.arange(tensor_map.box[1])
    coordinates = []
    for axis, offset in enumerate(offsets, 1):
        low = tensor_map.lower_corner[axis - 1]
        high = tensor_map.sizes[axis] - 1 + tensor_map.upper_corner[axis - 1]
        step = tensor_map.element_strides[axis]
        if not low <= start[axis] <= high or (start[axis] - low) % step:
            warp.fail(f"an im2col copy from {tensor_map.buffer} starts outside its bounding box")
        carry, position = np.divmod((start[axis] - low) // step + carry, (high - low) // step + 1)
        coordinates.append(low + position * step + offset)
    return [*coordinates, start[-1] + carry]


def _elements(
    warp: Warp, tensor_map: TensorMap, start: Sequence[int], offsets: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """[line, element]: the byte offset in global memory, and whether it is in bounds."""
    if start[0] * tensor_map.element_bytes % ALIGNMENT_BYTES:
        warp.fail(f"misaligned TMA box in {tensor_map.buffer}: it starts at element {start[0]} of a row")
    if tensor_map.swizzle_bytes not in (0, tensor_map.box[0] * tensor_map.element_bytes):
        warp.fail(f"the TMA box of {tensor_map.buffer} is not as wide as its swizzle")
    lines = _im2col_lines(warp, tensor_map, start, offsets) if offsets else _tiled_lines(tensor_map, start)
    along = start[0] + np.arange(tensor_map.box[0])
    where = (along * tensor_map.element_bytes)[None, :]
    inside = ((along >= 0) & (along < tensor_map.sizes[0]))[None, :]
    for coordinate, size, stride in zip(lines, tensor_map.sizes[1:], tensor_map.strides_bytes, strict=True):
        where = where + coordinate[:, None] * stride
        inside = inside & ((coordinate >= 0) & (coordinate < size))[:, None]
    return where, inside


def _shared_chunks(warp: Warp, tensor_map: TensorMap, address: Lanes, elements: int) -> np.ndarray:
    if warp.mask.sum() != 1:
        warp.fail("several threads issue the same TMA copy")
    first = warp.uniform(address)
    if first % SHARED_ALIGNMENT_BYTES:
        warp.fail(f"misaligned TMA tile at shared address {first}")
    return swizzled(first + np.arange(0, elements * tensor_map.element_bytes, 16), tensor_map.swizzle_bytes)


def _named(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{axis}" for axis in range(count)]


@cache
def load(rank: int, im2col: bool, multicast: bool) -> DeviceFunction:
    """It takes a shared address, a barrier, a map, coordinates, im2col's offsets, and the ranks to multicast to."""

    def twin(warp: Warp, address: Lanes, barrier: Lanes, tensor_map: TensorMap, *numbers: Lanes) -> None:
        values = [warp.uniform(number) for number in numbers]
        peers = values.pop() if multicast else 1 << warp.rank
        where, inside = _elements(warp, tensor_map, values[:rank], values[rank:])
        data = np.zeros((*where.shape, tensor_map.element_bytes), np.uint8)
        data[inside] = warp.read_global(tensor_map.buffer, where[inside], tensor_map.element_bytes)
        if tensor_map.rounds_to_tf32:
            data = round_to_tf32(data.view(np.uint32)).view(np.uint8)
        chunks = _shared_chunks(warp, tensor_map, address, where.size)
        for peer in (bit for bit in range(peers.bit_length()) if peers >> bit & 1):
            signal = warp.peer_address(warp.uniform(barrier), peer)
            warp.deliver(warp.peer_address(chunks, peer), data.reshape(-1, 16), signal)

    coordinates, offsets = _named("x", rank), _named("offset", rank - 2 if im2col else 0)
    name = f"tma_load_{rank}d"
    opcode = f"cp.async.bulk.tensor.{rank}d.shared::cluster.global{'.im2col' * im2col}.mbarrier::complete_tx::bytes"
    arguments = f"[%0], [%2, {placeholders(3, rank)}], [%1]"
    inputs = ['"r"(address)', '"r"(barrier)', '"l"(map)', *(f'"r"({x})' for x in coordinates)]
    if im2col:
        name += "_im2col"
        arguments += f", {placeholders(len(inputs), len(offsets))}"
        inputs += [f'"h"((ushort){offset})' for offset in offsets]
    if multicast:
        name += "_multicast"
        opcode += ".multicast::cluster"
        arguments += f", %{len(inputs)}"
        inputs.append('"h"((ushort)peers)')
    parameters = ", ".join(
        [
            "int address, int barrier, uint64_t map",
            *(f"int {x}" for x in coordinates + offsets + ["peers"] * multicast),
        ]
    )
    return DeviceFunction(name, parameters, asm(f"{opcode} {arguments};", (), inputs), twin)


@cache
def prefetch(rank: int) -> DeviceFunction:
    """It takes a map and coordinates, and brings that box into L2."""

    def twin(warp: Warp, tensor_map: TensorMap, *numbers: Lanes) -> None:
        _elements(warp, tensor_map, [warp.uniform(number) for number in numbers], ())

    coordinates = _named("x", rank)
    text = f"cp.async.bulk.prefetch.tensor.{rank}d.L2.global [%0, {placeholders(1, rank)}];"
    body = asm(text, (), ['"l"(map)', *(f'"r"({x})' for x in coordinates)])
    parameters = ", ".join(["uint64_t map", *(f"int {x}" for x in coordinates)])
    return DeviceFunction(f"tma_prefetch_{rank}d", parameters, body, twin)


@cache
def store(rank: int) -> DeviceFunction:
    """It takes a shared address, a map and coordinates. Whatever lies out of bounds is dropped."""

    def twin(warp: Warp, address: Lanes, tensor_map: TensorMap, *numbers: Lanes) -> None:
        where, inside = _elements(warp, tensor_map, [warp.uniform(number) for number in numbers], ())
        if tensor_map.sizes[0] * tensor_map.element_bytes % ALIGNMENT_BYTES:
            warp.fail(f"out-of-bounds TMA store: the rows of {tensor_map.buffer} do not end on 16 bytes")
        data = warp.read_shared(_shared_chunks(warp, tensor_map, address, where.size), 16, Engine.BULK_STORE)
        warp.write_global(tensor_map.buffer, where[inside], data.reshape(*where.shape, -1)[inside])

    coordinates = _named("x", rank)
    text = f"cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group [%1, {placeholders(2, rank)}], [%0];"
    body = asm(text, (), ['"r"(address)', '"l"(map)', *(f'"r"({x})' for x in coordinates)])
    parameters = ", ".join(["int address, uint64_t map", *(f"int {x}" for x in coordinates)])
    return DeviceFunction(f"tma_store_{rank}d", parameters, body, twin)
