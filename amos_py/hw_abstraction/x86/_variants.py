"""The x86 instructions that we have, each for one type of operands."""

from ._tiles import X86TileHwAbsDAG
from ._vectors import X86VectorHwAbsDAG

_AVX512 = ("avx512f", "avx512bw", "avx512dq", "avx512vl")


class _Fma(X86VectorHwAbsDAG):
    dtype, accumulate, reads = "fp32", "fp32", ("fp32", "fp32")
    llvm_name, takes_sums, per_cycle = "llvm.fma", "last", 2


class Avx2Fp32(_Fma):
    name, family, flags = "avx2_fp32", "avx2", ("avx2", "fma")
    shapes = ((1, 8, 1),)


class Avx512Fp32(_Fma):
    name, family, flags = "avx512_fp32", "avx512", _AVX512
    shapes = ((1, 16, 1),)


class Avx2Bf16(Avx2Fp32):
    name, dtype = "avx2_bf16", "bf16"


class Avx512WidenedBf16(Avx512Fp32):
    name, dtype = "avx512_widened_bf16", "bf16"


class _Avx2Integers(X86VectorHwAbsDAG):
    """The bytes are widened to 16 bits, since AVX2's own product of bytes saturates."""

    family, flags = "avx2", ("avx2",)
    accumulate, reads, shapes = "int32", ("int16", "int16"), ((1, 8, 2),)
    llvm_name, takes_sums, per_cycle = "llvm.x86.avx2.pmadd.wd", "apart", 2


class Avx2U8S8(_Avx2Integers):
    name, dtype = "avx2_u8s8", "u8s8"


class Avx2Int8(_Avx2Integers):
    name, dtype = "avx2_int8", "int8"


class _Vnni(X86VectorHwAbsDAG):
    family, flags = "vnni", (*_AVX512, "avx512_vnni")
    accumulate, reads, shapes = "int32", ("uint8", "int8"), ((1, 16, 4),)
    llvm_name, per_cycle = "llvm.x86.avx512.vpdpbusd.512", 2


class VnniU8S8(_Vnni):
    name, dtype = "vnni_u8s8", "u8s8"


class VnniInt8(_Vnni):
    name, dtype = "vnni_int8", "int8"


class Avx512Bf16(X86VectorHwAbsDAG):
    name, family, flags = "avx512_bf16", "avx512", (*_AVX512, "avx512_bf16")
    dtype, accumulate, reads, shapes = "bf16", "fp32", ("bf16", "bf16"), ((1, 16, 2),)
    llvm_name, per_cycle = "llvm.x86.avx512bf16.dpbf16ps.512", 2

    def _per_cycle_on(self, processor_name: str) -> float:
        """Intel's cores do half as many products this way as with FMA."""
        return 0.5 if "Intel" in processor_name else self.per_cycle


class _AmxIntegers(X86TileHwAbsDAG):
    flags = (*_AVX512, "amx_tile", "amx_int8")
    accumulate, shapes, per_cycle = "int32", ((16, 16, 64),), 1 / 16


class AmxU8S8(_AmxIntegers):
    name, dtype, reads = "amx_u8s8", "u8s8", ("uint8", "int8")
    llvm_name, mirrored_llvm_name = "llvm.x86.tdpbusd", "llvm.x86.tdpbsud"


class AmxInt8(_AmxIntegers):
    name, dtype, reads = "amx_int8", "int8", ("int8", "int8")
    llvm_name = "llvm.x86.tdpbssd"


class AmxBf16(X86TileHwAbsDAG):
    name, flags = "amx_bf16", (*_AVX512, "amx_tile", "amx_bf16")
    dtype, accumulate, reads, shapes = "bf16", "fp32", ("bf16", "bf16"), ((16, 16, 32),)
    llvm_name, per_cycle = "llvm.x86.tdpbf16ps", 1 / 16
