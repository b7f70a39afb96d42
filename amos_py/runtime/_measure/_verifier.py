"""Checking a candidate on the device, against the operator's reference."""

import time
from collections.abc import Sequence

import numpy as np

from ...core import InputError
from ...ir import Operator, Scratch, numpy_dtype
from ...reference import stored_reductions
from ...space import Failure
from .._compiler import compile_source
from .._cuda._driver import call
from .._cuda._launcher import LoadedProgram, Module
from .._cuda._memory import Banded, DeviceMemory, download, fill
from .._outcome import CandidateError
from ._timing import Stopwatch
from ._workbench import NAN_BYTE, Workbench

CHUNK_ELEMENTS = 1 << 28
# The second differs, so that whatever depends on unwritten memory changes, in integers too.
_POISON_BYTES = (NAN_BYTE, 0x7F)

# The words that a check leaves on the device. One for each band and each zeroed scratch follows.
_WRONG_COUNT, _FIRST_WRONG, _OUTPUT_CHECKSUM, _INPUT_CHECKSUM, _FIRST_REGION = range(5)
_TALLY_BYTES = 1 << 16

CHECKS_SOURCE = r"""
typedef unsigned long long u64;

__device__ u64 first_index() { return blockIdx.x * (u64)blockDim.x + threadIdx.x; }
__device__ u64 index_step() { return gridDim.x * (u64)blockDim.x; }

__device__ void add_up(u64 part, u64* total) {
  for (int distance = 16; distance; distance /= 2) part += __shfl_xor_sync(~0u, part, distance);
  if (threadIdx.x % 32 == 0 && part) atomicAdd(total, part);
}

__device__ u64 mix(u64 value, u64 position) {
  value = (value + position * 0x9e3779b97f4a7c15ull + 1) * 0xd6e8feb86659fd93ull;
  value = (value ^ (value >> 32)) * 0xd6e8feb86659fd93ull;
  return value ^ (value >> 32);
}

extern "C" __global__ void count_other_bytes(const unsigned char* data, u64 size, u64 byte, u64* total) {
  u64 count = 0;
  for (u64 i = first_index(); i < size; i += index_step()) count += data[i] != byte;
  add_up(count, total);
}

extern "C" __global__ void checksum(const unsigned char* data, u64 size, u64* total) {
  u64 sum = 0;
  for (u64 i = first_index(); i < size / 8; i += index_step()) sum += mix(((const u64*)data)[i], i);
  for (u64 i = size / 8 * 8 + first_index(); i < size; i += index_step()) sum += mix(data[i], i);
  add_up(sum, total);
}
"""


def memory_needed_bytes(operator: Operator) -> int:
    """For one set of tensors and the reference."""
    earlier_bytes = sum(8 * reduction.result.size for reduction in stored_reductions(operator))
    return operator.traffic_bytes + earlier_bytes + (8 + 4) * min(operator.output.size, CHUNK_ELEMENTS)


def require_room(operator: Operator, memory_bytes: int) -> None:
    if (needed_bytes := memory_needed_bytes(operator)) > memory_bytes:
        raise InputError(
            f"{operator.name} needs {needed_bytes / 2**30:.1f} GiB of GPU memory, and the card has "
            f"{memory_bytes / 2**30:.1f} GiB; use a smaller problem"
        )


