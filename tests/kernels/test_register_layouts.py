"""Where each element lies in the registers, against the tables of the PTX manual.

A twin and the code around it may share a wrong layout, and the emulator would then pass. These tables share nothing
with either. Each lists, in the order of the registers, the (row, column) of the elements that lane 0 holds. Lane l
holds those `l // 4` rows further down, and `l % 4` runs further along, where a run is the elements that lie side by
side in lane 0. The columns of both operands are their k.
"""

from types import SimpleNamespace

import numpy as np
import pytest

from amos_py.hw_abstraction import registered_dags
from amos_py.hw_abstraction._bits import encode
from amos_py.hw_abstraction._dag import Intrinsic
from amos_py.hw_abstraction._machine import RegisterPointer
from amos_py.hw_abstraction.cuda._matrices import load_matrices, store_matrices

DAGS = {dag.name: dag for dag in registered_dags()}

HALVES_8X8 = [(0, 0), (0, 1)]
HALVES_16X8 = [(0, 0), (0, 1), (8, 0), (8, 1)]
HALVES_8X16 = [(0, 0), (0, 1), (0, 8), (0, 9)]
HALVES_16X16 = [(0, 0), (0, 1), (8, 0), (8, 1), (0, 8), (0, 9), (8, 8), (8, 9)]
WORDS_8X4 = [(0, 0)]
WORDS_16X4 = [(0, 0), (8, 0)]
WORDS_8X8 = [(0, 0), (0, 4)]
WORDS_16X8 = [(0, 0), (8, 0), (0, 4), (8, 4)]
WORDS_8X16 = [(0, 0), (0, 4), (0, 8), (0, 12)]
WORDS_16X16 = [(0, 0), (8, 0), (0, 4), (8, 4), (0, 8), (8, 8), (0, 12), (8, 12)]
BYTES_8X16 = [(0, 0), (0, 1), (0, 2), (0, 3)]
BYTES_16X16 = [*BYTES_8X16, (8, 0), (8, 1), (8, 2), (8, 3)]
BYTES_8X32 = [*BYTES_8X16, (0, 16), (0, 17), (0, 18), (0, 19)]
BYTES_16X32 = [*BYTES_16X16, (0, 16), (0, 17), (0, 18), (0, 19), (8, 16), (8, 17), (8, 18), (8, 19)]
SUMS_8X8 = [(0, 0), (0, 1)]
SUMS_16X8 = [(0, 0), (0, 1), (8, 0), (8, 1)]
SUMS_16X24 = [*SUMS_16X8, (0, 8), (0, 9), (8, 8), (8, 9), (0, 16), (0, 17), (8, 16), (8, 17)]

# The tables of A, of B and of the accumulator.
MMA = {
    ("mma_fp16_fp32", (16, 8, 16)): (HALVES_16X16, HALVES_8X16, SUMS_16X8),
    ("mma_fp16_fp32", (16, 8, 8)): (HALVES_16X8, HALVES_8X8, SUMS_16X8),
    ("mma_fp16_fp16", (16, 8, 16)): (HALVES_16X16, HALVES_8X16, SUMS_16X8),
    ("mma_fp16_fp16", (16, 8, 8)): (HALVES_16X8, HALVES_8X8, SUMS_16X8),
    ("mma_bf16_fp32", (16, 8, 16)): (HALVES_16X16, HALVES_8X16, SUMS_16X8),
    ("mma_bf16_fp32", (16, 8, 8)): (HALVES_16X8, HALVES_8X8, SUMS_16X8),
    ("mma_tf32_fp32", (16, 8, 8)): (WORDS_16X8, WORDS_8X8, SUMS_16X8),
    ("mma_tf32_fp32", (16, 8, 4)): (WORDS_16X4, WORDS_8X4, SUMS_16X8),
    ("mma_fp64_fp64", (16, 8, 16)): (WORDS_16X16, WORDS_8X16, SUMS_16X8),
    ("mma_fp64_fp64", (16, 8, 8)): (WORDS_16X8, WORDS_8X8, SUMS_16X8),
    ("mma_fp64_fp64", (16, 8, 4)): (WORDS_16X4, WORDS_8X4, SUMS_16X8),
    ("mma_fp64_fp64", (8, 8, 4)): (WORDS_8X4, WORDS_8X4, SUMS_8X8),
}
for dtype in ("int8", "uint8", "u8s8", "s8u8"):
    MMA[f"mma_{dtype}_int32", (16, 8, 32)] = (BYTES_16X32, BYTES_8X32, SUMS_16X8)
    MMA[f"mma_{dtype}_int32", (16, 8, 16)] = (BYTES_16X16, BYTES_8X16, SUMS_16X8)
    MMA[f"mma_{dtype}_int32", (8, 8, 16)] = (BYTES_8X16, BYTES_8X16, SUMS_8X8)
for dtype in ("fp8", "e5m2", "e4m3e5m2", "e5m2e4m3"):
    MMA[f"mma_{dtype}_fp32", (16, 8, 32)] = (BYTES_16X32, BYTES_8X32, SUMS_16X8)


