"""The multiply-add of the ordinary cores. A thread has a short vector of lanes, and no lane meets another."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core import Tensor
from ...ir import ASM_CONSTRAINTS, C_TYPES, DeviceFunction, Load, Loop, Operator, Var, asm
from .._abstraction import MatrixMultiply
from .._dag import NEWEST_CAPABILITY, HardwareAbstractionDAG
from .._machine import RegisterPointer, Warp

_OPCODES = {"float32": "fma.rn.f32", "int32": "mad.lo.s32"}


@dataclass(frozen=True)
class VectorMultiplyAdd(MatrixMultiply):
    """The lanes are the shape's n. Both inputs have been widened to the type of the sums, which is exact."""

    def meaning(self) -> Operator:
        """c[lane] = a[lane] * b[lane]."""
        signature = self.signature
        lane = Loop("lane", signature.shape[1])
        a, b = (Tensor(side, (lane.extent,), signature.dtype) for side in "ab")
        return Operator(
            name=signature.shape_name,
            inputs=(a, b),
            output=Tensor("c", (lane.extent,), signature.accumulate),
            spatial=(lane,),
            reduce=(),
            a=Load(a, (Var(lane.name),)),
            b=Load(b, (Var(lane.name),)),
            dtype=signature.dtype,
            accumulate=signature.accumulate,
            combine=signature.combine,
        )

    def function(self, transposed: tuple[bool, bool] = (False, False)) -> DeviceFunction:
        lanes, dtype = self.signature.shape[1], self.signature.accumulator_type
        exact = np.float64 if dtype == "float32" else np.int64

        def twin(warp: Warp, c: RegisterPointer, a: RegisterPointer, b: RegisterPointer) -> None:
            total = a.view(lanes).astype(exact) * b.view(lanes) + c.view(lanes)
            np.copyto(c.view(lanes), total, casting="unsafe", where=warp.mask)

        kind, c_type = ASM_CONSTRAINTS[dtype], C_TYPES[dtype]
        body = "\n".join(
            asm(
                f"{_OPCODES[dtype]} %0, %1, %2, %0;",
                [f'"+{kind}"(c[{lane}])'],
                [f'"{kind}"({side}[{lane}])' for side in "ab"],
                pure=True,
            )
            for lane in range(lanes)
        )
        return DeviceFunction(
            "multiply_add", f"{c_type}* c, const {c_type}* a, const {c_type}* b", body, twin
        )


class FMABaseHwAbsDAG(HardwareAbstractionDAG):
    """Ordinary loads and stores serve it, so it has no abstractions of its own for them.

    A variant keeps to the cards whose Tensor Cores have its type, so that a card has the same types for all operators.
    """

    family = "fma"
    capabilities = range(70, NEWEST_CAPABILITY)
    multiply = VectorMultiplyAdd
    _abstractions = ("multiply",)
    _buildable_shapes = {
        ("fp16", "fp32"): ((1, 1, 1), (1, 2, 1), (1, 4, 1), (1, 8, 1)),
        ("bf16", "fp32"): ((1, 1, 1), (1, 2, 1), (1, 4, 1), (1, 8, 1)),
        ("tf32", "fp32"): ((1, 1, 1), (1, 2, 1), (1, 4, 1)),
        ("int8", "int32"): ((1, 1, 1), (1, 4, 1), (1, 8, 1)),
    }
