import subprocess
import sys
from pathlib import Path

import pytest
from operator_samples import ALL_TYPES, LAYOUTS, random_workload

from amos_py.core._errors import InputError
from amos_py.ir._expression import Const, Load, Var, apply, describe
from amos_py.ir._operator import SUM
from amos_py.operators import parse_workload
from amos_py.operators._library import DEFINITIONS
from amos_py.operators._workload import read_workload

CONV = "conv2d:n=1,c=4,h=8,w=8,k=6,r=3,s=3"


def test_the_samples_cover_the_library():
    """Chains have their own tests."""
    assert set(LAYOUTS) == {name for name, definition in DEFINITIONS.items() if not definition.is_chain}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_name_parses_back_to_the_same_keys(name):
    for seed, layout in enumerate(LAYOUTS[name]):
        workload = read_workload(random_workload(name, layout, "scale+relu", seed))
        assert read_workload(workload.name) == workload
        assert parse_workload(workload.name).name == workload.name


def test_the_canonical_spelling_orders_keys_and_drops_defaults():
    text = " Conv2D : Layout=NHWC, s=3,r=3,k=6,w=8,h=8,c=4,n=1, stride=2X1, pad=1x1, epilogue=Bias + ReLU,"
    assert parse_workload(text).name == f"{CONV},stride=2x1,pad=1,epilogue=bias+relu"


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_dense_is_two_plain_loads_in_every_type(dtype):
    operator = parse_workload("dense:m=1,n=3,k=5", dtype)
    a, w = operator.inputs
    assert (operator.a, operator.b) == (Load(a, (Var("m"), Var("k"))), Load(w, (Var("n"), Var("k"))))
    assert (operator.dtype, operator.epilogue, operator.output.shape) == (dtype, SUM, (1, 3))
    outputs = {"tf32": "fp32", "fp8": "fp16", "int8": "int32", "int4": "int32", "bin1": "int32"}
    assert operator.output.dtype == outputs.get(dtype, dtype)


def test_types_can_be_chosen():
    operator = parse_workload("dense:m=2,n=3,k=5,epilogue=scale+bias+residual", "fp16", "fp16", "fp32")
    assert (operator.accumulate, operator.output.dtype) == ("fp16", "fp32")
    assert [(tensor.name, tensor.shape, tensor.dtype) for tensor in operator.inputs[2:]] == [
        ("scale", (3,), "fp32"),
        ("bias", (3,), "fp32"),
        ("residual", (2, 3), "fp32"),
    ]
    assert parse_workload("dense:m=2,n=3,k=5,combine=xor", "bin1").combine == "xor"


def test_padding_is_one_select_around_a_bare_load():
    operator = parse_workload("conv1d:n=1,c=4,w=8,k=6,s=3,pad=1")
    index = apply("sub", apply("add", Var("q"), Var("s")), 1)
    inside = apply("and", apply("le", 0, index), apply("lt", index, 8))
    assert operator.a == apply("select", inside, Load(operator.inputs[0], (Var("n"), index, Var("c"))), 0)


@pytest.mark.parametrize(
    ("text", "spatial", "reduce", "a"),
    [
        (CONV, "n p q k", "r s c", "x[n, p + r, q + s, c]"),
        (f"{CONV},groups=2,layout=nchw", "n k p q", "c r s", "x[n, ((k // 3) * 2) + c, p + r, q + s]"),
        (
            "depthwise_conv2d:n=1,c=4,h=8,w=8,r=1,s=3,multiplier=2",
            "n p q k",
            "r s",
            "x[n, p + r, q + s, k // 2]",
        ),
        (f"capsule_{CONV},capsules=4", "n p q k capsule", "r s c", "x[n, p + r, q + s, c]"),
    ],
)
def test_loops_of_convolutions(text, spatial, reduce, a):
    operator = parse_workload(text)
    assert [loop.name for loop in operator.spatial] == spatial.split()
    assert [loop.name for loop in operator.reduce] == reduce.split()
    assert describe(operator.a) == a


