"""Quantised expressions that generator version 2 tuned, before streams and scaled blocks had kernels of their own."""

import shutil

import numpy as np
import pytest
from manual_pages import ROOT
from tvm import te

import amos_py as amos
from amos_py.ir._arrays import numpy_dtype

REQUEST = {"device": "model:h100", "frozen": True}


def product(a, w):
    k = te.reduce_axis((0, 256), "k")
    return te.compute((16, 64), lambda i, j: te.sum(a(i, k) * w(j, k), axis=k), "out")


def scaled_blocks():
    a, w = te.placeholder((16, 256), "float8_e4m3fn", "a"), te.placeholder((64, 256), "float8_e4m3fn", "w")
    scales = te.placeholder((64, 2), "float32", "scales")
    return product(
        lambda i, k: a[i, k].astype("float32"), lambda j, k: w[j, k].astype("float32") * scales[j, k // 128]
    )


def int8_weights():
    a, w = te.placeholder((16, 256), "float16", "a"), te.placeholder((64, 256), "int8", "w")
    scales = te.placeholder((64, 2), "float16", "scales")
    return product(
        lambda i, k: a[i, k].astype("float32"),
        lambda j, k: (w[j, k].astype("float16") * scales[j, k // 128]).astype("float32"),
    )


@pytest.fixture
def db(tmp_path):
    return shutil.copy(ROOT / "tests/records/released/records-1-quantised.db", tmp_path)


@pytest.mark.parametrize("write", [scaled_blocks, int8_weights])
def test_its_kernel_loads_and_is_emulated(write, db):
    kernel = amos.load(write(), db=db, **REQUEST)
    inputs = [np.ones(each.shape, numpy_dtype(each.dtype)) for each in kernel.operator.inputs]
    np.testing.assert_array_equal(kernel.emulate(*inputs), 256)


def test_a_run_goes_on_and_may_still_pack_its_weights(db):
    request = REQUEST | {"db": db, "strategy": "random", "progress": False}
    assert amos.tune(int8_weights(), trials=3, **request).new_trials == 1
    assert amos.tune(int8_weights(), trials=1, fix={"inline_b": 0}, **request).verified
