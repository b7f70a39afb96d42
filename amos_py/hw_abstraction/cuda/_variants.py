"""Every variant of every family, as data."""

from .._dag import NEWEST_CAPABILITY
from ._fma import FMABaseHwAbsDAG
from ._mma import MMABaseHwAbsDAG
from ._wgmma import WGMMABaseHwAbsDAG, wgmma_shapes
from ._wmma import WMMABaseHwAbsDAG

_SINCE_TURING = range(75, NEWEST_CAPABILITY)
_SINCE_AMPERE = range(80, NEWEST_CAPABILITY)
_AFTER_HOPPER = 91  # the sub-byte types are deprecated, and untried on later cards


class WGMMAFp16Fp32(WGMMABaseHwAbsDAG):
    name, dtype, accumulate = "wgmma_fp16_fp32", "fp16", "fp32"
    shapes = wgmma_shapes(dtype)
    transposes = True


class WGMMABf16Fp32(WGMMAFp16Fp32):
    name, dtype = "wgmma_bf16_fp32", "bf16"


class WGMMATf32Fp32(WGMMABaseHwAbsDAG):
    name, dtype, accumulate = "wgmma_tf32_fp32", "tf32", "fp32"
    shapes = wgmma_shapes(dtype)


class WGMMAFp8Fp32(WGMMABaseHwAbsDAG):
    name, dtype, accumulate = "wgmma_fp8_fp32", "fp8", "fp32"
    shapes = wgmma_shapes(dtype)


class WGMMAInt8Int32(WGMMABaseHwAbsDAG):
    name, dtype, accumulate = "wgmma_int8_int32", "int8", "int32"
    shapes = wgmma_shapes(dtype)


class WGMMAE5m2Fp32(WGMMAFp8Fp32):
    name, dtype = "wgmma_e5m2_fp32", "e5m2"


class WGMMAE4m3E5m2Fp32(WGMMAFp8Fp32):
    name, dtype = "wgmma_e4m3e5m2_fp32", "e4m3e5m2"


class WGMMAE5m2E4m3Fp32(WGMMAFp8Fp32):
    name, dtype = "wgmma_e5m2e4m3_fp32", "e5m2e4m3"


class WGMMAUint8Int32(WGMMAInt8Int32):
    name, dtype = "wgmma_uint8_int32", "uint8"


class WGMMAU8S8Int32(WGMMAInt8Int32):
    name, dtype = "wgmma_u8s8_int32", "u8s8"


class WGMMAS8U8Int32(WGMMAInt8Int32):
    name, dtype = "wgmma_s8u8_int32", "s8u8"


class MMAFp16Fp32(MMABaseHwAbsDAG):
    name, dtype, accumulate = "mma_fp16_fp32", "fp16", "fp32"
    shapes = ((16, 8, 16), (16, 8, 8))
    capabilities = _SINCE_TURING
    later_shapes = {(16, 8, 16): 80}
    transposes = True


class MMAFp16Fp16(MMAFp16Fp32):
    name, accumulate = "mma_fp16_fp16", "fp16"


class MMABf16Fp32(MMAFp16Fp32):
    name, dtype = "mma_bf16_fp32", "bf16"
    capabilities = _SINCE_AMPERE


class MMATf32Fp32(MMABaseHwAbsDAG):
    name, dtype, accumulate = "mma_tf32_fp32", "tf32", "fp32"
    shapes = ((16, 8, 8), (16, 8, 4))
    capabilities = _SINCE_AMPERE


class MMAInt8Int32(MMABaseHwAbsDAG):
    name, dtype, accumulate = "mma_int8_int32", "int8", "int32"
    shapes = ((16, 8, 32), (16, 8, 16), (8, 8, 16))
    capabilities = _SINCE_TURING
    later_shapes = {(16, 8, 32): 80, (16, 8, 16): 80}


class MMAUint8Int32(MMAInt8Int32):
    name, dtype = "mma_uint8_int32", "uint8"


class MMAU8S8Int32(MMAInt8Int32):
    name, dtype = "mma_u8s8_int32", "u8s8"


class MMAS8U8Int32(MMAInt8Int32):
    name, dtype = "mma_s8u8_int32", "s8u8"


