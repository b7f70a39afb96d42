"""The description of a processor, and the least time that it needs for an operator."""

import math
from dataclasses import dataclass

from ...ir import X86_ARCH, Operator
from .._devices import Device
from ._dag import x86_dags

# Every kernel may use these, which make up x86-64-v3. All flags are spelled as in /proc/cpuinfo.
BASE_FLAGS = ("avx2", "fma", "f16c", "bmi1", "bmi2", "movbe", "abm")
# These tell apart the processors of one name, as virtual machines offer them.
_TELLING_FLAGS = ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8", "amx_bf16")

# Linux gives only the clock of the moment, and no bandwidth, so every processor gets these guesses.
_CLOCK_GHZ = 3.0
_MEMORY_BYTES_PER_CYCLE = 6.0  # for each core


@dataclass(frozen=True)
class Processor:
    name: str
    flags: str  # They are sorted, with spaces between them.
    threads: int  # Kernels are made for so many.
    l1_bytes: int  # Each core has its own first two caches.
    l2_bytes: int
    l3_bytes: int

    @property
    def arch(self) -> str:
        return "+".join([X86_ARCH, *(flag for flag in _TELLING_FLAGS if not self.lacks((flag,)))])

    @property
    def clock_ghz(self) -> float:
        return _CLOCK_GHZ

    @property
    def memory_bytes_per_cycle(self) -> float:
        return _MEMORY_BYTES_PER_CYCLE

    def lacks(self, flags: tuple[str, ...]) -> list[str]:
        present = self.flags.split()
        return [flag for flag in flags if flag not in present]

    def floor_us(self, operator: Operator) -> float:
        """The slower of the arithmetic, on the fastest instruction for its type, and the memory traffic."""
        usable = [dag for dag in x86_dags() if dag.dtype == operator.dtype and not self.lacks(dag.flags)]
        products_per_cycle = max(
            (dag._per_cycle_on(self.name) * math.prod(dag.shapes[0]) for dag in usable), default=1
        )
        arithmetic_cycles = operator.operations / 2 / products_per_cycle
        cycles = max(arithmetic_cycles, operator.traffic_bytes / _MEMORY_BYTES_PER_CYCLE)
        return cycles / self.threads / _CLOCK_GHZ / 1e3


Machine = Device | Processor


def llvm_feature(flag: str) -> str:
    """LLVM's name for a flag."""
    return flag.replace("_", "-" if flag.startswith("amx") else "")