def test_statistics_multiply_by_constants():
    mean, variance, scan = (parse_workload(f"{name}:m=3,k=8") for name in ("mean", "variance", "scan"))
    assert mean.b == variance.b == Const(1)
    assert mean.epilogue == apply("div", SUM, 8)
    assert (len(variance.inputs), len(variance.earlier)) == (1, 2)
    assert scan.b == apply("select", apply("le", Var("k"), Var("j")), 1, 0)


@pytest.mark.parametrize(
    ("text", "types", "message"),
    [
        ("dence:m=1,n=1,k=1", (), "did you mean dense"),
        ("m=1,n=1,k=1", (), "does not start with an operator"),
        ("dense", (), "needs m, n, k"),
        (f"{CONV},strid=2", (), "did you mean stride"),
        ("dense:m=1,n=1", (), "needs k"),
        ("dense:m=1,m=2,n=1,k=1", (), "given twice"),
        ("dense:m=0,n=1,k=1", (), "m=0 is too small"),
        ("dense:m=-4,n=1,k=1", (), "m=-4 is too small"),
        ("dense:m=1.5,n=1,k=1", (), "no whole number"),
        ("dense:m=4,096,n=1,k=1", (), "without a comma"),
        ("dense:m=1 n=1 k=1", (), "separate pairs by commas"),
        (f"dense:m={'9' * 5000},n=1,k=1", (), "too large"),
        ("dense:m=2000000000,n=2000000000,k=1", (), "too large"),
        ("dense:m=1,n=1,k=1,layout=nhwc", (), "use one of nt, nn, tn, tt"),
        ("dense:m=1,n=1,k=1,epilogue=bias+rellu", (), "did you mean relu"),
        ("dense:m=1,n=1,k=1,combine=xor", (), "use dtype bin1"),
        (f"{CONV},dilation=4", (), "filter spans 9 along h, but the padded input only 8"),
        (f"{CONV},groups=4", (), "does not divide k=6"),
        (f"{CONV},stride=1x2x3", (), "3 values for 2 axes"),
        ("conv2d_transpose:n=1,c=1,h=1,w=1,k=1,r=1,s=1,pad=1", (), "leaves no output"),
        ("conv2d_transpose:n=1,c=1,h=4,w=4,k=1,r=1,s=1,output_pad=1", (), "below stride"),
        ("einsum:lhs=i,rhs=j,out=ij,i=2,j=2", (), "nothing is summed; for an outer .* letter of size 1"),
        ("einsum:lhs=k,rhs=k,out=,k=2", (), "out= is a scalar.* letter of size 1"),
        ("einsum:i=2", (), "needs lhs"),
        (CONV, ("int9",), "unknown dtype"),
        (CONV, ("bf16", "fp16"), "cannot accumulate"),
        (CONV, ("fp16", None, "int8"), "cannot come out as"),
        (f"{CONV},epilogue=gelu", ("int8",), "use a float out_dtype"),
        ("mean:m=1,k=1", ("int8",), "use a float dtype"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_gets_one_line(text, types, message):
    with pytest.raises(InputError, match=message) as caught:
        parse_workload(text, *types)
    assert "\n" not in str(caught.value) and len(str(caught.value)) < 200


@pytest.mark.parametrize(
    ("text", "shape"),
    [("einsum:lhs=ik,rhs=k,out=i,i=1,k=128", (1,)), ("einsum:lhs=ik,rhs=jk,out=ij,i=32,j=64,k=1", (32, 64))],
)
def test_a_letter_of_size_one_gives_a_scalar_or_an_outer_product(text, shape):
    assert parse_workload(text).output.shape == shape


def test_checking_a_workload_imports_neither_tvm_nor_torch():
    script = (
        "import sys, amos_py.operators as operators\n"
        "from amos_py.reference import _reference, _reference_cuda\n"
        "from amos_py.runtime._peers import _torch_equivalents\n"
        f"try: operators.parse_workload('{CONV},groups=5')\n"
        "except ValueError: print(sorted({'tvm', 'torch'} & set(sys.modules)))"
    )
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True).strip() == "[]"
