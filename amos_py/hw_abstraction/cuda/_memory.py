"""Plain loads and stores, and cp.async. Shared memory is addressed by number, global by buffer and offset."""

from dataclasses import replace
from functools import cache

import numpy as np

from ...ir import C_TYPES, DeviceFunction, asm, operands, placeholders
from .._bits import lane_bytes, set_lane_bytes
from .._machine import Engine, Lanes, RegisterPointer, Warp

_REGISTER_BYTES = {"int32": 4, "uint32": 4, "float32": 4, "float64": 8}
_PTX_TYPES = {"int32": "b32", "uint32": "b32", "float32": "f32", "float64": "f64"}
MAX_ACCESS_BYTES = 16

SHARED_BASE = DeviceFunction(
    "shared_base",
    "",
    "extern __shared__ __align__(1024) uchar shared_memory[];\nreturn __cvta_generic_to_shared(shared_memory);",
    lambda warp: warp.shared_base,
    "int32",
)

PEER_ADDRESS = DeviceFunction(
    "peer_address",
    "int address, int rank",
    asm("mapa.shared::cluster.u32 %0, %0, %1;", ['"+r"(address)'], ['"r"(rank)'], pure=True)
    + "\nreturn address;",
    lambda warp, address, rank: warp.peer_address(address, rank),
    "int32",
)

# The compiler cannot narrow this offset again. A constant that is added to it becomes part of the load or the store.
WIDE_OFFSET = DeviceFunction(
    "wide_offset",
    "int64_t offset",
    asm("", ['"+l"(offset)'], pure=True) + "\nreturn offset;",
    lambda warp, offset: offset,
    "int64",
)


def _vector(count: int, dtype: str) -> str:
    return f"v{count}.{_PTX_TYPES[dtype]}" if count > 1 else _PTX_TYPES[dtype]


