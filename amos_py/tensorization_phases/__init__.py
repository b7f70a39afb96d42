"""From an operator to a plan: match, map, schedule."""

from ._target import Target
from ._targets import list_mappings as list_mappings
from ._targets import make_target as make_target
from .chains._fused_plan import FusedPlan as FusedPlan
from .chains.apart._plan import ApartPlan as ApartPlan
from .cuda._generator import CUDAScheduleGenerator
from .cuda._operand_plan import OperandPlan as OperandPlan
from .cuda._plan import Plan as Plan
from .cuda._planner import CUDAKernelParamGenerator
from .cuda._schedule import GENERATOR_VERSION as GENERATOR_VERSION
from .cuda._schedule import RESUMED_VERSIONS as RESUMED_VERSIONS
from .cuda.parts._operands import VectorizeLengthGenerator
from .cuda.parts._passes import InlineGenerator
from .cuda.parts._pipeline import UnrollStepGenerator
from .cuda.parts._split import SplitKGenerator
from .cuda.parts._store import store_pieces as store_pieces
from .cuda.parts._tiling import SplitFactorGenerator
from .cuda.strips._plan import StripPlan as StripPlan
from .mapping._applier import MappingApplier, MappingRequest, MappingState
from .mapping._axis import Axis as Axis
from .mapping._mapping import MappingGenerator, VMappingGenerator
from .x86._plan import X86Plan as X86Plan

AcceleratorScheduleGenerator = Target
CUDAScheduleGeneratorV2 = CUDAScheduleGenerator
CUDAKernelParamGeneratorV2 = CUDAKernelParamGenerator

__all__ = [
    "AcceleratorScheduleGenerator",
    "CUDAKernelParamGenerator",
    "CUDAKernelParamGeneratorV2",
    "CUDAScheduleGenerator",
    "CUDAScheduleGeneratorV2",
    "InlineGenerator",
    "MappingApplier",
    "MappingGenerator",
    "MappingRequest",
    "MappingState",
    "SplitFactorGenerator",
    "SplitKGenerator",
    "UnrollStepGenerator",
    "VMappingGenerator",
    "VectorizeLengthGenerator",
]
