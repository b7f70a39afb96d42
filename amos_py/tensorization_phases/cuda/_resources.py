"""A block's registers and shared memory. The parts claim them, and they are added up here."""

from __future__ import annotations

from ...hw_abstraction import Device, blocks_per_sm, register_limit

_BASE_REGISTERS = 34  # addresses, counters and the epilogue's temporaries


class Resources:
    """A check that knows only some of the claims gets a lower bound from the same sums."""

    def __init__(self, multiplying_registers: int = 0) -> None:
        self.multiplying_registers = multiplying_registers
        self.loading_registers = 0
        self.launched_registers = 0  # where threads move registers among them, each starts with so many
        self.has_own_loaders = False  # no thread both loads and multiplies
        self.operand_bytes: dict[str, int] = {}
        self.output_bytes = 0
        self.output_borrows = True  # the output may take the operands' place
        self.control_bytes: dict[str, int] = {}  # barriers and flags, which need no wide alignment

    @property
    def registers(self) -> int:
        """An estimate for one thread; the compiler has the last word."""
        if self.launched_registers:
            return self.launched_registers
        multiplying, loading = self.multiplying_registers, self.loading_registers
        return _BASE_REGISTERS + (
            max(multiplying, loading) if self.has_own_loaders else multiplying + loading
        )

    def regions(self) -> tuple[dict[str, range], int]:
        """The named regions of shared memory, and the bytes that they take together."""
        regions, end = {}, 0
        for name, size in self.operand_bytes.items():
            regions[name] = range(end, end := end + size)
        start = 0 if self.output_borrows else end
        regions["output"] = range(start, start + self.output_bytes)
        end = max(end, start + self.output_bytes)
        for name, size in self.control_bytes.items():
            regions[name] = range(end, end := end + size)
        return regions, end

    def fits_registers(self, device: Device, threads: int) -> bool:
        return self.registers <= register_limit(device, threads)

    def blocks_per_sm(self, device: Device, threads: int) -> int:
        return blocks_per_sm(device, threads, self.regions()[1], self.registers)


def rows_fit_shared(device: Device, rows: int, row_elements: int, bits: int) -> bool:
    """Whether the bare elements fit a block. It prunes tiles before their padding and alignment are known."""
    return rows * row_elements * bits // 8 <= device.shared_bytes_per_block