class MMAFp8Fp32(MMABaseHwAbsDAG):
    name, dtype, accumulate = "mma_fp8_fp32", "fp8", "fp32"
    shapes = ((16, 8, 32),)
    capabilities = range(89, NEWEST_CAPABILITY)
    _imitated_on = (90,)


class MMAE5m2Fp32(MMAFp8Fp32):
    name, dtype = "mma_e5m2_fp32", "e5m2"


class MMAE4m3E5m2Fp32(MMAFp8Fp32):
    name, dtype = "mma_e4m3e5m2_fp32", "e4m3e5m2"


class MMAE5m2E4m3Fp32(MMAFp8Fp32):
    name, dtype = "mma_e5m2e4m3_fp32", "e5m2e4m3"


class MMAFp64Fp64(MMABaseHwAbsDAG):
    name, dtype, accumulate = "mma_fp64_fp64", "fp64", "fp64"
    shapes = ((16, 8, 16), (16, 8, 8), (16, 8, 4), (8, 8, 4))
    capabilities = _SINCE_AMPERE
    later_shapes = {(16, 8, 16): 90, (16, 8, 8): 90, (16, 8, 4): 90}


class WMMAFp16Fp32(WMMABaseHwAbsDAG):
    name, dtype, accumulate = "wmma_fp16_fp32", "fp16", "fp32"


class WMMAFp16Fp16(WMMABaseHwAbsDAG):
    name, dtype, accumulate = "wmma_fp16_fp16", "fp16", "fp16"


class WMMABf16Fp32(WMMABaseHwAbsDAG):
    name, dtype, accumulate = "wmma_bf16_fp32", "bf16", "fp32"
    capabilities = _SINCE_AMPERE


class WMMATf32Fp32(WMMABaseHwAbsDAG):
    name, dtype, accumulate = "wmma_tf32_fp32", "tf32", "fp32"
    shapes = ((16, 16, 8),)
    capabilities = _SINCE_AMPERE


class WMMAFp64Fp64(WMMABaseHwAbsDAG):
    name, dtype, accumulate = "wmma_fp64_fp64", "fp64", "fp64"
    shapes = ((8, 8, 4),)
    capabilities = _SINCE_AMPERE


class WMMAInt8Int32(WMMABaseHwAbsDAG):
    name, dtype, accumulate = "wmma_int8_int32", "int8", "int32"
    capabilities = range(72, NEWEST_CAPABILITY)


class WMMAInt4Int32(WMMABaseHwAbsDAG):
    name, dtype, accumulate = "wmma_int4_int32", "int4", "int32"
    shapes = ((8, 8, 32),)
    capabilities = range(75, _AFTER_HOPPER)
    transposes = False


class WMMABin1Int32(WMMAInt4Int32):
    """It counts the bits that differ."""

    name, dtype, combine = "wmma_bin1_int32", "bin1", "xor"
    shapes = ((8, 8, 128),)


class WMMABin1AndInt32(WMMABin1Int32):
    """It counts the bits that are both set."""

    name, combine = "wmma_bin1_and_int32", "mul"
    capabilities = range(80, _AFTER_HOPPER)


class FMAFp16Fp32(FMABaseHwAbsDAG):
    name, dtype, accumulate = "fma_fp16_fp32", "fp16", "fp32"
    shapes = ((1, 1, 1), (1, 2, 1), (1, 4, 1), (1, 8, 1))


class FMABf16Fp32(FMAFp16Fp32):
    name, dtype = "fma_bf16_fp32", "bf16"
    capabilities = _SINCE_AMPERE


class FMATf32Fp32(FMABaseHwAbsDAG):
    name, dtype, accumulate = "fma_tf32_fp32", "tf32", "fp32"
    shapes = ((1, 1, 1), (1, 2, 1), (1, 4, 1))
    capabilities = _SINCE_AMPERE


class FMAInt8Int32(FMABaseHwAbsDAG):
    name, dtype, accumulate = "fma_int8_int32", "int8", "int32"
    shapes = ((1, 1, 1), (1, 4, 1), (1, 8, 1))
    capabilities = range(72, NEWEST_CAPABILITY)
