"""Element types. TVM has no tf32 and NumPy no sub-byte types, so the table is ours."""

from dataclasses import dataclass

DEFAULT_DTYPE = "fp16"


@dataclass(frozen=True)
class ElementType:
    name: str
    bits: int
    tvm_name: str
    numpy_name: str  # of the array that holds it; sub-byte types are packed into uint8
    ptx_name: str
    mantissa_bits: int | None = None  # None for integers

    @property
    def is_float(self) -> bool:
        return self.mantissa_bits is not None

    @property
    def unit_roundoff(self) -> float:
        """The largest relative error of rounding to nearest."""
        return 0.0 if self.mantissa_bits is None else 2.0 ** -(self.mantissa_bits + 1)


TYPES = {
    row.name: row
    for row in (
        ElementType("fp16", 16, "float16", "float16", "f16", 10),
        ElementType("bf16", 16, "bfloat16", "bfloat16", "bf16", 7),
        ElementType("fp32", 32, "float32", "float32", "f32", 23),
        # Only ever an instruction's operand type: the tensors that feed it are fp32.
        ElementType("tf32", 32, "float32", "float32", "tf32", 10),
        ElementType("fp64", 64, "float64", "float64", "f64", 52),
        ElementType("fp8", 8, "float8_e4m3fn", "float8_e4m3fn", "e4m3", 3),
        ElementType("e5m2", 8, "float8_e5m2", "float8_e5m2", "e5m2", 2),
        ElementType("int32", 32, "int32", "int32", "s32"),
        ElementType("int8", 8, "int8", "int8", "s8"),
        ElementType("uint8", 8, "uint8", "uint8", "u8"),
        # Only ever an instruction's operand types: each names those of both operands, and describes the second.
        ElementType("u8s8", 8, "int8", "int8", "s8"),
        ElementType("s8u8", 8, "uint8", "uint8", "u8"),
        ElementType("e4m3e5m2", 8, "float8_e5m2", "float8_e5m2", "e5m2", 2),
        ElementType("e5m2e4m3", 8, "float8_e4m3fn", "float8_e4m3fn", "e4m3", 3),
        ElementType("int4", 4, "int4", "uint8", "s4"),
        ElementType("bin1", 1, "uint1", "uint8", "b1"),
    )
}
