import numpy as np
import pytest

import amos_py as amos
from amos_py.operators import parse_workload
from amos_py.reference._reference import reference

onnx = pytest.importorskip("onnx")
helper = onnx.helper


def node(operator, inputs, output, **attributes):
    return helper.make_node(operator, inputs.split(), [output], **attributes)


def build(nodes, inputs, constants=None, kind=onnx.TensorProto.FLOAT16, opset=20):
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info(name, kind, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(nodes[-1].output[0], kind, None)],
        [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def names(listing):
    return [each["workload"] for each in listing["workloads"]]


@pytest.mark.parametrize(
    ("operator", "x", "w", "attributes"),
    [
        ("Conv", (2, 3, 8, 7), (4, 3, 3, 2), {"auto_pad": "SAME_UPPER", "strides": [2, 1]}),
        ("Conv", (2, 3, 8, 7), (4, 3, 3, 2), {"auto_pad": "SAME_LOWER", "strides": [2, 1]}),
        ("Conv", (1, 4, 8, 7), (6, 2, 3, 3), {"auto_pad": "VALID", "group": 2, "dilations": [2, 1]}),
        ("Conv", (1, 4, 6, 6), (8, 1, 3, 3), {"pads": [0, 2, 1, 0], "group": 4}),
        ("Conv", (2, 3, 9), (4, 3, 4), {"pads": [1, 2]}),
        ("Conv", (1, 2, 4, 5, 6), (3, 2, 1, 2, 3), {"pads": [0, 1, 1, 0, 0, 1]}),
        ("ConvTranspose", (1, 3, 4, 5), (3, 2, 3, 3), {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
        ("ConvTranspose", (1, 3, 4, 5), (3, 2, 3, 3), {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
        ("ConvTranspose", (1, 3, 4, 5), (3, 2, 3, 3), {"pads": [2, 0, 0, 1], "strides": [1, 2]}),
        ("ConvTranspose", (1, 3, 5), (3, 2, 3), {"output_padding": [1], "strides": [2]}),
        ("ConvTranspose", (1, 3, 2, 4, 3), (3, 2, 2, 3, 3), {"auto_pad": "SAME_UPPER", "strides": [1, 2, 2]}),
        (
            "ConvTranspose",
            (2, 3, 3, 2, 4),
            (3, 2, 3, 1, 2),
            {"pads": [2, 0, 0, 0, 0, 1], "strides": [2, 1, 3]},
        ),
    ],
)
def test_a_convolution_computes_what_onnx_does(read, operator, x, w, attributes):
    from onnx.reference import ReferenceEvaluator

    model = build([node(operator, "x w", "y", **attributes)], {"x": x, "w": w}, kind=onnx.TensorProto.DOUBLE)
    ours = parse_workload(*names(read(model)), "fp64")
    arrays = [np.random.default_rng(0).normal(size=shape) for shape in (x, w)]
    (expected,) = ReferenceEvaluator(model).run(None, dict(zip("xw", arrays, strict=True)))
    inputs = [np.moveaxis(a, 1, -1).reshape(t.shape) for a, t in zip(arrays, ours.inputs, strict=True)]
    np.testing.assert_allclose(reference(ours, inputs)[0], np.moveaxis(expected, 1, -1).ravel(), atol=1e-12)


def test_a_transposed_convolution_with_an_output_shape(read):
    layer = node("ConvTranspose", "x w", "y", strides=[3, 2], output_shape=[10, 6])
    (name,) = names(read(build([layer], {"x": (1, 4, 3, 3), "w": (4, 2, 3, 3)})))
    assert parse_workload(name).output.shape == (1, 10, 6, 2)


@pytest.mark.parametrize(
    ("layer", "shapes", "workload"),
    [
        (node("Gemm", "a b c", "y", transB=1), [(2, 4), (3, 4), (3,)], "dense:m=2,n=3,k=4,epilogue=bias"),
        (
            node("Gemm", "a b c", "y", transA=1, alpha=0.5),
            [(4, 2), (4, 3), (2, 3)],
            "dense:m=2,n=3,k=4,layout=tn,epilogue=scale+residual",
        ),
        (node("MatMul", "a b", "y"), [(5, 2, 4), (4, 3)], "dense:m=10,n=3,k=4,layout=nn"),
        (node("MatMul", "a b", "y"), [(2, 4), (4,)], "dense:m=2,n=1,k=4,layout=nn"),
        (node("MatMul", "a b", "y"), [(5, 6, 2, 4), (5, 6, 4, 3)], "batch_matmul:b=30,m=2,n=3,k=4,layout=nn"),
        (
            node("MatMul", "a b", "y"),
            [(5, 6, 2, 4), (5, 1, 4, 3)],
            "einsum:lhs=abmk,rhs=akn,out=abmn,a=5,b=6,k=4,m=2,n=3",
        ),
    ],
)
def test_products(read, layer, shapes, workload):
    assert names(read(build([layer], dict(zip("abc", shapes, strict=False))))) == [workload]


GELU = [
    node("Div", "z root", "d"),
    node("Erf", "d", "e"),
    node("Add", "e one", "f"),
    node("Mul", "z f", "g"),
    node("Mul", "g half", "out"),
]


@pytest.mark.parametrize(
    ("tail", "epilogue", "skipped"),
    [
        (GELU, "bias+gelu", []),
        ([*GELU[:-1], node("Mul", "g root", "out")], "bias", ["Div", "Erf", "Add", "Mul"]),
        ([node("Sigmoid", "z", "s"), node("Mul", "x s", "out")], "bias+sigmoid", ["Mul"]),
        ([node("Tanh", "z", "s"), node("Mul", "z s", "out")], "bias", ["Tanh", "Mul"]),
        ([node("Tanh", "z", "s"), node("Add", "s x", "out")], "bias+tanh", ["Add"]),
        ([node("HardSigmoid", "z", "out", alpha=1 / 6)], "bias", ["HardSigmoid"]),
        ([node("HardSigmoid", "z", "s"), node("Mul", "z s", "out")], "bias", ["HardSigmoid", "Mul"]),
        (
            [node("HardSigmoid", "z", "s", alpha=1 / 6, beta=0.6), node("Mul", "z s", "out")],
            "bias",
            ["HardSigmoid", "Mul"],
        ),
        ([node("Clip", "z zero", "out")], "bias", ["Clip"]),
        ([node("Clip", "z zero one", "out")], "bias", ["Clip"]),
        ([node("Clip", "z six zero", "out")], "bias", ["Clip"]),
        ([node("Clip", "z zero limit", "out")], "bias", ["Clip"]),
        ([helper.make_node("Clip", ["z", "", "six"], ["out"])], "bias", ["Clip"]),
        ([node("Sigmoid", "z", "s"), node("Mul", "z s", "out")], "bias+silu", []),
        ([node("Add", "x z", "s"), node("Relu", "s", "out")], "bias+residual+relu", []),
        ([node("Relu", "z", "r"), node("Add", "r z", "out")], "bias", ["Relu", "Add"]),
    ],
)
def test_what_follows_a_product_is_its_epilogue(read, tail, epilogue, skipped):
    constants = {"root": np.float16(2**0.5), "one": np.float16(1), "half": np.float16(0.5)}
    constants |= {"zero": np.float16(0), "six": np.float16(6)}
    nodes = [node("MatMul", "x w", "y"), node("Add", "b y", "z"), *tail]
    listing = read(build(nodes, {"x": (2, 8), "w": (8, 8), "b": (8,), "limit": ()}, constants))
    assert names(listing) == [f"dense:m=2,n=8,k=8,layout=nn,epilogue={epilogue}"]
    assert [each["operator"] for each in listing["skipped"]] == skipped


@pytest.mark.parametrize(
    ("tail", "opset", "step"),
    [
        ([node("Clip", "z zero six", "y")], 20, "relu6"),
        ([node("Constant", "", "top", value_float=6.0), node("Clip", "z zero top", "y")], 20, "relu6"),
        ([node("Clip", "z", "y", min=0.0, max=6.0)], 10, "relu6"),
        ([node("Gelu", "z", "y")], 20, "gelu"),
        ([node("Gelu", "z", "y", approximate="tanh")], 20, "gelu_tanh"),
        ([node("HardSwish", "z", "y")], 20, "hardswish"),
        ([node("HardSigmoid", "z", "s", alpha=1 / 6), node("Mul", "z s", "y")], 13, "hardswish"),
        ([node("HardSigmoid", "z", "s", alpha=1 / 6, beta=0.5), node("Mul", "s z", "y")], 13, "hardswish"),
        ([node("Sigmoid", "z", "y")], 20, "sigmoid"),
        ([node("Tanh", "z", "y")], 20, "tanh"),
    ],
)
def test_a_fused_activation_computes_what_onnx_does(read, tail, opset, step):
    from onnx.reference import ReferenceEvaluator

    arrays = {"x": np.linspace(-8, 8, 64, dtype="f").reshape(8, 8), "w": np.eye(8, dtype="f")}
    bounds = {"zero": np.float32(0), "six": np.float32(6)}
    nodes = [node("MatMul", "x w", "z"), *tail]
    model = build(nodes, dict.fromkeys(arrays, (8, 8)), bounds, onnx.TensorProto.FLOAT, opset)
    listing = read(model)
    assert names(listing) == [f"dense:m=8,n=8,k=8,layout=nn,epilogue={step}"] and not listing["skipped"]
    (expected,) = ReferenceEvaluator(model).run(None, arrays)
    ours = reference(parse_workload(*names(listing), "fp64"), [a.astype("d") for a in arrays.values()])
    np.testing.assert_allclose(ours[0], expected.ravel(), atol=1e-5)


def test_a_normalisation_after_a_residual_does_not_fold(read):
    nodes = [node("Conv", "x w", "c"), node("Add", "c x", "s"), node("BatchNormalization", "s v v v v", "y")]
    listing = read(build(nodes, {"x": (2, 8, 4, 4), "w": (8, 8, 1, 1), "v": (8,)}))
    assert names(listing) == ["conv2d:n=2,c=8,h=4,w=4,k=8,r=1,s=1,epilogue=residual"]
    assert [each["operator"] for each in listing["skipped"]] == ["BatchNormalization"]


def test_sizes_that_the_graph_computes_and_weights_that_are_missing(tmp_path):
    nodes = [
        node("Conv", "x w", "c"),
        node("BatchNormalization", "c v v v v", "n"),
        node("Shape", "n", "shape"),
        node("Gather", "shape zero", "batch"),
        node("Unsqueeze", "batch", "rows", axes=[0]),
        node("Equal", "rows none", "is_none"),
        node("Where", "is_none none rows", "kept"),
        node("Concat", "kept none", "size", axis=0),
        node("Reshape", "n size", "flat"),
        node("MatMul", "flat u", "y"),
    ]
    weights = {"w": np.ones((64, 8, 3, 3), "f"), "v": np.ones(64, "f"), "u": np.ones((256, 10), "f")}
    constants = weights | {"none": [-1], "zero": 0}
    model = build(nodes, {"x": ("batch", 8, None, 4)}, constants, onnx.TensorProto.FLOAT, opset=11)
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    with pytest.raises(amos.InputError, match=r"give --dim 'batch=N' --dim 'x\.2=N'"):
        amos.workloads(path)
    listing = amos.workloads(path, dim={"batch": 16, "x.2": 4})
    assert names(listing) == [
        "conv2d:n=16,c=8,h=4,w=4,k=64,r=3,s=3,epilogue=bias",
        "dense:m=16,n=10,k=256,layout=nn",
    ]
    assert listing["workloads"][0]["dtype"] == "fp16" and "float32" in listing["notes"][0]


def test_what_is_skipped_has_a_reason(read):
    branch = build([node("MatMul", "a a", "inner")], {}).graph
    nodes = [
        node("Mystery", "a", "unknown", domain="example"),
        node("MatMul", "unknown a", "first"),
        node("MatMul", "a b", "second"),
        node("Einsum", "a a", "third", equation="ij,jk"),
        node("If", "yes", "fourth", then_branch=branch, else_branch=branch),
        node("MatMul", "fourth a", "y"),
    ]
    listing = read(build(nodes, {"a": (4, 4), "b": (5, 4)}, {"yes": True}))
    reasons = {name: each["reason"] for each in listing["skipped"] for name in each["layers"]}
    assert "could not be inferred" in reasons["first"] and "do not fit" in reasons["second"]
    assert "only ONNX's own" in reasons["third"] and "body of If" in reasons["inner"]


@pytest.mark.parametrize(
    ("size", "tail", "epilogue", "skipped"),
    [
        ([2, 3, 8], node("Add", "z r", "out"), "bias+residual", []),
        ([2, 3, 8], node("Relu", "z", "out"), "bias+relu", []),
        ([2, 3, 8], node("Softmax", "z", "out"), "bias", ["Reshape", "Softmax"]),
        ([2, 6, 4], node("Add", "z r", "out"), "bias", ["Reshape", "Add"]),
    ],
)
def test_an_epilogue_goes_on_after_the_rows_are_regrouped(read, size, tail, epilogue, skipped):
    nodes = [node("Gemm", "x w b", "y"), node("Reshape", "y size", "z"), tail]
    listing = read(build(nodes, {"x": (6, 8), "w": (8, 8), "b": (8,), "r": size}, {"size": size}))
    assert names(listing) == [f"dense:m=6,n=8,k=8,layout=nn,epilogue={epilogue}"]
    assert [each["operator"] for each in listing["skipped"]] == skipped


def test_a_lost_shape_names_where_it_was_lost(read):
    nodes = [
        node("Add", "tokens positions", "embedded"),
        node("Relu", "embedded", "x"),
        node("MatMul", "x w", "first"),
        node("NonZero", "w", "places"),
        node("MatMul", "w places", "second"),
    ]
    listing = read(build(nodes, {"tokens": ("seq", 8), "positions": (4, 8), "w": (8, 2)}), dim={"seq": 6})
    reasons = {name: each["reason"] for each in listing["skipped"] for name in each["layers"]}
    assert reasons["first"].endswith("Add embedded cannot take (6, 8) and (4, 8)")
    assert reasons["second"].endswith("unknown from NonZero places on")


def test_a_cache_may_be_empty_but_not_the_whole_model(read):
    nodes = [node("Concat", "past x", "keys", axis=0), node("Gemm", "x keys", "y", transB=1)]
    model = build(nodes, {"x": ("seq", 8), "past": ("cached", 8)})
    assert names(read(model, dim={"seq": 4, "cached": 0})) == ["dense:m=4,n=4,k=8"]
    with pytest.raises(amos.InputError, match="--dim seq is 0"):
        read(model, dim={"seq": 0, "cached": 4})


def test_damaged_files_raise_only_our_error(tmp_path):
    nodes = [node("Conv", "x w", "c", strides=[2, 2], auto_pad="SAME_UPPER"), node("Relu", "c", "y")]
    whole = build(nodes, {"x": (1, 3, 8, 8), "w": (4, 3, 3, 3)}).SerializeToString()
    refused = 0
    for at in range(len(whole)):
        for data in (
            whole[:at],
            whole[:at] + b"\xff" + whole[at + 1 :],
            whole[:at] + b"\0" + whole[at + 1 :],
        ):
            (tmp_path / "model.onnx").write_bytes(data)
            try:
                listing = amos.workloads(tmp_path / "model.onnx")
            except amos.InputError:
                refused += 1
            else:
                assert all(isinstance(name, str) for each in listing["skipped"] for name in each["layers"])
    assert len(whole) < refused < 3 * len(whole)


def test_a_gemm_above_rank_two_transposes_its_last_axes(read):
    model = build([node("Gemm", "a b", "y", transA=1)], {"a": (5, 4, 2), "b": (4, 3)})
    assert "do not fit" in read(model)["skipped"][0]["reason"]
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT16, (5, 2, 3)))
    assert names(read(model)) == ["einsum:lhs=akm,rhs=kn,out=amn,a=5,k=4,m=2,n=3"]


@pytest.mark.parametrize(("alpha", "epilogue"), [({}, ",epilogue=silu"), ({"alpha": 1.7}, "")])
def test_swish_is_silu_unless_it_has_a_slope(read, alpha, epilogue):
    model = build([node("MatMul", "x x", "z"), node("Swish", "z", "y", **alpha)], {"x": (8, 8)}, opset=24)
    assert names(read(model)) == [f"dense:m=8,n=8,k=8,layout=nn{epilogue}"]


QUANTIZED = {
    "s": np.float32(0.5),
    "zero": np.float32(0),
    "six": np.float32(6),
    "z": np.int8(0),
    "u": np.uint8(128),
    "wide": np.int16(0),
    "w": np.ones((8, 8), "int8"),
    "filter": np.ones((4, 2, 3, 3), "int8"),
    "b": np.ones(4, "int32"),
    "row": np.ones(8, "float32"),
    "shape": [4, 8],
    "blocks": np.ones((2, 8), "float32"),
}
PRODUCT, CONVOLUTION = "dense:m=4,n=8,k=8,layout=nn", "conv2d:n=1,c=2,h=4,w=4,k=4,r=3,s=3"
ROWS = [node("Reshape", "x shape", "f"), node("QuantizeLinear", "f s u", "q")]
IMAGE = [node("QuantizeLinear", "x s z", "q")]
BOTH = [*ROWS, node("DequantizeLinear", "q s u", "a"), node("DequantizeLinear", "w s z", "v")]


def quantized(nodes):
    model = build(nodes, {"x": (1, 2, 4, 4)}, QUANTIZED, onnx.TensorProto.FLOAT, opset=21)
    model.graph.output[0].ClearField("type")
    return model


@pytest.mark.parametrize(
    ("nodes", "workload", "dtype", "out_dtype"),
    [
        ([*BOTH, node("MatMul", "a v", "y")], PRODUCT, "int8", None),
        ([*BOTH, node("Expand", "a shape", "t"), node("MatMul", "t v", "y")], PRODUCT, "int8", None),
        (
            [
                *IMAGE,
                node("DequantizeLinear", "q s z", "a"),
                node("MaxPool", "a", "t", kernel_shape=[1, 1]),
                node("DequantizeLinear", "filter s z", "v"),
                node("Conv", "t v", "y"),
            ],
            CONVOLUTION,
            "int8",
            None,
        ),
        ([*BOTH, node("Transpose", "v", "t"), node("MatMul", "a t", "y")], PRODUCT, "int8", None),
        ([*BOTH, node("Relu", "a", "t"), node("MatMul", "t v", "y")], PRODUCT, "int8", None),
        ([*BOTH, node("Dropout", "a", "t"), node("MatMul", "t v", "y")], PRODUCT, "int8", None),
        (
            [*BOTH, node("Gemm", "a v row", "p"), node("Relu", "p", "y")],
            f"{PRODUCT},epilogue=bias+relu",
            "int8",
            None,
        ),
        (
            [*BOTH, node("Gemm", "a v row", "p"), node("Gelu", "p", "y")],
            f"{PRODUCT},epilogue=scale+bias+gelu",
            "int8",
            "fp16",
        ),
        (
            [*BOTH, node("MatMul", "a v", "p"), node("Clip", "p zero six", "y")],
            f"{PRODUCT},epilogue=scale+relu6",
            "int8",
            "fp16",
        ),
        ([*BOTH, node("MatMul", "f v", "y")], PRODUCT, "fp16", None),
        (
            [
                *BOTH,
                node("DequantizeLinear", "w blocks", "t", axis=0, block_size=4),
                node("MatMul", "a t", "y"),
            ],
            PRODUCT,
            "fp16",
            None,
        ),
        (
            [
                *BOTH,
                node("QuantizeLinear", "f s wide", "h"),
                node("DequantizeLinear", "h s wide", "t"),
                node("MatMul", "t v", "y"),
            ],
            PRODUCT,
            "fp16",
            None,
        ),
        ([*ROWS, node("MatMulInteger", "q w u z", "y")], PRODUCT, "int8", None),
        ([*ROWS, node("QLinearMatMul", "q s u w s z s u", "y")], PRODUCT, "int8", None),
        ([*IMAGE, node("ConvInteger", "q filter z z", "y")], CONVOLUTION, "int8", None),
        (
            [*IMAGE, node("QLinearConv", "q s z filter s z s z b", "y", pads=[1] * 4)],
            f"{CONVOLUTION},pad=1,epilogue=bias",
            "int8",
            None,
        ),
    ],
)
def test_a_layer_is_int8_when_both_operands_are(read, nodes, workload, dtype, out_dtype):
    (layer,) = read(quantized(nodes))["workloads"]
    assert (layer["workload"], layer["dtype"], layer["out_dtype"]) == (workload, dtype, out_dtype)
    assert parse_workload(workload, dtype, out_dtype=out_dtype).name == workload
    assert read(quantized(nodes), dtype="bf16")["workloads"][0]["dtype"] == "bf16"


def test_shapes_pass_through_the_operators_of_onnx_runtime(read):
    runtime = {"domain": "com.microsoft"}
    nodes = [
        *ROWS,
        node("QLinearAdd", "q s u q s u s u", "sum", **runtime),
        node("QLinearConcat", "s u sum s u q s u", "both", axis=0, **runtime),
        node("QLinearMatMul", "both s u w s z s u", "first"),
        node("QGemm", "first s u w s z", "y", transB=1, **runtime),
    ]
    listed = [(each["workload"], each["dtype"]) for each in read(quantized(nodes))["workloads"]]
    assert listed == [("dense:m=8,n=8,k=8,layout=nn", "int8"), ("dense:m=8,n=8,k=8", "int8")]
