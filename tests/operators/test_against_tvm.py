"""The reference shares the reader with the kernels, so only TVM's own build can show a misreading."""

import numpy as np
import pytest
import tvm
from operator_samples import random_inputs, wrapping_output
from tvm import te

import amos_py as amos
from amos_py.operators import from_te
from amos_py.reference._reference import count_wrong, reference

X, W = te.placeholder((8, 40), "float16", "x"), te.placeholder((12, 40), "float16", "w")
X8, W8 = te.placeholder((8, 40), "int8", "x8"), te.placeholder((12, 40), "int8", "w8")
B, B8 = te.placeholder((10,), "float32", "b"), te.placeholder((40,), "int8", "b8")
U8 = te.placeholder((40,), "uint8", "u8")
K = te.reduce_axis((0, 40), "k")
when = te.if_then_else


def real(value):
    return value.astype("float32")


def whole(value):
    return value.astype("int32")


def byte(value):
    return value.astype("int8")


def summed(term):
    return te.compute((8, 12), lambda i, j: te.sum(term(i, j), axis=K), "total")


def product(i, j):
    return real(X[i, K]) * real(W[j, K])


def by_weights(factor):
    return summed(lambda i, j: factor(whole(X8[i, K])) * whole(W8[j, K]))


def finished(finish):
    total = by_weights(lambda x: x)
    return te.compute((8, 12), lambda i, j: finish(total[i, j], j), "out")


def padded_with(number):
    return summed(lambda i, j: when(K < 30, real(X[i, K]), number) * real(W[j, K]))


# Each with the type that the instruction multiplies.
CASES = {
    "large integer factor": (summed(lambda i, j: whole(X8[i, K]) * 300), "int8"),
    "tiny factor": (summed(lambda i, j: real(X[i, K]) * 1e-9), "fp16"),
    "inexact factor": (summed(lambda i, j: (1 / 3) * real(X[i, K])), "fp16"),
    "huge factor": (summed(lambda i, j: real(X[i, K]) * 1e6), "fp16"),
    "factors that do not vary": (summed(lambda i, j: real(X[i, 0]) * 1e6 * real(W[j, 0])), "fp16"),
    "small padding": (padded_with(1.5), "fp16"),
    "huge padding": (padded_with(1e5), "tf32"),
    "padding behind a cast": (summed(lambda i, j: real(when(K < 30, whole(X8[i, K]), 100_001))), "tf32"),
    "padding cast to int8": (by_weights(lambda x: whole(byte(when(K < 30, x, 200)))), "int8"),
    "clamped factor": (by_weights(lambda x: te.max(te.min(x * 3, 127), -128)), "int8"),
    "quantised factor": (by_weights(lambda x: whole(te.max(te.min(real(x) * 1.5, 127.0), -128.0))), "int8"),
    "int8 difference": (by_weights(lambda x: whole(byte(x) - te.const(3, "int8"))), "int8"),
    "rounded ties": (finished(lambda s, j: whole(te.round(real(s) * 0.5))), "int8"),
    "floor and ceil": (
        finished(lambda s, j: whole(te.floor(real(s) * 0.25) + te.ceil(real(s) * 0.5))),
        "int8",
    ),
    "shifts by data": (finished(lambda s, j: (s >> (whole(U8[j]) & 7)) + (s << (whole(U8[j]) & 31))), "int8"),
    "masks": (finished(lambda s, j: s & whole(B8[j]) | ~s & 0x550), "int8"),
    "nibbles": (by_weights(lambda x: (x >> K % 2 * 4 & 15) - 8), "int8"),
    "int8 term": (summed(lambda i, j: whole(X8[i, K] * W8[j, K])), "int8"),
    "int8 sum in the epilogue": (finished(lambda s, j: whole(byte(s) + B8[j])), "int8"),
    "int8 product in the epilogue": (finished(lambda s, j: s + whole(B8[j] * B8[j])), "int8"),
    "uint8 sum in the epilogue": (finished(lambda s, j: whole(s.astype("uint8") + U8[j])), "int8"),
    "uint8 read as int8": (summed(lambda i, j: whole(byte(U8[K])) * whole(W8[j, K])), "int8"),
    "uint8 difference": (summed(lambda i, j: real(U8[K] - U8[i]) * real(W[j, K])), "fp16"),
    "conditions that differ": (finished(lambda s, j: when((s > 0) ^ (j > 5), s, 1)), "int8"),
    "conditions on loops that differ": (
        summed(lambda i, j: when((i < 3) ^ (i > 5), product(i, j), 0.0)),
        "fp16",
    ),
    "both widths of a product": (
        finished(lambda s, j: s + whole(B8[j] * B8[j]) + whole(byte(whole(B8[j]) * whole(B8[j]))) * 2),
        "int8",
    ),
    "guarded read": (summed(lambda i, j: when(j < 10, product(i, j) * B[j], 0.0)), "fp16"),
    "guarded quotient": (summed(lambda i, j: when(j > 0, product(i, j) * (1.0 / real(j)), 0.0)), "fp16"),
    "read guarded along the sum": (summed(lambda i, j: when(j + K < 10, product(i, j) * B[j], 0.0)), "tf32"),
    "quotient guarded along the sum": (
        summed(lambda i, j: when(i + K < j, product(i, j) * (1.0 / real(j)), 0.0)),
        "tf32",
    ),
    "safe factor under a mask": (summed(lambda i, j: when(i >= K, product(i, j) * B[i], 0.0)), "fp16"),
}