def held(matrix, table):
    """[lane, element]: what each lane holds of the matrix."""
    rows, columns = np.array(table).T
    run = sum(place in table for place in [(0, 0), (0, 1), (0, 2), (0, 3)])
    lane = np.arange(32)[:, None]
    return matrix[rows + lane // 4, columns + lane % 4 * run]


def pointer(values):
    """To registers that hold [lane, register]."""
    return RegisterPointer(SimpleNamespace(values=np.ascontiguousarray(values.T)), 0)


def warp_with(memory, index=0):
    """A warp whose shared memory is these bytes."""

    def write_shared(addresses, data):
        memory[addresses[:, None] + np.arange(data.shape[1])] = data

    return SimpleNamespace(
        index=index,
        require_converged=lambda instruction: None,
        hold=lambda registers, engine: None,
        active=lambda values: values,
        read_shared=lambda addresses, size, engine=None: memory[addresses[:, None] + np.arange(size)],
        write_shared=write_shared,
    )


def operands(shape):
    m, n, k = shape
    return np.split(np.random.default_rng(0).integers(-4, 5, (m + n, k)).astype(float), [m])


def test_every_mma_of_the_package_has_a_table():
    ours = [dag for dag in DAGS.values() if dag.family == "mma" and dag.__module__.startswith("amos_py")]
    assert {(dag.name, shape) for dag in ours for shape in dag.shapes} == MMA.keys()


@pytest.mark.parametrize(("name", "shape"), MMA)
def test_mma(name, shape):
    intrinsic, (table_a, table_b, table_c) = Intrinsic(DAGS[name], shape), MMA[name, shape]
    dtypes = [intrinsic.signature.side_type(side) for side in "ab"]
    a, b = (abs(x) if dtype == "uint8" else x for x, dtype in zip(operands(shape), dtypes, strict=True))
    word = np.float64 if intrinsic.dag.dtype == "fp64" else np.uint32
    fragments = [
        pointer(encode(held(x, table), dtype).view(word))
        for x, table, dtype in zip((a, b), (table_a, table_b), dtypes, strict=True)
    ]

    def in_registers(matrix):
        """Two fp16 sums share a register, the first one lowest."""
        data = encode(held(matrix, table_c), intrinsic.dag.accumulate)
        return data.view(intrinsic.signature.accumulator_type)

    before = np.arange(float(shape[0] * shape[1])).reshape(shape[:2])
    sums = pointer(in_registers(before))
    intrinsic.multiply.function((False, False)).twin(warp_with(None), sums, *fragments)
    np.testing.assert_array_equal(sums.file.values.T, in_registers(before + a @ b.T))


def in_swizzled_lines(matrix):
    """Lines of 32 bytes. In lines 4 to 7 of every 8, the two halves change places."""
    halves = encode(matrix, "fp16").reshape(-1, 2, 16)
    flipped = np.arange(len(halves)) % 8 >= 4
    halves[flipped] = halves[flipped, ::-1]
    return halves.ravel()


@pytest.mark.parametrize("warp", range(4))
def test_wgmma_reads_descriptors_and_gives_each_warp_sixteen_rows(warp):
    shape = (64, 24, 16)
    a, b = operands(shape)
    memory = np.concatenate([in_swizzled_lines(a), in_swizzled_lines(b)])
    # Bit 62 starts the swizzle (3: 32 bytes), bit 32 the step to the next 8 lines, bit 0 the address, in 16 bytes.
    descriptors = [pointer(np.full((32, 1), 3 << 62 | 16 << 32 | start, np.uint64)) for start in (0, 128)]
    sums = pointer(np.zeros((32, 12), np.float32))
    twin = Intrinsic(DAGS["wgmma_fp16_fp32"], shape).multiply.function((False, False)).twin
    twin(warp_with(memory, warp), sums, *descriptors)
    np.testing.assert_array_equal(sums.file.values.T, held((a @ b.T)[16 * warp :], SUMS_16X24))


@pytest.mark.parametrize(
    ("transposed", "lane_13"),
    [(False, [26, 27, 90, 91, 154, 155, 218, 219]), (True, [19, 27, 83, 91, 147, 155, 211, 219])],
)
def test_ldmatrix_and_stmatrix(transposed, lane_13):
    """Lane l names line l. Matrix i goes to register i, and each four lanes take one of its rows, or columns."""
    matrices = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    registers, addresses = pointer(np.zeros((32, 4), np.uint32)), 16 * np.arange(32)
    load_matrices(4, transposed).twin(warp_with(matrices.view(np.uint8).ravel()), registers, addresses)
    loaded = np.ascontiguousarray(registers.file.values.T).view(np.uint16)
    assert loaded[13].tolist() == lane_13
    expected = [held(matrix.T if transposed else matrix, HALVES_8X8) for matrix in matrices]
    np.testing.assert_array_equal(loaded, np.hstack(expected))
    stored = np.zeros(512, np.uint8)
    store_matrices(4, transposed).twin(warp_with(stored), addresses, registers)
    np.testing.assert_array_equal(stored.view(np.uint16), matrices.ravel())
