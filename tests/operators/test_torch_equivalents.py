import numpy as np
import pytest
from operator_samples import LAYOUTS, random_inputs, random_workload, requantising_operator

from amos_py.ir._arrays import convert
from amos_py.operators import parse_workload
from amos_py.reference._reference import count_wrong, reference
from amos_py.runtime._peers._torch_equivalents import torch_calls

torch = pytest.importorskip("torch")

EPILOGUES = (None, "bias+relu", "bias+gelu", "residual+silu", "scale+bias+residual", "bias+residual+relu")
EPILOGUES += ("norm_scale+norm_shift+relu6", "gelu_tanh+sigmoid", "hardswish+tanh")


def as_tensors(inputs):
    return [
        torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))
        for array in inputs
    ]


def assert_agrees(operator, calls):
    inputs = random_inputs(operator)
    expected = reference(operator, inputs)[0]
    for name, call in calls.items():
        got = call(*as_tensors(inputs))
        assert got.is_contiguous() and got.shape == operator.output.shape
        np.testing.assert_allclose(
            got.numpy().ravel(), expected, 1e-11, 1e-11, err_msg=f"{name} {operator.name}"
        )
        np.testing.assert_array_equal(inputs[-1], random_inputs(operator)[-1])


def on_the_cpu(operator):
    calls = torch_calls(operator)
    return {name: calls[name] for name in calls if not name.startswith("cudnn") and "cublaslt" not in name}


@pytest.mark.parametrize(("name", "layout"), [(name, layout) for name in LAYOUTS for layout in LAYOUTS[name]])
def test_the_reference_agrees_with_pytorch(name, layout):
    for epilogue in EPILOGUES:
        for seed in range(2):
            operator = parse_workload(random_workload(name, layout, epilogue, seed), "fp64")
            calls = on_the_cpu(operator)
            assert calls
            assert_agrees(operator, calls)


@pytest.mark.parametrize(
    "workload",
    [
        "conv1d:n=2,c=3,w=8,k=4,s=4,pad=1,extra_pad=1",
        "conv2d:n=2,c=3,h=6,w=6,k=4,r=1,s=1,extra_pad=0x1",
        "conv2d:n=2,c=3,h=6,w=7,k=4,r=3,s=2,stride=2x1,pad=0x2,extra_pad=1x-1,layout=nchw,epilogue=bias",
        "depthwise_conv2d:n=1,c=4,h=6,w=6,r=3,s=3,stride=2,extra_pad=1",
        "conv2d_transpose:n=1,c=3,h=4,w=4,k=2,r=3,s=3,stride=2,pad=0x1,extra_pad=1x-1,output_pad=1",
        "conv3d_transpose:n=1,c=3,d=3,h=4,w=2,k=2,t=2,r=3,s=3,stride=2,pad=0x1x1,extra_pad=1x-1x0,output_pad=1x0x1",
    ],
)
def test_uneven_padding_agrees_with_pytorch(workload):
    operator = parse_workload(workload, "fp64")
    assert on_the_cpu(operator)
    assert_agrees(operator, on_the_cpu(operator))


@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
def test_a_pointwise_convolution_is_also_a_matrix_product(layout):
    operator = parse_workload(f"conv2d:n=2,c=5,h=3,w=4,k=6,r=1,s=1,layout={layout},epilogue=residual", "fp64")
    calls = on_the_cpu(operator)
    assert {"addmm", "bmm"} & set(calls)
    assert_agrees(operator, calls)


@pytest.mark.parametrize(
    ("dtype", "out_dtype"),
    [
        ("fp16", None),
        ("bf16", None),
        ("tf32", None),
        ("int8", None),
        ("int8", "fp32"),
        ("int8", "int8"),
        ("fp8", None),
    ],
)
@pytest.mark.parametrize("layout", ["nt", "tn"])
def test_narrow_types_pass_our_own_check(dtype, out_dtype, layout):
    operator = parse_workload(f"dense:m=6,n=20,k=50,layout={layout},epilogue=relu", dtype, None, out_dtype)
    inputs = random_inputs(operator)
    if dtype == "tf32":  # PyTorch multiplies in fp32 on the CPU
        inputs = [convert(array, dtype).astype(array.dtype) for array in inputs]
    for call in on_the_cpu(operator).values():
        got = call(*as_tensors(inputs))
        assert got.dtype.itemsize * 8 == operator.output.bits
        assert count_wrong(operator, inputs, got.double().numpy()) == 0


def test_fused_calls_are_offered_where_they_fit():
    assert {"linear", "addmm_gelu"} <= set(
        torch_calls(parse_workload("dense:m=8,n=8,k=8,epilogue=bias+gelu"))
    )
    assert "linear" not in torch_calls(parse_workload("dense:m=8,n=8,k=8,epilogue=scale+bias"))
    convolution = parse_workload("conv2d:n=1,c=8,h=8,w=8,k=8,r=3,s=3,epilogue=bias+relu")
    choices = ["", "_second_benchmark", "_deterministic", "_by_heuristics"]
    assert list(torch_calls(convolution)) == [
        call + choice for call in ("conv", "conv_bias", "cudnn_bias_relu") for choice in choices
    ]


def test_channels_last_needs_no_copy():
    operator = parse_workload("conv2d:n=2,c=8,h=8,w=8,k=8,r=3,s=3", "tf32")
    got = torch_calls(operator)["conv"](*as_tensors(random_inputs(operator)))
    assert got._base.is_contiguous(memory_format=torch.channels_last)


def test_global_flags_are_put_back():
    operator = parse_workload("dense:m=8,n=8,k=8", "tf32")
    torch_calls(operator)["matmul"](*as_tensors(random_inputs(operator)))
    assert not torch.backends.cuda.matmul.allow_tf32 and not torch.backends.cudnn.benchmark


def test_there_is_no_call_where_pytorch_has_none():
    assert torch_calls(requantising_operator()) == {}
    assert torch_calls(parse_workload("dense:m=8,n=8,k=32", "int4")) == {}
    assert torch_calls(parse_workload("conv2d:n=1,c=8,h=8,w=8,k=8,r=3,s=3", "int8")) == {}


@pytest.mark.parametrize(
    ("keys", "dtype"),
    [
        ("weights=int4,group=24,zeros=1,epilogue=bias", "fp16"),
        ("weights=int8", "bf16"),
        ("weights=fp8,group=32", "fp16"),
        ("scaling=row,epilogue=relu", "int8"),
    ],
)
def test_the_peers_of_a_quantised_product_compute_it(keys, dtype):
    operator = parse_workload(f"dense:m=20,n=16,k=64,{keys}", dtype, None, "fp32")
    inputs, calls = random_inputs(operator), on_the_cpu(operator)
    expected = reference(operator, inputs)[0]
    got = next(iter(calls.values()))(*as_tensors(inputs)).double().numpy().ravel()
    assert np.linalg.norm(got - expected) < 0.01 * np.linalg.norm(expected)