def placeholders(tensor):
    if isinstance(tensor.op, te.PlaceholderOp):
        return [tensor]
    return list(dict.fromkeys(found for each in tensor.op.input_tensors for found in placeholders(each)))


def run_with_tvm(output, arrays):
    module = tvm.compile(te.create_prim_func([*placeholders(output), output]), target="llvm")
    result = tvm.runtime.tensor(np.zeros([int(extent) for extent in output.shape], str(output.dtype)))
    module(*map(tvm.runtime.tensor, arrays), result)
    return result.numpy()


def assert_close(got, wanted, dtype):
    share = {"int8": 0, "fp16": 1e-5, "tf32": 2e-3}[dtype]
    np.testing.assert_allclose(got.ravel(), wanted.ravel(), 0, share * np.abs(wanted).max(), equal_nan=False)


@pytest.mark.parametrize("name", CASES)
def test_the_reference_and_a_kernel_compute_what_tvm_does(name, tmp_path):
    output, dtype = CASES[name]
    inputs = placeholders(output)
    operator = from_te(output, inputs=inputs)
    assert operator.dtype == dtype
    arrays = random_inputs(operator)
    wanted = run_with_tvm(output, arrays)
    assert_close(reference(operator, arrays)[0], wanted, dtype)
    options = {"device": "model:a100", "strategy": "random", "trials": 1, "jobs": 1, "progress": False}
    kernel = amos.tune(output, inputs=inputs, db=tmp_path / "records.db", **options).kernel
    assert_close(kernel.emulate(*arrays), wanted, dtype)


@pytest.mark.parametrize(
    "output", [wrapping_output(), finished(lambda s, j: real(s * s))], ids=["all", "float"]
)
def test_the_reference_wraps_int32_as_tvm_does(output):
    operator = from_te(output, inputs=placeholders(output))
    arrays = random_inputs(operator)
    assert count_wrong(operator, arrays, run_with_tvm(output, arrays)) == 0


@pytest.mark.parametrize(
    ("output", "dtype", "message"),
    [
        (by_weights(lambda x: when(K < 30, x, 200)), None, "200.* can leave int8"),
        (by_weights(lambda x: x - 3), None, "- 3 can leave int8.*; clamp it"),
        (by_weights(lambda x: x - 3), "int8", "can leave int8"),
        (by_weights(te.abs), None, "can leave int8"),
        (by_weights(lambda x: x), "int4", "can leave int4.* cast it to int4"),
        (padded_with(1e5), "fp16", "100000 would become inf in fp16"),
        (padded_with(1e-9), "fp16", "1e-09 would become 0 in fp16"),
        (finished(lambda s, j: whole((s.astype("int64") * 1518500250) >> 31)), None, "scale it in float32"),
        (finished(lambda s, j: real((s > 0).astype("int64") << 40)), None, "held in int64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_kernel_would_get_wrong_is_refused(output, dtype, message):
    with pytest.raises(amos.InputError, match=message):
        from_te(output, dtype=dtype)


def test_a_padding_value_widens_packed_operands():
    x, w = te.placeholder((8, 40), "int4", "x"), te.placeholder((12, 40), "int4", "w")
    for number, dtype in ((7, "int4"), (8, "int8")):
        output = summed(lambda i, j, number=number: when(K < 30, whole(x[i, K]), number) * whole(w[j, K]))
        assert from_te(output).dtype == dtype
