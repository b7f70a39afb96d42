"""The ONNX importer lists attention and gated layers."""

import math

import numpy as np
import pytest

import amos_py as amos
from amos_py.importers import read_network
from amos_py.operators import parse_workload
from amos_py.reference import reference

onnx = pytest.importorskip("onnx")

from onnx.reference import ReferenceEvaluator  # noqa: E402
from test_onnx import build, names, node  # noqa: E402

HEADS = {"q": (2, 4, 5, 8), "k": (2, 4, 7, 8), "v": (2, 4, 7, 8)}
SIZES = "attention:b=2,h=4,q=5,kv=7,d=8"
FLAT = {"q": (2, 5, 32), "k": (2, 7, 16), "v": (2, 7, 12)}
STEP = {"q": (2, 4, 1, 8), "k": (2, 4, 1, 8), "v": (2, 4, 1, 8), "old_k": HEADS["k"], "old_v": HEADS["v"]}
DOUBLE = onnx.TensorProto.DOUBLE


def operator(inputs, outputs=("y",), constants=None, **settings):
    order = ("q", "k", "v", "mask", "old_k", "old_v", "lengths")
    given = [name if name in inputs | (constants or {}) else "" for name in order]
    while not given[-1]:
        given.pop()
    attention = onnx.helper.make_node("Attention", given, outputs, **settings)
    opset = 25 if any("window" in name for name in settings) else 24 if constants else 23
    if onnx.defs.onnx_opset_version() < opset:
        pytest.skip(f"this ONNX has no opset {opset}")
    return build([attention], inputs, constants, DOUBLE, opset)


@pytest.mark.parametrize(
    ("inputs", "settings", "workload"),
    [
        (HEADS, {"scale": 8**-0.5}, SIZES),
        (HEADS, {"is_causal": 1, "scale": 1.0}, f"{SIZES},scale=1,causal=1"),
        (HEADS | {"mask": (4, 1, 7)}, {"softcap": 2.0}, f"{SIZES},softcap=2,mask=hk"),
        (
            FLAT,
            {"q_num_heads": 4, "kv_num_heads": 2},
            "attention:b=2,h=4,kv_h=2,q=5,kv=7,d=8,dv=6,layout=bshd",
        ),
        (HEADS, {"left_window_size": 1, "is_causal": 1}, f"{SIZES},causal=1,window=2"),
        (HEADS, {"left_window_size": 2, "right_window_size": 2}, f"{SIZES},window=3"),
        (STEP, {"is_causal": 1}, "attention:b=2,h=4,q=1,kv=8,d=8"),
        (
            HEADS | {"q": STEP["q"]},
            {"is_causal": 1, "constants": {"lengths": [3, 6]}},
            "attention:b=2,h=4,q=1,kv=7,d=8,lengths=1",
        ),
    ],
)
def test_the_operator_is_listed_as_what_onnx_computes(read, inputs, settings, workload):
    model = operator(inputs, **settings)
    assert names(read(model, dtype="fp16")) == [workload]
    rng = np.random.default_rng(0)
    arrays = {name: rng.normal(size=shape) for name, shape in inputs.items()}
    (expected,) = ReferenceEvaluator(model).run(None, arrays)
    for name in "kv" * ("old_k" in arrays):
        arrays[name] = np.concatenate([arrays.pop(f"old_{name}"), arrays[name]], 2)
    ours = parse_workload(workload, "fp64")
    given = [*arrays.values(), *map(np.int32, settings.get("constants", {}).values())]
    given = [array.reshape(tensor.shape) for array, tensor in zip(given, ours.inputs, strict=True)]
    np.testing.assert_allclose(reference(ours, given)[0], expected.ravel(), atol=1e-6)


@pytest.mark.parametrize(
    ("inputs", "settings", "reason"),
    [
        (HEADS, {"softcap": 2.5}, "softcap is no whole number"),
        (HEADS, {"scale": -1.0}, "scale is '-1'"),
        (STEP | {"q": HEADS["q"]}, {"is_causal": 1}, "shifted by a cache"),
        (HEADS, {"left_window_size": 2}, "further to one side"),
        (HEADS | {"v": (2, 4, 7, 264)}, {}, "more than 256 features"),
        (HEADS | {"v": (2, 4, 6, 8)}, {}, "do not fit each other"),
        (HEADS | {"k": (2, 3, 7, 8), "v": (2, 3, 7, 8)}, {}, "kv_h=3 does not divide h=4"),
        (FLAT, {}, "does not divide into its heads"),
    ],
)
def test_what_the_workload_cannot_express_is_skipped(read, inputs, settings, reason):
    listing = read(operator(inputs, **settings), dtype="fp16")
    assert not names(listing) and reason in listing["skipped"][0]["reason"]


