import numpy as np
import pytest

from amos_py.core._dtypes import TYPES
from amos_py.core._errors import InputError
from amos_py.core._tensor import Tensor
from amos_py.ir import FROM_TVM
from amos_py.ir._arrays import INTEGER_RANGES, numpy_dtype, random_array
from amos_py.operators import pack, unpack


def test_the_lowest_bits_come_first_and_rows_start_on_a_byte():
    assert pack([[1, -2, 7], [-8, 0, -1]], "int4").tolist() == [[0xE1, 0x07], [0x08, 0x0F]]
    assert pack([[1, 0, 0, 0, 0, 0, 1, 0, 1]], "bin1").tolist() == [[0x41, 0x01]]


@pytest.mark.parametrize("dtype", ["int4", "bin1"])
@pytest.mark.parametrize("length", [1, 8, 13])
def test_unpacking_undoes_packing(dtype, length):
    values = np.random.default_rng(0).integers(*INTEGER_RANGES[dtype], size=(length, 2, 3), endpoint=True).T
    packed = pack(values, dtype)
    assert packed.shape == Tensor("x", values.shape, dtype).storage_shape
    np.testing.assert_array_equal(unpack(packed, dtype, length), values)


@pytest.mark.parametrize(
    "call",
    [
        lambda: pack([8], "int4"),
        lambda: pack([0.5], "bin1"),
        lambda: pack([1], "int8"),
        lambda: unpack(np.zeros(2, np.uint8), "int4", 5),
    ],
)
def test_what_does_not_fit_is_refused(call):
    with pytest.raises(InputError):
        call()


@pytest.mark.parametrize("dtype", FROM_TVM.values())
def test_random_values(dtype):
    rng = np.random.default_rng(0)
    tensor = Tensor("x", (300, 301), dtype)
    array = random_array(tensor, rng)
    assert (array.shape, array.dtype) == (tensor.storage_shape, numpy_dtype(dtype))
    values = (unpack(array, dtype, 301) if tensor.bits < 8 else array).astype(np.float64)
    if TYPES[dtype].is_float:
        assert abs(values.mean()) < 0.02 and abs(values.std() - 1) < 0.02
    else:
        assert (values.min(), values.max()) == ((-512, 511) if dtype == "int32" else INTEGER_RANGES[dtype])
    assert all(random_array(Tensor("x", (1,), dtype), rng)[0] != 0 for _ in range(50))
