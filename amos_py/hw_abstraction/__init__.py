"""What Tensor Core instructions mean, what they emit, and which cards have them."""

from ._abstraction import ComputeAbstraction, HardwareAbstraction, MemoryAbstraction
from ._dag import HardwareAbstractionDAG, registered_dags
from ._elementwise import ElementwiseComputeAbstraction, ElementwiseMemoryAbstraction
from .cuda._mma import MMABaseHwAbsDAG
from .cuda._variants import (
    WMMABf16Fp32,
    WMMABin1Int32,
    WMMAFp16Fp16,
    WMMAFp16Fp32,
    WMMAFp64Fp64,
    WMMAInt4Int32,
    WMMAInt8Int32,
    WMMATf32Fp32,
)
from .cuda._wgmma import WGMMABaseHwAbsDAG
from .cuda._wmma import (
    WMMABaseHwAbsDAG,
    WMMAFillFragment,
    WMMALoadMatrixSync,
    WMMAMmaSync,
    WMMAStoreMatrixSync,
)

__all__ = [
    "ComputeAbstraction",
    "ElementwiseComputeAbstraction",
    "ElementwiseMemoryAbstraction",
    "HardwareAbstraction",
    "HardwareAbstractionDAG",
    "MMABaseHwAbsDAG",
    "MemoryAbstraction",
    "WGMMABaseHwAbsDAG",
    "WMMABaseHwAbsDAG",
    "WMMABf16Fp32",
    "WMMABin1Int32",
    "WMMAFillFragment",
    "WMMAFp16Fp16",
    "WMMAFp16Fp32",
    "WMMAFp64Fp64",
    "WMMAInt4Int32",
    "WMMAInt8Int32",
    "WMMALoadMatrixSync",
    "WMMAMmaSync",
    "WMMAStoreMatrixSync",
    "WMMATf32Fp32",
    "registered_dags",
]
