"""The parts of a tensor expression that depend on the types: placeholders, casts and epilogues."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tvm import te

from ...core import TYPES
from ...ir import FROM_TVM, Types, side_types
from .._epilogue import EPILOGUE_STEPS, StepTensor
from ._definition import Loops, MainSum


class TeBuilder:
    def __init__(self, types: Types, combine: str) -> None:
        self.types = types
        self.combine = combine
        self.inputs: list[te.Tensor] = []

    def placeholder(self, name: str, shape: Iterable[int], dtype: str | None = None) -> te.Tensor:
        """The next input. By default it has the type of the first operand, or after that of the second."""
        dtype = dtype or side_types(self.types.operand)[bool(self.inputs)]
        self.inputs.append(te.placeholder(tuple(shape), TYPES[dtype].tvm_name, name))
        return self.inputs[-1]

    def constant(self, value: int) -> Any:
        return te.const(value, TYPES[self.types.operand].tvm_name)

    def wide_constant(self, value: float) -> Any:
        return te.const(value, self.arithmetic_type)

    def zero_outside(self, conditions: Sequence[Any], value: Any) -> Any:
        return te.if_then_else(te.all(*conditions), value, te.const(0, value.ty)) if conditions else value

    def compute(self, name: str, loops: Mapping[str, int], element: Callable[[Loops], Any]) -> te.Tensor:
        def body(*indices: Any) -> Any:
            return element(dict(zip(loops, indices, strict=True)))

        return te.compute(tuple(loops.values()), body, name=name, varargs_names=list(loops))

    def sum(
        self, name: str, spatial: Mapping[str, int], reduce: Mapping[str, int], term: Callable[[Loops], Any]
    ) -> te.Tensor:
        axes = {loop: te.reduce_axis((0, extent), loop) for loop, extent in reduce.items()}
        inner = {loop: axis.var for loop, axis in axes.items()}
        return self.compute(name, spatial, lambda at: te.sum(term(at | inner), axis=list(axes.values())))

    def contract(
        self,
        spatial: Mapping[str, int],
        reduce: Mapping[str, int],
        factors: Callable[[Loops], tuple[Any, Any]],
    ) -> te.Tensor:
        """The sum of the product of two factors, in the accumulator's type."""

        def term(at: Loops) -> Any:
            a, b = (factor.astype(TYPES[self.types.accumulate].tvm_name) for factor in factors(at))
            return a ^ b if self.combine == "xor" else a * b

        return self.sum("total", spatial, reduce, term)

    @property
    def arithmetic_type(self) -> str:
        """TVM's name for the type of all work outside the instruction."""
        if "fp64" in (self.types.accumulate, self.types.output):
            return "float64"
        return "float32" if TYPES[self.types.output].is_float else "int32"

    def finish(self, main: MainSum, steps: Sequence[str]) -> te.Tensor:
        """The output: the sum, through the steps of its epilogue, in the output's type."""
        total, output = main.total, self.types.output
        loops = {str(axis.var.name): int(axis.dom.extent) for axis in total.op.axis}
        forms = {
            StepTensor.PER_CHANNEL: (main.channels, output if TYPES[output].is_float else "int32"),
            StepTensor.WIDE_PER_CHANNEL: (main.channels, FROM_TVM[self.arithmetic_type]),
            StepTensor.FP32_PER_CHANNEL: (main.channels, "fp32"),
            StepTensor.PER_OUTPUT: (list(loops), output),
        }
        tensors = {}
        for step in steps:
            if kind := EPILOGUE_STEPS[step].tensor:
                axes, dtype = forms[kind]
                tensors[step] = self.placeholder(step, (loops[axis] for axis in axes), dtype), axes

        def element(at: Loops) -> Any:
            value = total(*at.values())
            if steps or main.scale:
                value = value.astype(self.arithmetic_type)
            if main.scale:
                value = main.scale(value, at)
            for step in steps:
                arguments = [value]
                if step in tensors:
                    tensor, axes = tensors[step]
                    own = tensor(*map(at.get, axes))
                    keeps_type = EPILOGUE_STEPS[step].tensor is StepTensor.FP32_PER_CHANNEL
                    arguments.append(own if keeps_type else own.astype(self.arithmetic_type))
                value = EPILOGUE_STEPS[step].write(te, *arguments)
            return value.astype(TYPES[output].tvm_name)

        return self.compute("out", loops, element)