def _words(size_bytes: int) -> str:
    return f"u{8 * size_bytes}" if size_bytes < 4 else _vector(size_bytes // 4, "uint32")


@cache
def load_shared(count: int, dtype: str, from_peer: bool = False) -> DeviceFunction:
    def twin(warp: Warp, into: RegisterPointer, address: Lanes) -> None:
        data = warp.read_shared(warp.active(address), count * _REGISTER_BYTES[dtype])
        set_lane_bytes(into.view(count), data, warp.mask)

    space = "shared::cluster" if from_peer else "shared"
    text = f"ld.{space}.{_vector(count, dtype)} {placeholders(0, count)}, [%{count}];"
    body = asm(text, operands("into", count, dtype, "="), ['"r"(address)'])
    name = f"load_{'peer' if from_peer else 'shared'}_{dtype}x{count}"
    return DeviceFunction(name, f"{C_TYPES[dtype]}* into, int address", body, twin)


@cache
def load_shared_element(size_bytes: int) -> DeviceFunction:
    """It gives the bits of one, two or four bytes."""

    def twin(warp: Warp, address: Lanes) -> np.ndarray:
        bits = np.zeros(len(warp.mask), np.uint32)
        bits[warp.mask] = warp.read_shared(warp.active(address), size_bytes).view(f"u{size_bytes}")[:, 0]
        return bits

    load = asm(f"ld.shared.u{8 * size_bytes} %0, [%1];", ['"=r"(bits)'], ['"r"(address)'])
    body = f"uint bits;\n{load}\nreturn bits;"
    return DeviceFunction(f"load_shared_{8 * size_bytes}_bits", "int address", body, twin, "uint32")


@cache
def store_shared(count: int, dtype: str) -> DeviceFunction:
    def twin(warp: Warp, address: Lanes, values: RegisterPointer) -> None:
        warp.write_shared(warp.active(address), lane_bytes(values.view(count))[warp.mask])

    text = f"st.shared.{_vector(count, dtype)} [%0], {placeholders(1, count)};"
    body = asm(text, (), ['"r"(address)', *operands("values", count, dtype)])
    return DeviceFunction(
        f"store_shared_{dtype}x{count}", f"int address, const {C_TYPES[dtype]}* values", body, twin
    )


def _store_shared_half(warp: Warp, address: Lanes, bits: Lanes) -> None:
    warp.write_shared(warp.active(address), warp.active(bits).astype(np.uint16)[:, None].view(np.uint8))


# It stores the low 16 bits of a word.
STORE_SHARED_HALF = DeviceFunction(
    "store_shared_half",
    "int address, uint bits",
    asm("st.shared.u16 [%0], %1;", (), ['"r"(address)', '"r"(bits)']),
    _store_shared_half,
)


@cache
def load_global(count: int, dtype: str, coherent: bool = False) -> DeviceFunction:
    """It gives zeros unless `valid`. A coherent load sees what other blocks of the same kernel have published."""

    def twin(warp: Warp, into: RegisterPointer, buffer: str, offset: Lanes, valid: Lanes) -> None:
        where = warp.mask & valid
        into.view(count)[:, warp.mask] = 0
        data = warp.read_global(buffer, warp.active(offset, where), count * _REGISTER_BYTES[dtype], where)
        set_lane_bytes(into.view(count), data, where)

    load = f"ld.global.{'cg' if coherent else 'nc'}.{_vector(count, dtype)} {placeholders(0, count)}, [%{count}];"
    text = f"{{ .reg .pred p; setp.ne.b32 p, %{count + 1}, 0; @p {load} }}"
    body = "".join(f"into[{index}] = 0; " for index in range(count)).strip() + "\n"
    body += asm(
        text,
        operands("into", count, dtype, "+"),
        ['"l"(buffer + offset)', '"r"((int)valid)'],
        pure=not coherent,
    )
    name = f"load_{'coherent' if coherent else 'global'}_{dtype}x{count}"
    return DeviceFunction(
        name, f"{C_TYPES[dtype]}* into, const uchar* buffer, int64_t offset, bool valid", body, twin
    )


@cache
def load_global_early(size_bytes: int) -> DeviceFunction:
    """It gives zeros unless `valid`. It is an ordinary load, which the compiler moves past no barrier and no store.

    The compiler puts a read-only load off until just before its use, so few of those are on their way at a time.
    """
    count = -(-size_bytes // 4)

    def twin(warp: Warp, into: RegisterPointer, buffer: str, offset: Lanes, valid: Lanes) -> None:
        where = warp.mask & valid
        data = np.zeros((len(where), 4 * count), np.uint8)
        data[where, :size_bytes] = warp.read_global(buffer, warp.active(offset, where), size_bytes, where)
        set_lane_bytes(into.view(count), data[warp.mask], warp.mask)

    load = f"ld.global.{_words(size_bytes)} {placeholders(0, count)}, [%{count}];"
    text = f"{{ .reg .pred p; setp.ne.b32 p, %{count + 1}, 0; @p {load} }}"
    body = "".join(f"into[{index}] = 0; " for index in range(count)).strip() + "\n"
    body += asm(text, operands("into", count, "uint32", "+"), ['"l"(buffer + offset)', '"r"((int)valid)'])
    parameters = "uint* into, const uchar* buffer, int64_t offset, bool valid"
    return DeviceFunction(f"load_global_early_{size_bytes}_bytes", parameters, body, twin)


@cache
def store_global(count: int, dtype: str, size_bytes: int = 0) -> DeviceFunction:
    """`size_bytes` of 1 or 2 stores only the low end of a single register."""
    size = size_bytes or count * _REGISTER_BYTES[dtype]

    def twin(warp: Warp, buffer: str, offset: Lanes, values: RegisterPointer) -> None:
        warp.write_global(buffer, warp.active(offset), lane_bytes(values.view(count))[warp.mask, :size])

    kind = f"u{8 * size_bytes}" if size_bytes else _vector(count, dtype)
    text = f"st.global.{kind} [%0], {placeholders(1, count) if count > 1 else '%1'};"
    body = asm(text, (), ['"l"(buffer + offset)', *operands("values", count, dtype)])
    parameters = f"uchar* buffer, int64_t offset, const {C_TYPES[dtype]}* values"
    return DeviceFunction(f"store_global_{dtype}_{size}_bytes", parameters, body, twin)


@cache
def store_global_if(size_bytes: int) -> DeviceFunction:
    """It stores so many bytes of some words where `valid` holds, with no branch."""
    count = -(-size_bytes // 4)

    def twin(warp: Warp, buffer: str, offset: Lanes, values: RegisterPointer, valid: Lanes) -> None:
        running, warp.mask = warp.mask, warp.mask & valid
        if warp.mask.any():
            store_global(count, "uint32", size_bytes % 4).twin(warp, buffer, offset, values)
        warp.mask = running

    store = f"st.global.{_words(size_bytes)} [%0], {placeholders(2, count) if count > 1 else '%2'};"
    inputs = ['"l"(buffer + offset)', '"r"((int)valid)', *operands("values", count, "uint32")]
    body = asm(f"{{ .reg .pred p; setp.ne.b32 p, %1, 0; @p {store} }}", (), inputs)
    parameters = "uchar* buffer, int64_t offset, const uint* values, bool valid"
    return DeviceFunction(f"store_global_if_{size_bytes}_bytes", parameters, body, twin)


@cache
def load_element(size_bytes: int) -> DeviceFunction:
    """The bits of element number `index`, or zero unless `valid`."""
    returns = "uint64" if size_bytes == 8 else "uint32"

    def twin(warp: Warp, buffer: str, index: Lanes, valid: Lanes) -> np.ndarray:
        where = warp.mask & valid
        data = warp.read_global(buffer, warp.active(index, where) * size_bytes, size_bytes, where)
        bits = np.zeros(len(where), returns)
        bits[where] = data.view(f"u{size_bytes}")[:, 0]
        return bits

    text = f"{{ .reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.nc.u{8 * size_bytes} %0, [%1]; }}"
    output = '"+l"(bits)' if size_bytes == 8 else '"+r"(bits)'
    load = asm(text, [output], [f'"l"(buffer + index * {size_bytes})', '"r"((int)valid)'], pure=True)
    body = f"{C_TYPES[returns]} bits = 0;\n{load}\nreturn bits;"
    parameters = "const uchar* buffer, int64_t index, bool valid"
    return DeviceFunction(f"load_element_{8 * size_bytes}", parameters, body, twin, returns)


def with_ordered_loads(function: DeviceFunction) -> DeviceFunction:
    """ptxas takes what `ld.global.nc` reads for a constant, and may read it before the wait for its writer."""
    return replace(function, body=function.body.replace("ld.global.nc", "ld.global"))


@cache
def copy_async(size_bytes: int) -> DeviceFunction:
    """It copies from global to shared memory, or writes zeros unless `valid`."""

    def twin(warp: Warp, address: Lanes, buffer: str, offset: Lanes, valid: Lanes) -> None:
        where = warp.mask & valid
        data = np.zeros((len(where), size_bytes), np.uint8)
        data[where] = warp.read_global(buffer, warp.active(offset, where), size_bytes, where)
        warp.write_shared(warp.active(address), data[warp.mask], Engine.COPY)

    level = "cg" if size_bytes == MAX_ACCESS_BYTES else "ca"  # only whole 16 bytes can bypass L1
    inputs = ['"r"(address)', '"l"(buffer + offset)', f'"r"(valid ? {size_bytes} : 0)']
    body = asm(f"cp.async.{level}.shared.global [%0], [%1], {size_bytes}, %2;", (), inputs)
    parameters = "int address, const uchar* buffer, int64_t offset, bool valid"
    return DeviceFunction(f"copy_async_{size_bytes}", parameters, body, twin)


def _prefetch(warp: Warp, buffer: str, offset: Lanes) -> None:
    warp.read_global(buffer, warp.active(offset), 1)


PREFETCH = DeviceFunction(
    "prefetch",
    "const uchar* buffer, int64_t offset",
    asm("prefetch.global.L1 [%0];", (), ['"l"(buffer + offset)']),
    _prefetch,
)


def _count_in(warp: Warp, buffer: str, index: Lanes, total: Lanes) -> int:
    offset = np.array([4 * warp.uniform(index)])
    earlier = int(warp.read_global(buffer, offset, 4).view(np.uint32)[0, 0])
    warp.write_global(buffer, offset, np.array([[(earlier + 1) % total]], np.uint32).view(np.uint8))
    return earlier


# One thread calls this. It publishes its block's writes, and returns how many blocks came before it. The last
# one sees the writes of them all, and leaves the counter at zero.
COUNT_IN = DeviceFunction(
    "count_in",
    "uchar* counters, int64_t index, int total",
    "__threadfence();\nint earlier = atomicInc((uint*)counters + index, total - 1);\n__threadfence();\nreturn earlier;",
    _count_in,
    "int32",
)
