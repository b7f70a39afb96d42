"""The tensors on which an operator's candidates run, and the check of what they leave there."""

import numpy as np

from ...core import InputError
from ...ir import Operator, Program, numpy_dtype, random_array
from ...reference import are_right, reference
from ...space import Failure
from ...workers import process_memory_bytes
from .._call_form import lay_out
from .._outcome import CandidateError
from ._guarded import BAND_BYTE, GuardedMemory
from ._loaded import HostProgram
from ._timing import time_us

# Each output has its reference and tolerance, and as much again while they are computed and compared.
_CHECKING_BYTES_PER_OUTPUT = 56
_COPIES_OF_TENSORS = 5  # Packing may widen and pad them, and the finalists have a copy each.


def require_host_room(operator: Operator) -> None:
    needed_bytes = (
        _COPIES_OF_TENSORS * operator.traffic_bytes + _CHECKING_BYTES_PER_OUTPUT * operator.output.size
    )
    if needed_bytes > (usable_bytes := process_memory_bytes()):
        raise InputError(
            f"tuning {operator.name} needs {needed_bytes / 2**30:.1f} GiB of host memory, "
            f"and this process may use {usable_bytes / 2**30:.1f} GiB; use a smaller problem"
        )


class HostWorkbench:
    def __init__(self, operator: Operator, seed: int = 0) -> None:
        self.operator = operator
        self.memory = {
            each.name: GuardedMemory(each.size_bytes) for each in (*operator.inputs, operator.output)
        }
        rng = np.random.default_rng(seed)
        inputs = [random_array(tensor, rng) for tensor in operator.inputs]
        for tensor, array in zip(operator.inputs, inputs, strict=True):
            self.memory[tensor.name].data[:] = array.reshape(-1).view(np.uint8)
            self.memory[tensor.name].make_read_only()
        self.output = self.memory[operator.output.name].data
        self._expected, self._tolerance = reference(operator, inputs)
        self._right_bytes = np.empty(
            0, np.uint8
        )  # Most schedules add in the same order, and give the same bits.

    def check_output(self) -> None:
        if np.array_equal(self.output, self._right_bytes):
            return
        tensor = self.operator.output
        got = self.output.view(numpy_dtype(tensor.dtype))
        wrong = np.flatnonzero(~are_right(self.operator, got, self._expected, self._tolerance))
        if wrong.size:
            index = [int(each) for each in np.unravel_index(wrong[0], tensor.shape)]
            reason = f"{wrong.size} of {tensor.size} outputs are wrong, first at {index}"
            found, due = float(got[wrong[0]]), float(self._expected[wrong[0]])
            raise CandidateError(Failure.WRONG_RESULT, f"{reason}: {found:.6g} where {due:.6g} is due")
        self._right_bytes = self.output.copy()


class Candidate:
    """A loaded program with its own scratch. Calling it runs it on the workbench."""

    def __init__(self, bench: HostWorkbench, program: Program) -> None:
        self._bench = bench
        self._loaded = HostProgram(program)
        form = self._loaded.form
        own = {each.name: GuardedMemory(lay_out({"": each.size_bytes})[1]) for each in form.scratch}
        self._unwritten = [own[each.name].data for each in form.scratch if not each.zeroed]
        for each in form.scratch:
            if each.zeroed:
                own[each.name].data[:] = 0
                own[each.name].make_read_only()
        self._memory = bench.memory | own
        self._addresses = {name: memory.address for name, memory in self._memory.items()}
        if form.constant_inputs:
            ready = self._memory[form.ready.name] = GuardedMemory(form.ready.size_bytes)
            ready.data[:] = 0
            self._loaded.prepare(self._addresses, ready.address)
            ready.make_read_only()
            for tensor in form.constant_inputs:
                del self._addresses[tensor.name]
            self._addresses |= form.within_ready(ready.address)

    def __call__(self) -> None:
        self._loaded.run(self._addresses)

    def verify(self, poison: int = BAND_BYTE) -> float:
        """Run it once on memory full of that byte. Raise CandidateError, or give the run's microseconds."""
        for memory in (self._bench.output, *self._unwritten):
            memory[:] = poison
        run_us = time_us(self)
        self.check()
        return run_us

    def check(self) -> None:
        """Check what its last run has left."""
        for name, memory in self._memory.items():
            if not memory.is_band_intact:
                raise CandidateError(Failure.ILLEGAL_ACCESS, f"it wrote before the start of {name}")
        self._bench.check_output()
