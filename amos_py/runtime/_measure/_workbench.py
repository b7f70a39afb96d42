"""The buffers on which an operator's candidates run."""

from weakref import WeakKeyDictionary

from ...ir import Operator
from .._compiler import compile_source
from .._cuda._launcher import LoadedProgram, Module, zero_scratch
from .._cuda._memory import Banded, DeviceMemory

MAX_SETS = 256
NAN_BYTE = 0xFF  # repeated, it is a NaN in every float type
_INPUT_BAND_BYTES = 4096
_GUARD_BAND_BYTES = 65536


class Workbench:
    """Input sets and outputs to rotate through, so that no launch finds its data in `cache_bytes` of L2."""

    def __init__(self, operator: Operator, cache_bytes: int, stream: int) -> None:
        self.operator = operator
        self.stream = stream
        input_bytes = [tensor.size_bytes for tensor in operator.inputs]
        set_count = min(2 * cache_bytes // sum(input_bytes) + 1, MAX_SETS)
        output_count = min(2 * cache_bytes // operator.output.size_bytes + 1, set_count)

        self._inputs = Banded(input_bytes * set_count, _INPUT_BAND_BYTES)
        self._inputs.fill(NAN_BYTE, stream)
        starts = range(0, len(self._inputs.addresses), len(input_bytes))
        self.input_sets = [self._inputs.addresses[start : start + len(input_bytes)] for start in starts]

        # The first output is the one that gets checked.
        self.guarded_output = Banded([operator.output.size_bytes], _GUARD_BAND_BYTES)
        self._other_outputs = Banded([operator.output.size_bytes] * (output_count - 1), _INPUT_BAND_BYTES)
        self.outputs = self.guarded_output.addresses + self._other_outputs.addresses
        self._scratch_memory: DeviceMemory | None = None
        self._prepared: WeakKeyDictionary[LoadedProgram, tuple[Banded, list[tuple[int, ...]]]]
        self._prepared = WeakKeyDictionary()

    @property
    def first_set_span(self) -> tuple[int, int]:
        """The address and the size of the first input set, with its bands."""
        last_band, last_band_bytes = self._inputs.bands()[len(self.operator.inputs)]
        return self._inputs.memory.address, last_band + last_band_bytes - self._inputs.memory.address

    def fill_inputs(self, reference: Module) -> None:
        """Random values, the same in every process."""
        seed = 0
        for addresses in self.input_sets:
            for position, (tensor, address) in enumerate(zip(self.operator.inputs, addresses, strict=True)):
                seed += 1
                reference.for_each(f"fill_{position}", tensor.size, self.stream, address, seed)

    def scratch_for(self, loaded: LoadedProgram) -> Banded:
        """Valid until the next call: one allocation serves all candidates, since freeing is slow."""
        sizes_bytes = [scratch.size_bytes for scratch in loaded.form.scratch]
        buffers = Banded(sizes_bytes, _GUARD_BAND_BYTES, reuse=self._scratch_memory)
        self._scratch_memory = buffers.memory
        return buffers

    def poison(self, loaded: LoadedProgram, scratch: Banded, byte: int) -> None:
        self.guarded_output.fill(byte, self.stream)
        if loaded.form.scratch:
            scratch.fill(byte, self.stream)
            zero_scratch(loaded.form.scratch, scratch.addresses, self.stream)

    def launch(self, loaded: LoadedProgram, turn: int, scratch: Banded | None = None) -> None:
        position = turn % len(self.input_sets)
        addresses = (*self.arguments(loaded)[position], self.outputs[position % len(self.outputs)])
        loaded.launch(addresses, self.stream, scratch.addresses if scratch else None)

    def arguments(self, loaded: LoadedProgram) -> list[tuple[int, ...]]:
        """The input sets as the program takes them. The first call prepares those of a frozen one."""
        form = loaded.form
        if not form.constant_inputs:
            return self.input_sets
        if loaded not in self._prepared:
            ready = Banded([form.ready.size_bytes] * len(self.input_sets), _INPUT_BAND_BYTES)
            ready.fill(NAN_BYTE, self.stream)
            sets = []
            for addresses, address in zip(self.input_sets, ready.addresses, strict=True):
                places = dict(zip((*loaded.program.inputs, form.ready), (*addresses, address), strict=True))
                loaded.prepare([places[each] for each in (*form.constant_inputs, form.ready)], self.stream)
                sets.append(tuple(places[each] for each in form.inputs))
            self._prepared[loaded] = ready, sets
        return self._prepared[loaded][1]


def compile_reference(operator: Operator, arch: str) -> bytes:
    from ...reference import reference_program

    return compile_source(reference_program(operator), arch).cubin


def load_reference(operator: Operator, arch: str) -> Module:
    return Module(compile_reference(operator, arch))
