"""What a call of a program takes, once its constant inputs have been prepared."""

import hashlib
from collections.abc import Mapping, Sequence

from ..core import InputError, Tensor, cached_property
from ..ir import REORDERED, Launch, Program, Scratch
from ._arguments import DeviceView

LINE_BYTES = 64
_GPU_ALIGNMENT_BYTES = 512  # as an allocation of its own would have
_SEAL_LENGTHS = 4096


def lay_out(
    sizes_bytes: Mapping[str, int], start_bytes: int = 0, alignment_bytes: int = LINE_BYTES
) -> tuple[dict[str, int], int]:
    """The offsets of buffers that follow one another, and where they end."""
    offsets = {}
    for name, size_bytes in sizes_bytes.items():
        offsets[name] = start_bytes
        start_bytes += -(-size_bytes // alignment_bytes) * alignment_bytes
    return offsets, start_bytes


class CallForm:
    """For a frozen program, a `ready` tensor stands in for the constant inputs.

    That tensor holds the constants that a call reads. On the CPU it starts with a seal, which names its
    program. A call cannot read a GPU's memory without waiting, so there the seal decides its length.
    Programs that reorder the same weights in the same way agree on that length, and take each other's tensor.
    """

    def __init__(self, program: Program) -> None:
        frozen = set(program.frozen)
        self._program = program
        self.once = [each for each in program.launches if frozen.issuperset(each.buffers)]
        self.each_time: list[Launch] = [each for each in program.launches if each not in self.once]
        self.constant_inputs = tuple(each for each in program.inputs if each.name in frozen)
        read = {name for launch in self.each_time for name in launch.buffers}
        self.kept_inputs = [each for each in self.constant_inputs if each.name in read]
        kept: list[Tensor | Scratch] = [
            *self.kept_inputs,
            *(each for each in program.scratch if each.name in frozen),
        ]
        sizes_bytes = {each.name: each.size_bytes for each in kept}
        self._kept = kept
        alignment_bytes = LINE_BYTES if program.is_for_cpu else _GPU_ALIGNMENT_BYTES
        self.ready_offsets, self._kept_bytes = lay_out(sizes_bytes, alignment_bytes, alignment_bytes)
        self.inputs = tuple(
            dict.fromkeys(self.ready if each.name in frozen else each for each in program.inputs)
        )
        self.tensors = (*self.inputs, program.output)
        self.scratch = tuple(each for each in program.scratch if each.name not in frozen)

    @cached_property
    def seal(self) -> bytes:
        return hashlib.sha256(repr(self._program).encode()).digest()

    @cached_property
    def ready(self) -> Tensor:
        is_shared = any(isinstance(each, Scratch) and each.name.startswith(REORDERED) for each in self._kept)
        seal = hashlib.sha256(repr(self._kept).encode()).digest() if is_shared else self.seal
        spare_bytes = 0 if self._program.is_for_cpu else int.from_bytes(seal, "little") % _SEAL_LENGTHS
        return Tensor("the prepared operand", (self._kept_bytes + spare_bytes,), "uint8")

    def within_ready(self, address: int) -> dict[str, int]:
        return {name: address + offset for name, offset in self.ready_offsets.items()}

    def check_ready(self, views: Sequence[DeviceView]) -> None:
        for tensor, view in zip(self.inputs, views, strict=False):
            if self.constant_inputs and tensor is self.ready and view.shape != tensor.shape:
                raise self.unprepared()

    def unprepared(self) -> InputError:
        return InputError(
            f"{self.ready.name} is not what this kernel's prepare() returns; pass kernel.prepare(w) in place of w"
        )
