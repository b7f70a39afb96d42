"""Descriptions of GPUs, and the least time that one needs for an operator."""

import re
from dataclasses import dataclass, replace

from ..core import TYPES
from ..ir import Operator

KIB = 1024
MIB = 1024 * KIB
LAUNCH_US = 1.0

# These are Tensor Core rates relative to fp16.
_RELATIVE_RATES = {"fp16": 1, "bf16": 1, "tf32": 0.5, "fp8": 2, "int8": 2, "int4": 4, "bin1": 16}
# Cards of these compute capabilities can multiply each type, whether or not we have the instruction.
_CAPABILITIES = {
    "fp16": range(70, 1000),
    "int8": range(72, 1000),
    **dict.fromkeys(("int4", "bin1"), range(75, 91)),
    **dict.fromkeys(("bf16", "tf32", "fp64"), range(80, 1000)),
    "fp8": range(89, 1000),
}
# The other 8-bit types run on the same units as fp8 and int8 do.
_LIKE = {name: "fp8" if row.is_float else "int8" for name, row in TYPES.items() if row.bits == 8}


@dataclass(frozen=True)
class Device:
    name: str
    capability: int  # 90 is compute capability 9.0
    sm_count: int
    clock_ghz: float
    bandwidth_tb_s: float  # what a large copy reaches, not the datasheet's peak
    fp16_tflops: float  # what a large matrix product reaches, accumulating in fp32
    fp64_tflops: float
    l2_bytes: int
    shared_bytes_per_sm: int
    shared_bytes_per_block: int
    threads_per_sm: int
    blocks_per_sm: int
    registers_per_sm: int = 65536

    @property
    def arch(self) -> str:
        # wgmma exists only in Hopper's architecture-specific target.
        return "sm_90a" if self.capability == 90 else f"sm_{self.capability}"

    @property
    def has_async_copy(self) -> bool:
        return self.capability >= 80

    @property
    def has_tma(self) -> bool:
        """TMA, and with it clusters and transaction barriers, as far as we generate them."""
        return self.capability == 90

    def tflops(self, dtype: str, accumulate: str = "fp32") -> float:
        if dtype == "fp64":
            return self.fp64_tflops
        # A GeForce card halves its rate when it sums in fp32, which is the rate that `fp16_tflops` holds.
        is_full_rate = is_geforce(self.name) and (accumulate != "fp32" or not TYPES[dtype].is_float)
        return self.fp16_tflops * _RELATIVE_RATES[_LIKE.get(dtype, dtype)] * (2 if is_full_rate else 1)

    def floor_us(self, operator: Operator) -> float:
        """One launch, plus the slower of the arithmetic and the memory traffic."""
        arithmetic_us = operator.operations / self.tflops(operator.dtype, operator.accumulate) / 1e6
        return LAUNCH_US + max(arithmetic_us, operator.traffic_bytes / self.bandwidth_tb_s / 1e6)


_H100 = Device("H100", 90, 132, 1.755, 3.0, 800, 67, 50 * MIB, 228 * KIB, 227 * KIB, 2048, 32)

MODELS = {
    "h100": _H100,
    "h200": replace(_H100, name="H200", bandwidth_tb_s=4.3, l2_bytes=60 * MIB),
    "a100": Device("A100", 80, 108, 1.41, 1.7, 280, 19.5, 40 * MIB, 164 * KIB, 163 * KIB, 2048, 32),
    "rtx4090": Device("RTX 4090", 89, 128, 2.52, 0.92, 165, 1.3, 72 * MIB, 100 * KIB, 99 * KIB, 1536, 24),
    "rtx3090": Device("RTX 3090", 86, 82, 1.7, 0.85, 71, 0.56, 6 * MIB, 100 * KIB, 99 * KIB, 1536, 16),
    "t4": Device("T4", 75, 40, 1.59, 0.26, 45, 0.25, 4 * MIB, 64 * KIB, 64 * KIB, 1024, 16),
    "v100": Device("V100", 70, 80, 1.53, 0.82, 100, 7.8, 6 * MIB, 96 * KIB, 96 * KIB, 2048, 32),
}
# These cards share a model's architecture, but not its rates, so the driver's figures would mislead.
_CUT_DOWN_CARDS = (
    replace(
        _H100, name="H20", sm_count=78, clock_ghz=1.98, bandwidth_tb_s=3.6, fp16_tflops=148, fp64_tflops=1
    ),
    replace(_H100, name="H800", fp64_tflops=1),
)


def is_geforce(name: str) -> bool:
    return bool(re.search(r"GeForce|^RTX [34]090$", name))


def known_card(device: Device) -> Device | None:
    """The card with measured or published rates of which `device` is one, or a variant, or a slice."""
    for card in (*MODELS.values(), *_CUT_DOWN_CARDS):
        if card.capability == device.capability and re.search(rf"\b{card.name}(?!\d)", device.name):
            return card
    return None


def is_rate_a_guess(device: object, dtype: str) -> bool:
    """Whether the arithmetic rate, and so the floor, rests on no measured or published figure."""
    if not isinstance(device, Device):
        return True  # A processor's clock is not known.
    card = known_card(device)
    is_unpublished = dtype == "bin1" or (dtype == "int4" and device.capability >= 90)
    return card is None or card.sm_count != device.sm_count or is_unpublished


def can_multiply(device: Device, dtype: str) -> bool:
    """Whether the card itself has a matrix instruction for this type."""
    return device.capability in _CAPABILITIES.get(_LIKE.get(dtype, dtype), ())