def test_scores_that_are_read_are_never_fused_away(read):
    models = {"scores": operator(HEADS, ["y", "", "", "scores"]), "p": written_out(SCALED)}
    for name, model in models.items():
        assert names(read(model, dtype="fp16")) == [SIZES]
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
        assert SIZES not in names(read(model, dtype="fp16"))


CONSTANTS = {
    name: np.float16(value)
    for name, value in {
        "root": 8**0.5,
        "half": 8**-0.25,
        "third": 8**-0.5 / 3,
        "zero": 0,
        "low": -math.inf,
    }.items()
} | {"flat": [8, 7, 8], "whole": [2, 4, 8, 7], "seen": np.ones((2, 1, 1, 7), bool), "size": [5, 7]}
TURN, PRODUCT = node("Transpose", "k", "kt", perm=[0, 1, 3, 2]), node("MatMul", "q kt", "qk")
SCALED = [TURN, PRODUCT, node("Div", "qk root", "s")]
ON_BOTH_SIDES = [
    node("Reshape", "k flat", "k3"),
    node("Transpose", "k3", "kt3", perm=[0, 2, 1]),
    node("Reshape", "kt3 whole", "kt"),
    node("Mul", "q half", "qs"),
    node("Mul", "half kt", "ks"),
    node("MatMul", "qs ks", "qk"),
]
GUARD = [node("IsNaN", "p", "nan"), node("Where", "nan zero p", "weights")]


def triangle(**settings):
    return [
        node("Exp", "zero", "one"),
        node("Expand", "one size", "ones"),
        node("Trilu", "ones", "lower", **settings),
        node("Equal", "lower zero", "hidden"),
        node("Where", "hidden low zero", "bias"),
        *ON_BOTH_SIDES,
        node("Add", "qk bias", "s"),
    ]


def written_out(before, after=(), axis=-1):
    after = after or [node("Cast", "p", "weights", to=onnx.TensorProto.FLOAT16)]
    nodes = [*before, node("Softmax", "s", "p", axis=axis), *after, node("MatMul", "weights v", "y")]
    return build(nodes, HEADS | {"mask": (2, 1, 5, 7)}, CONSTANTS)


@pytest.mark.parametrize(
    ("before", "after", "keys"),
    [
        (SCALED, (), ""),
        ([TURN, PRODUCT, node("CastLike", "root q", "like"), node("Div", "qk like", "s")], (), ""),
        ([TURN, node("MatMul", "q kt", "s")], (), ",scale=1"),
        ([TURN, PRODUCT, node("Mul", "qk third", "s")], (), ",scale=0.1178511"),
        ([*ON_BOTH_SIDES, node("Add", "mask qk", "s")], GUARD, ",mask=bqk"),
        ([*ON_BOTH_SIDES, node("Where", "seen qk low", "s")], (), ",mask=bk"),
        (triangle(upper=0), GUARD, ",causal=1"),
        (triangle(upper=1), GUARD, ",mask=qk"),
    ],
)
@pytest.mark.parametrize("evaluates_masks", [True, False])
def test_attention_that_is_written_out_is_one_layer(read, before, after, keys, evaluates_masks, monkeypatch):
    if not evaluates_masks:
        monkeypatch.setattr("amos_py.importers._onnx_shapes._MOST_EVALUATED_ELEMENTS", 16)
    listing = read(written_out(before, after))
    assert names(listing) == [SIZES + keys]
    assert not {"Softmax", "Transpose", "Mul", "IsNaN"} & {each["operator"] for each in listing["skipped"]}


@pytest.mark.parametrize(
    "model",
    [
        written_out(SCALED, axis=2),
        written_out(SCALED, [node("Relu", "p", "weights")]),
        written_out(SCALED, [GUARD[0], node("Where", "nan half p", "weights")]),
        written_out([TURN, PRODUCT, node("Div", "root qk", "s")]),
        written_out([TURN, PRODUCT, node("Add", "qk mask", "masked"), node("Div", "masked root", "s")]),
    ],
    ids=["other axis", "other weights", "other guard", "reciprocal", "scaled mask"],
)
def test_anything_else_around_a_softmax_leaves_two_products(read, model):
    assert [name.partition(":")[0] for name in names(read(model))] == ["batch_matmul"] * 2


