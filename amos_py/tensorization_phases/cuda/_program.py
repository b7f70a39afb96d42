"""A plan's kernels are assembled here, and TVM prints them as CUDA. Importing this imports TVM."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import tvm

from ...hw_abstraction import register_limit, with_ordered_loads
from ...ir import BuiltKernel, KernelBuilder, Lowered, Program, with_derived_buffers
from ._block import Block
from ._plan import Plan
from .parts import PARTS
from .strips._plan import StripPlan

# TVM's own preamble includes libcu++, which would triple the time that NVRTC takes.
_PREAMBLE = """\
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
#ifdef __CUDACC_RTC__
typedef long long int64_t;
typedef unsigned long long uint64_t;
#endif
struct __align__(64) TensorMap { uint64_t opaque[16]; };
"""
_SOURCE_ONLY = "TVM_COMPILE_FORCE_FALLBACK"
_environment_lock = threading.Lock()
_KERNEL_START = 'extern "C" __global__'

_LEAST_FP64_REGISTERS = 64  # with fewer, ptxas refuses mma.sync's shapes of 16 rows


def lower(plan: Plan) -> Lowered:
    kernels = [kernel for part in PARTS for kernel in part.earlier_kernels(plan)]
    builder = KernelBuilder("amos_main", plan.blocks, plan.threads, plan.launch.is_dependent)
    plan.main_loop(Block(plan, builder))
    kernels.append(builder.finish(plan.regions, plan.cluster_blocks, _promised_blocks(plan)))
    return Lowered(tuple(kernels), tuple(scratch for part in PARTS for scratch in part.scratch(plan)))


def _promised_blocks(plan: Plan) -> int:
    """How many blocks the compiler must fit on an SM, which bounds a thread's registers."""
    # The plan's estimate leaves out the addresses behind each word of gathered bits. Such a kernel then
    # spills heavily, and from ptxas 13.0 one came out wrong, unless it was compiled with -O0.
    if any(operand.gathered_elements and operand.tile.bits < 8 for operand in plan.operands):
        return 1
    least = _LEAST_FP64_REGISTERS if plan.operator.dtype == "fp64" else 0
    counts = range(plan.resident_blocks, 0, -1)
    return next(count for count in counts if register_limit(plan.device, plan.threads * count) >= least)


def generate(plan: Plan | StripPlan) -> Program:
    lowered = plan.lower()
    calls = {name: function for kernel in lowered.kernels for name, function in kernel.calls.items()}
    functions = map(with_ordered_loads, calls.values()) if plan.launch.is_dependent else calls.values()
    parts = [_PREAMBLE, *(function.source for function in functions)]
    parts += [_cuda(kernel, plan.device.arch) for kernel in lowered.kernels]
    launches = tuple(kernel.launch for kernel in lowered.kernels)
    operator = plan.operator
    constants = [tensor.name for tensor in operator.frozen_inputs]
    frozen = with_derived_buffers(constants, launches[:-1], lowered.scratch)
    tensors = (operator.inputs, operator.output, lowered.scratch)
    return Program("\n".join(parts), plan.device.arch, *tensors, launches, frozen)


def _cuda(kernel: BuiltKernel, arch: str) -> str:
    """The function is already in device form, so no pass stands between what is emulated and what is printed."""
    target = tvm.target.Target({"kind": "cuda", "arch": arch})
    module = tvm.IRModule({kernel.launch.kernel: kernel.function.with_attr("target", target)})
    with _source_only():
        source: str = tvm.get_global_func("target.build.cuda")(module, target).inspect_source()
    return source[source.rindex(_KERNEL_START) :].replace(" CUtensorMap ", " TensorMap ").rstrip() + "\n"


@contextmanager
def _source_only() -> Iterator[None]:
    """Where TVM finds a CUDA runtime it goes on to compile what it printed, unless this variable is set."""
    with _environment_lock:
        before = os.environ.get(_SOURCE_ONLY)
        os.environ[_SOURCE_ONLY] = "1"
        try:
            yield
        finally:
            if before is None:
                del os.environ[_SOURCE_ONLY]
            else:
                os.environ[_SOURCE_ONLY] = before
