"""Scalar functions. In fp32 they use the special function unit, and are good to about 1e-6."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ...ir import C_TYPES, DeviceFunction


def _erf(x: Any) -> Any:
    from scipy.special import erf

    return erf(x)


# Abramowitz and Stegun 7.1.26: within 1.5e-7, with no branch, in half the instructions of erff.
_FAST_ERF = """float t = __fdividef(1.f, fmaf(0.3275911f, fabsf(x), 1.f));
float series = fmaf(fmaf(1.061405429f, t, -1.453152027f), t, 1.421413741f);
series = fmaf(fmaf(series, t, -0.284496736f), t, 0.254829592f);
float decay;
asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(decay) : "f"(-1.442695041f * x * x));
return copysignf(fmaf(-series * t, decay, 1.f), x);"""

_APPROXIMATE = 'asm("{}.approx.ftz.f32 %0, %0;" : "+f"(x));\nreturn x;'

# The fp32 body, the fp64 expression, and the twin.
FUNCTIONS: dict[str, tuple[str, str, Callable[[Any], Any]]] = {
    "exp": ("return expf(x);", "exp(x)", np.exp),
    "exp2": (_APPROXIMATE.format("ex2"), "exp2(x)", np.exp2),
    "reciprocal": (_APPROXIMATE.format("rcp"), "1 / x", np.reciprocal),
    "log": ("return logf(x);", "log(x)", np.log),
    "sqrt": ("return sqrtf(x);", "sqrt(x)", np.sqrt),
    "tanh": ("return tanhf(x);", "tanh(x)", np.tanh),
    "abs": ("return fabsf(x);", "fabs(x)", np.abs),
    "round": ("return rintf(x);", "rint(x)", np.rint),
    "floor": ("return floorf(x);", "floor(x)", np.floor),
    "ceil": ("return ceilf(x);", "ceil(x)", np.ceil),
    "erf": (_FAST_ERF, "erf(x)", _erf),
    "precise_erf": ("return erff(x);", "erf(x)", _erf),
    "sigmoid": (
        "return __fdividef(1.f, 1.f + __expf(-x));",
        "1 / (1 + exp(-x))",
        lambda x: 1 / (1 + np.exp(-x)),
    ),
}


@cache
def function(name: str, dtype: str) -> DeviceFunction:
    single, double, twin = FUNCTIONS[name]
    body = single if dtype == "float32" else f"return {double};"
    return DeviceFunction(
        f"{name}_{dtype}", f"{C_TYPES[dtype]} x", body, lambda warp, x: twin(np.asarray(x, dtype)), dtype
    )


@cache
def extremum(name: str, dtype: str) -> DeviceFunction:
    """Like PyTorch's min and max, and unlike C's, it hands a NaN on."""
    body = f"return x {'<' if name == 'min' else '>'} y || x != x ? x : y;"
    if dtype == "float32":
        fast = f'asm("{name}.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));\nreturn x;'
        body = f"#if __CUDA_ARCH__ >= 800\n{fast}\n#else\n{body}\n#endif"
    twin = np.minimum if name == "min" else np.maximum
    parameters = f"{C_TYPES[dtype]} x, {C_TYPES[dtype]} y"
    return DeviceFunction(f"{name}_{dtype}", parameters, body, lambda warp, x, y: twin(x, y), dtype)


FLOOR_DIVIDE = DeviceFunction(
    "floor_divide",
    "int x, int y",
    "return x / y - (x % y != 0 && (x < 0) != (y < 0));",
    lambda warp, x, y: np.floor_divide(x, y),
    "int32",
)


@cache
def constant(value: float, dtype: str) -> DeviceFunction:
    """TVM prints doubles with too few digits, and infinities through a header."""
    bits = int(np.float64(value).view(np.uint64))
    body = f"return __longlong_as_double({bits:#x}ull);  // {value}"
    number = np.dtype(dtype).type(value)
    return DeviceFunction(f"constant_{dtype}_{bits:x}", "", body, lambda warp: number, dtype)