class Verifier:
    """Holds the reference for the first input set of a filled workbench."""

    def __init__(self, bench: Workbench, reference: Module, arch: str) -> None:
        self._bench = bench
        self._reference = reference
        self._checks = Module(compile_source(CHECKS_SOURCE, arch).cubin)
        self._tally = DeviceMemory(_TALLY_BYTES)
        self._stopwatch = Stopwatch(bench.stream)
        operator = bench.operator
        size = operator.output.size
        self._chunks = [
            (first, min(CHUNK_ELEMENTS, size - first)) for first in range(0, size, CHUNK_ELEMENTS)
        ]
        self._expected = DeviceMemory(8 * self._chunks[0][1])
        self._tolerance = DeviceMemory(4 * self._chunks[0][1])
        self._earlier = [DeviceMemory(8 * reduction.result.size) for reduction in stored_reductions(operator)]
        self._operands = (*bench.input_sets[0], *(memory.address for memory in self._earlier))

        for position, reduction in enumerate(stored_reductions(operator)):
            reference.for_each(f"earlier_{position}", reduction.result.size, bench.stream, *self._operands)
        self._clear_tally()
        self._add_checksum(*bench.first_set_span, _INPUT_CHECKSUM)
        self._input_checksum = self._read_tally(_FIRST_REGION)[_INPUT_CHECKSUM]
        started = time.perf_counter()
        self._compute_reference(*self._chunks[0])
        call("cuStreamSynchronize", bench.stream)
        chunk_seconds = time.perf_counter() - started
        # What each check spends on a reference too large to keep.
        self.recompute_seconds = chunk_seconds * len(self._chunks) if len(self._chunks) > 1 else 0.0

    def verify(self, loaded: LoadedProgram, scratch: Banded) -> float:
        """Raise CandidateError, or give the faster run's microseconds: a rough upper bound."""
        first_us, first_checksum = self._run(loaded, scratch, _POISON_BYTES[0], compare=True)
        second_us, second_checksum = self._run(loaded, scratch, _POISON_BYTES[1], compare=False)
        if first_checksum != second_checksum:
            reason = "two runs gave different bits: a race, or a use of memory that it did not write"
            raise CandidateError(Failure.WRONG_RESULT, reason)
        return min(first_us, second_us)

    def _run(self, loaded: LoadedProgram, scratch: Banded, poison: int, compare: bool) -> tuple[float, int]:
        bench = self._bench
        self._clear_tally()
        bench.poison(loaded, scratch, poison)
        (run_us,) = self._stopwatch.time_us(lambda: bench.launch(loaded, 0, scratch), repeats=1)

        regions = self._regions(loaded.form.scratch, scratch, poison)
        for word, (address, size_bytes, byte, _) in enumerate(regions, _FIRST_REGION):
            arguments = (address, size_bytes, byte, self._word(word))
            self._checks.for_each("count_other_bytes", size_bytes // 8, bench.stream, *arguments)
        self._add_checksum(bench.outputs[0], bench.operator.output.size_bytes, _OUTPUT_CHECKSUM)
        self._add_checksum(*bench.first_set_span, _INPUT_CHECKSUM)
        if compare:
            self._compare()

        tally = self._read_tally(_FIRST_REGION + len(regions))
        if tally[_INPUT_CHECKSUM] != self._input_checksum:
            raise CandidateError(Failure.ILLEGAL_ACCESS, "it wrote in or beside its inputs")
        for changed_bytes, (_, _, byte, what) in zip(tally[_FIRST_REGION:], regions, strict=True):
            if changed_bytes:
                failure = Failure.ILLEGAL_ACCESS if byte == poison else Failure.WRONG_RESULT
                raise CandidateError(failure, f"it changed {changed_bytes} bytes {what}")
        if tally[_WRONG_COUNT]:
            raise CandidateError(
                Failure.WRONG_RESULT, self._describe(tally[_WRONG_COUNT], tally[_FIRST_WRONG])
            )
        return run_us, tally[_OUTPUT_CHECKSUM]

    def _regions(
        self, buffers: Sequence[Scratch], scratch: Banded, poison: int
    ) -> list[tuple[int, int, int, str]]:
        """What a run must leave as it was: address, size, the byte that fills it, and a description."""
        before, after = self._bench.guarded_output.bands()
        regions = [(*before, poison, "before its output"), (*after, poison, "past its output")]
        if buffers:
            places = [f"before scratch {buffers[0].name}"]
            places += [f"past scratch {buffer.name}" for buffer in buffers]
            regions += [(*band, poison, place) for band, place in zip(scratch.bands(), places, strict=True)]
        for buffer, address in zip(buffers, scratch.addresses, strict=True):
            if buffer.zeroed:
                regions.append(
                    (address, buffer.size_bytes, 0, f"of scratch {buffer.name}, which must end zero")
                )
        return regions

    def _compute_reference(self, first: int, count: int) -> None:
        results = (self._expected.address, self._tolerance.address)
        self._reference.for_each(
            "reference", count, self._bench.stream, *self._operands, *results, first, count
        )

    def _compare(self) -> None:
        buffers = (self._bench.outputs[0], self._expected.address, self._tolerance.address)
        result = self._word(_WRONG_COUNT)
        for first, count in self._chunks:
            if len(self._chunks) > 1:
                self._compute_reference(first, count)
            self._reference.for_each("compare", count, self._bench.stream, *buffers, first, count, result)

    def _describe(self, wrong_count: int, first_wrong: int) -> str:
        output, stream = self._bench.operator.output, self._bench.stream
        index = [int(coordinate) for coordinate in np.unravel_index(first_wrong, output.shape)]
        text = f"{wrong_count} of {output.size} outputs are wrong, first at {index}"
        if len(self._chunks) > 1 or output.bits < 8:
            return text
        address = self._bench.outputs[0] + first_wrong * output.bits // 8
        found = float(download(address, (1,), numpy_dtype(output.dtype), stream)[0])
        expected = float(download(self._expected.address + 8 * first_wrong, (1,), "float64", stream)[0])
        return f"{text}: {found:.6g} where {expected:.6g} is due"

    def _add_checksum(self, address: int, size_bytes: int, word: int) -> None:
        self._checks.for_each(
            "checksum", size_bytes // 64, self._bench.stream, address, size_bytes, self._word(word)
        )

    def _word(self, position: int) -> int:
        return self._tally.address + 8 * position

    def _clear_tally(self) -> None:
        fill(self._tally.address, _TALLY_BYTES, 0, self._bench.stream)
        fill(self._word(_FIRST_WRONG), 8, 0xFF, self._bench.stream)

    def _read_tally(self, words: int) -> list[int]:
        return download(self._tally.address, (words,), "uint64", self._bench.stream).tolist()
