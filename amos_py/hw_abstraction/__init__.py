"""What tensor instructions mean, what they emit, and which cards and processors have them."""

from ._abstraction import ComputeAbstraction, HardwareAbstraction, MemoryAbstraction
from ._abstraction import TileView as TileView
from ._dag import NEWEST_CAPABILITY as NEWEST_CAPABILITY
from ._dag import BaseIntrinsic as BaseIntrinsic
from ._dag import HardwareAbstractionDAG, registered_dags
from ._dag import Intrinsic as Intrinsic
from ._devices import LAUNCH_US as LAUNCH_US
from ._devices import MODELS as MODELS
from ._devices import Device as Device
from ._devices import can_multiply as can_multiply
from ._devices import is_geforce as is_geforce
from ._devices import is_rate_a_guess as is_rate_a_guess
from ._devices import known_card as known_card
from ._elementwise import ElementwiseComputeAbstraction, ElementwiseMemoryAbstraction
from ._elementwise import pack_bits as pack_bits
from ._instruction import Completion as Completion
from ._instruction import Instruction as Instruction
from ._instruction import Operand as Operand
from ._instruction import Place as Place
from ._instruction import RegisterLayout as RegisterLayout
from ._instruction import SharedLayout as SharedLayout
from ._machine import Blocking as Blocking
from ._machine import Engine as Engine
from ._machine import Lanes as Lanes
from ._machine import RegisterFile as RegisterFile
from ._machine import RegisterPointer as RegisterPointer
from ._names import is_called as is_called
from ._occupancy import MAX_BLOCK_THREADS as MAX_BLOCK_THREADS
from ._occupancy import MAX_THREAD_REGISTERS as MAX_THREAD_REGISTERS
from ._occupancy import WARP_THREADS as WARP_THREADS
from ._occupancy import blocks_per_sm as blocks_per_sm
from ._occupancy import register_limit as register_limit
from ._occupancy import sms_for_clusters as sms_for_clusters
from ._occupancy import sms_within_gpcs as sms_within_gpcs
from ._shared_tile import ATOM_LINES as ATOM_LINES
from ._shared_tile import SWIZZLE_WIDTHS_BYTES as SWIZZLE_WIDTHS_BYTES
from ._shared_tile import SharedTile as SharedTile
from .cuda import _pairs, _synchronization, _tma
from .cuda._conversion import round_words_to_tf32 as round_words_to_tf32
from .cuda._conversion import value_type as value_type
from .cuda._matrices import load_matrices as load_matrices
from .cuda._matrices import store_matrices as store_matrices
from .cuda._memory import COUNT_IN as COUNT_IN
from .cuda._memory import MAX_ACCESS_BYTES as MAX_ACCESS_BYTES
from .cuda._memory import PEER_ADDRESS as PEER_ADDRESS
from .cuda._memory import PREFETCH as PREFETCH
from .cuda._memory import SHARED_BASE as SHARED_BASE
from .cuda._memory import WIDE_OFFSET as WIDE_OFFSET
from .cuda._memory import copy_async as copy_async
from .cuda._memory import load_global as load_global
from .cuda._memory import load_global_early as load_global_early
from .cuda._memory import load_shared as load_shared
from .cuda._memory import load_shared_element as load_shared_element
from .cuda._memory import store_global as store_global
from .cuda._memory import store_global_if as store_global_if
from .cuda._memory import store_shared as store_shared
from .cuda._memory import with_ordered_loads as with_ordered_loads
from .cuda._mma import MMABaseHwAbsDAG
from .cuda._synchronization import CLUSTER_ARRIVE_RELAXED as CLUSTER_ARRIVE_RELAXED
from .cuda._synchronization import CLUSTER_WAIT as CLUSTER_WAIT
from .cuda._synchronization import OPAQUE as OPAQUE
from .cuda._synchronization import SYNC_THREADS as SYNC_THREADS
from .cuda._synchronization import WARP_UNIFORM as WARP_UNIFORM
from .cuda._synchronization import commit as commit
from .cuda._synchronization import exchange as exchange
from .cuda._synchronization import wait as wait
from .cuda._tma import ALIGNMENT_BYTES as ALIGNMENT_BYTES
from .cuda._tma import IM2COL_CORNER_BITS as IM2COL_CORNER_BITS
from .cuda._tma import MAX_BOX as MAX_BOX
from .cuda._tma import MAX_ELEMENT_STRIDE as MAX_ELEMENT_STRIDE
from .cuda._tma import MAX_RANK as MAX_RANK
from .cuda._unit_product import UnitProduct as UnitProduct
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
from .x86 import _variants as _x86_variants  # noqa: F401 - importing them registers them
from .x86._dag import WORD_BYTES as WORD_BYTES
from .x86._dag import Sums as Sums
from .x86._dag import TileForm as TileForm
from .x86._dag import X86Intrinsic as X86Intrinsic
from .x86._dag import x86_dags as x86_dags
from .x86._elementwise import VectorArithmetic as VectorArithmetic
from .x86._elementwise import from_stored as from_stored
from .x86._elementwise import stored_element as stored_element
from .x86._elementwise import to_stored as to_stored
from .x86._processor import BASE_FLAGS as BASE_FLAGS
from .x86._processor import Machine as Machine
from .x86._processor import Processor as Processor
from .x86._processor import llvm_feature as llvm_feature
from .x86._tiles import X86TileHwAbsDAG
from .x86._vectors import X86VectorHwAbsDAG

# The lowering calls many of these modules' device functions, whose names are short.
pairs, sync, tma = _pairs, _synchronization, _tma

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
    "X86TileHwAbsDAG",
    "X86VectorHwAbsDAG",
    "registered_dags",
]
