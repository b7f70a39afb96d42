"""A program: its source and how to launch it. Launcher, emulator and records read the same one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..core import Tensor

X86_ARCH = "x86-64"  # The flags that a program needs follow it, each after a plus sign.
REORDERED = "reordered_"  # A scratch buffer whose name starts so has one layout under every schedule.
STEP_MARK = "_of_step_"  # The kernels of a chain that is not fused have this in their names.


@dataclass(frozen=True)
class TensorMap:
    """The arguments of cuTensorMapEncodeTiled, or of cuTensorMapEncodeIm2col. The innermost axis is first."""

    buffer: str  # the name of a tensor or of a scratch buffer
    element_bytes: int  # Elements out of bounds read as zero.
    sizes: tuple[int, ...]
    strides_bytes: tuple[int, ...]  # The innermost axis has none.
    box: tuple[int, ...]  # For im2col it is (channels per pixel, pixels per column).
    element_strides: tuple[int, ...]
    swizzle_bytes: int  # 0, 32, 64 or 128
    lower_corner: tuple[int, ...] = ()  # Only im2col has corners.
    upper_corner: tuple[int, ...] = ()
    rounds_to_tf32: bool = False  # If it is false, TMA copies the bits of fp32 elements unchanged.

    @property
    def data_type(self) -> str:
        """The driver's name for the type of the elements."""
        name = "TFLOAT32" if self.rounds_to_tf32 else f"UINT{8 * self.element_bytes}"
        return f"CU_TENSOR_MAP_DATA_TYPE_{name}"

    @property
    def is_im2col(self) -> bool:
        return bool(self.lower_corner)


@dataclass(frozen=True)
class Scratch:
    """Global memory that a program needs for itself. Each stream gets its own."""

    name: str
    size_bytes: int
    zeroed: bool = False  # It is zero before the first run, and every run leaves it zero again.


@dataclass(frozen=True)
class Launch:
    """One kernel, on a one-dimensional grid. On the CPU each block is one thread."""

    kernel: str
    blocks: int
    threads: int
    cluster_blocks: int  # It is 1 without clusters. Sizes above 8 are not portable.
    shared_bytes: int  # the dynamic shared memory of one block
    arguments: tuple[str | TensorMap, ...]  # A name stands for that buffer's address.
    # It may start before the kernel ahead of it ends, and waits for that itself. The source shows as much, so
    # the repr leaves it out, and a saved prepared operand keeps its seal.
    is_dependent: bool = field(default=False, repr=False)

    @property
    def buffers(self) -> list[str]:
        return [each.buffer if isinstance(each, TensorMap) else each for each in self.arguments]


def with_derived_buffers(
    constants: Sequence[str], passes: Sequence[Launch], scratch: Sequence[Scratch]
) -> tuple[str, ...]:
    """The constants, and all that the passes make of them alone. A buffer's first pass writes it."""
    names = list(constants)
    unwritten = {buffer.name for buffer in scratch} - set(names)
    for launch in passes if constants else ():
        written = unwritten.intersection(launch.buffers)
        unwritten -= written
        if set(launch.buffers) <= {*names, *written}:
            names += sorted(written)
    return tuple(names)


@dataclass(frozen=True)
class Program:
    """Launches that run in order on one stream. On a GPU every buffer must start on a multiple of 16 bytes."""

    source: str  # It is CUDA that includes no header, or LLVM IR for the CPU.
    arch: str
    inputs: tuple[Tensor, ...]
    output: Tensor
    scratch: tuple[Scratch, ...]
    launches: tuple[Launch, ...]
    # These inputs and scratch buffers are constants. A launch that touches no others runs only once.
    frozen: tuple[str, ...] = ()

    @property
    def is_for_cpu(self) -> bool:
        return self.arch.startswith(X86_ARCH)

    @property
    def truncates_to_tf32(self) -> bool:
        """Whether it multiplies tf32 operands that nothing has rounded, as kernels in old records do."""
        arguments = (argument for launch in self.launches for argument in launch.arguments)
        by_tma = any(isinstance(each, TensorMap) and each.rounds_to_tf32 for each in arguments)
        return ".tf32.tf32" in self.source and not by_tma and "round_to_tf32" not in self.source
