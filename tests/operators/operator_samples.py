"""Seeded random workloads, and operators written by hand, for the tests of this folder."""

import random

import numpy as np

from amos_py.ir._arrays import random_array
from amos_py.operators import from_te

FLOAT_TYPES = ("fp16", "bf16", "tf32", "fp64", "fp8")
ALL_TYPES = (*FLOAT_TYPES, "int8", "int4", "bin1")
LAYOUTS = {
    "dense": ("nt", "nn", "tn", "tt"),
    "batch_matmul": ("nt", "nn", "tn", "tt"),
    **dict.fromkeys(
        ("gemv", "grouped_dense", "einsum", "capsule_conv2d", "mean", "variance", "scan"), (None,)
    ),
    **dict.fromkeys(("conv1d", "conv2d", "conv3d", "depthwise_conv2d", "batched_conv2d"), ("nhwc", "nchw")),
    **dict.fromkeys(("conv2d_transpose", "conv3d_transpose"), ("nhwc", "nchw")),
}
_PLAIN_KEYS = {"dense": "mnk", "batch_matmul": "bmnk", "grouped_dense": "gmnk"}


def random_workload(name, layout, epilogue, seed):
    rng = random.Random(f"{name} {layout} {epilogue} {seed}")
    if "conv" in name:
        keys = _convolution_keys(name, rng)
    elif name == "einsum":
        lhs, rhs, out = rng.choice([("bik", "kjb", "jbi"), ("iik", "kj", "ij"), ("ikl", "lj", "ij")])
        keys = {"lhs": lhs, "rhs": rhs, "out": out} | {letter: rng.randint(1, 7) for letter in lhs + rhs}
    else:
        keys = {key: rng.randint(1, 70 if key == "k" else 9) for key in _PLAIN_KEYS.get(name, "mk")}
    keys |= {"layout": layout, "epilogue": epilogue}
    return f"{name}:" + ",".join(f"{key}={value}" for key, value in keys.items() if value is not None)


def _convolution_keys(name, rng):
    kind = name.removesuffix("_transpose")
    image, taps = {"conv1d": ("w", "s"), "conv3d": ("dhw", "trs")}.get(kind, ("hw", "rs"))

    def per_axis(lowest, highest):
        return "x".join(str(rng.randint(lowest, highest)) for _ in image)

    keys = {key: rng.randint(5, 8) for key in image} | {key: rng.randint(1, 3) for key in taps}
    keys |= {"stride": per_axis(1, 3), "pad": per_axis(0, 2), "dilation": per_axis(1, 2)}
    groups = rng.randint(1, 3)
    keys |= {"n": rng.randint(1, 3), "c": groups * rng.randint(1, 3)}
    if name == "depthwise_conv2d":
        return keys | {"multiplier": rng.randint(1, 3)}
    keys["k"] = groups * rng.randint(1, 3)
    if name == "capsule_conv2d":
        return keys | {"capsules": rng.randint(1, 3)}
    if name.endswith("_transpose"):
        keys["output_pad"] = "x".join(str(rng.randrange(int(step))) for step in keys["stride"].split("x"))
    return keys if name == "batched_conv2d" else keys | {"groups": groups}


def random_inputs(operator, seed=0):
    rng = np.random.default_rng(seed)
    return [random_array(tensor, rng) for tensor in operator.inputs]


def every_function_output():
    """Computed operands, an earlier sum, keywords for names, and each kind of node in the epilogue."""
    from tvm import te

    x = te.placeholder((5, 40), "float32", "float")
    w = te.placeholder((6, 40), "int8", "sum")
    k, other = te.reduce_axis((0, 40), "int"), te.reduce_axis((0, 40), "step")
    norms = te.compute((5,), lambda row: te.sum(x[row, other] * x[row, other], axis=other), "norms")

    def term(i, j):
        a = (x[i, (k - 7) % 40] * te.rsqrt(norms[i])).astype("bfloat16").astype("float32")
        return a * w[(j - 3) // 2 + 2, k].astype("float32")

    total = te.compute((5, 6), lambda i, j: te.sum(term(i, j), axis=k), "total")

    def finish(i, j):
        value = (total[i, j] / 64).astype("float16").astype("float32")
        leaky = te.if_then_else(te.any(value > 0, (i + j).equal(4)), value, te.tanh(value) / norms[i])
        return te.min(leaky, te.exp(value)) + te.log(te.abs(value) + 1) * (j + 1).astype("float32")

    return te.compute((5, 6), finish, "out")


def every_function_operator():
    return from_te(every_function_output(), dtype="tf32")


def requantising_operator():
    from tvm import te

    a, w = te.placeholder((7, 50), "int8", "a"), te.placeholder((9, 50), "int8", "w")
    k = te.reduce_axis((0, 50), "k")
    total = te.compute((7, 9), lambda i, j: te.sum(a[i, k].astype("int32") * w[j, k].astype("int32"), axis=k))

    def finish(i, j):
        return te.max(te.min(total[i, j].astype("float32") * 0.003, 127.0), -128.0).astype("int8")

    return from_te(te.compute((7, 9), finish))


def wrapping_output():
    """int32 products that overflow in an operand, in an earlier sum and in the epilogue."""
    from tvm import te

    a, w = te.placeholder((7, 50), "int8", "a"), te.placeholder((9, 50), "int8", "w")
    k, other = te.reduce_axis((0, 50), "k"), te.reduce_axis((0, 50), "other")

    def top_byte(value):
        return (value.astype("int32") * 123456789) >> 24

    sums = te.compute((7,), lambda i: te.sum(top_byte(a[i, other]), axis=other), "sums")

    def term(i, j):
        return te.max(te.min(top_byte(a[i, k]), 100), -100) * w[j, k].astype("int32")

    total = te.compute((7, 9), lambda i, j: te.sum(term(i, j), axis=k), "total")
    return te.compute((7, 9), lambda i, j: ((total[i, j] * 123457) >> 8) + sums[i], "out")


def wrapping_operator():
    return from_te(wrapping_output())