def gated(activation, up=None):
    nodes = [
        up or node("MatMul", "x u", "up"),
        node("MatMul", "x g", "z"),
        *activation,
        node("Mul", "up a", "y"),
    ]
    numbers = {"half": 0.5, "one": 1, "three": 3, "cubic": 0.044715, "slope": math.sqrt(2 / math.pi)}
    inputs = {"x": (6, 8), "other": (6, 8), "g": (8, 16), "u": (8, 16), "ut": (16, 8), "bias": (16,)}
    return build(nodes, inputs, {name: np.float16(value) for name, value in numbers.items()})


def gelu_with_tanh(slope):
    steps = ["Pow z three", "Mul cubic 0", "Add z 1", f"Mul 2 {slope}", "Tanh 3", "Add 4 one", "Mul z half"]
    return [*(node(*step.split(" ", 1), str(at)) for at, step in enumerate(steps)), node("Mul", "6 5", "a")]


SILU, DENSE = [node("Sigmoid", "z", "s"), node("Mul", "z s", "a")], "dense:m=6,n=16,k=8"


@pytest.mark.parametrize(
    ("model", "workloads"),
    [
        (gated(SILU), [f"gated_{DENSE}"]),
        (
            gated([node("Relu", "z", "a")], node("Gemm", "x ut", "up", transB=1)),
            [f"gated_{DENSE},activation=relu"],
        ),
        (gated(gelu_with_tanh("slope")), [f"gated_{DENSE},activation=gelu_tanh"]),
        (gated(gelu_with_tanh("one")), [f"{DENSE},layout=nn"]),
        (
            gated(SILU, node("Gemm", "x u bias", "up")),
            [f"{DENSE},layout=nn,epilogue=bias", f"{DENSE},layout=nn,epilogue=silu"],
        ),
        (
            gated(SILU, node("MatMul", "other u", "up")),
            [f"{DENSE},layout=nn", f"{DENSE},layout=nn,epilogue=silu"],
        ),
    ],
)
def test_a_gated_layer_has_one_input_and_no_bias(read, model, workloads):
    assert names(read(model)) == workloads


@pytest.mark.parametrize("flags", [{"dtype": "tf32"}, {"dtype": "fp16", "default_dtype": "fp32"}])
def test_chains_need_a_gpu_and_16_bits(flags, tmp_path):
    def listing(model):
        onnx.save(model, tmp_path / "model.onnx")
        return read_network(tmp_path / "model.onnx", **flags).to_dict()

    assert len(names(listing(written_out(SCALED)))) == len(names(listing(gated(SILU)))) == 2
    assert "only on a GPU, in fp16 or bf16" in listing(operator(HEADS))["skipped"][0]["reason"]


def test_quantised_products_stay_apart(read):
    model = gated(SILU)
    for name, shape in {"x": (6, 8), "g": (8, 16), "u": (8, 16)}.items():
        model.graph.input.remove(next(each for each in model.graph.input if each.name == name))
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, np.int8), f"{name}8"))
        model.graph.node.insert(0, node("DequantizeLinear", f"{name}8 half", name))
    assert [each["dtype"] for each in read(model)["workloads"]] == ["int8"] * 2


@pytest.mark.parametrize(
    ("form", "keys"),
    [
        ("split", "layout=packed"),
        ("unbound", "layout=packed"),
        ("indexed", "layout=packed"),
        ("turned", "layout=bshd"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_both_importers_list_the_same_chains(form, keys, tmp_path):
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.gate, self.up = (torch.nn.Linear(24, n, bias=False) for n in (72, 16, 16))

        def forward(self, x):
            whole = self.qkv(x)
            if form in ("split", "turned"):
                q, k, v = (each.view(2, 6, 2, 12).transpose(1, 2) for each in whole.split(24, -1))
            else:
                whole = whole.view(2, 6, 3, 2, 12).permute(2, 0, 3, 1, 4)
                q, k, v = whole.unbind() if form == "unbound" else (whole[at] for at in range(3))
            k = k.tanh() if form == "turned" else k
            y = functional.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3)
            y = y.transpose(1, 2).flatten(2)
            return functional.silu(self.gate(y)) * self.up(y)

    model, x = Block().eval(), torch.ones(2, 6, 24)
    # The newer exporter needs another package.
    torch.onnx.export(model, (x,), tmp_path / "model.onnx", dynamo=False, opset_version=17)
    expected = [f"attention:b=2,h=2,q=6,kv=6,d=12,scale=0.3,causal=1,{keys}", "gated_dense:m=12,n=16,k=24"]
    assert (
        names(amos.workloads(tmp_path / "model.onnx"))[1:] == names(amos.workloads(model, x))[1:] == expected
    )
