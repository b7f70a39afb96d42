"""From an operator to a plan: match, map, schedule."""

from ._applier import MappingApplier, MappingRequest, MappingState
from ._mapping import MappingGenerator, VMappingGenerator
from ._mapping import list_mappings as list_mappings
from ._param_generators import (
    CUDAKernelParamGenerator,
    InlineGenerator,
    SplitFactorGenerator,
    SplitKGenerator,
    UnrollStepGenerator,
    VectorizeLengthGenerator,
)
from ._schedule import GENERATOR_VERSION as GENERATOR_VERSION
from ._schedule_generator import AcceleratorScheduleGenerator, CUDAScheduleGenerator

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
