"""Tiny models on the CPU, whose kernels run in the emulator."""

import contextlib
import functools
import runpy
import sys
import tomllib
from collections import OrderedDict
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

import amos_py as amos

ROOT = Path(__file__).parents[2]
torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional


def assert_as_eager(ours, model, *inputs):
    for got, expected in zip(ours(*inputs), model(*inputs), strict=True):
        assert got.stride() == expected.stride()
        assert (got - expected).abs().max() <= 4e-3 * expected.abs().max()


def workloads(listing):
    return {each["workload"]: each["count"] for each in listing["workloads"]}


def reasons(summary):
    return {each["operator"]: each["reason"] for each in summary["skipped"]}


class Image(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 8, 1, bias=False)
        self.norms = nn.ModuleList(nn.BatchNorm2d(8) for _ in range(2))
        self.line = nn.ConvTranspose1d(8, 4, 2, stride=2)
        for norm in self.norms:
            for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                tensor.data.uniform_(0.5, 2)

    def forward(self, x):
        y = functional.relu(self.norms[0](self.first(x)), inplace=True)
        y = self.norms[1](self.second(y))
        y += x
        pooled = functional.max_pool2d(y.relu(), 2)
        return pooled.view(len(x), -1), pooled.as_strided((4,), (3,)), self.line(pooled.flatten(2))


def test_convolutions_take_in_their_norms_and_keep_eagers_strides(compiled):
    model, x = Image().half().eval(), torch.randn(2, 8, 4, 4).half()
    ours, summaries = compiled(model)
    assert_as_eager(ours, model, x)
    assert workloads(*summaries) == {
        "conv2d:n=2,c=8,h=4,w=4,k=8,r=3,s=3,pad=1,epilogue=norm_scale+norm_shift+relu": 1,
        "conv2d:n=2,c=8,h=4,w=4,k=8,r=1,s=1,epilogue=norm_scale+norm_shift+residual+relu": 1,
        "conv2d_transpose:n=2,c=8,h=1,w=4,k=4,r=1,s=2,stride=1x2,epilogue=bias": 1,
    }
    assert list(reasons(*summaries)) == ["max_pool2d_with_indices"]
    assert workloads(amos.workloads(model, [x])) == workloads(*summaries)

    # Such writes leave no trace on a tensor, so nothing that follows from a weight may be kept.
    model.first.weight.data.neg_()
    model.norms[1].running_mean.data.zero_()
    assert_as_eager(ours, model, x)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last_3d])
def test_a_transposed_convolution_of_a_volume(compiled, memory_format):
    layer = nn.ConvTranspose3d(8, 4, (2, 3, 3), (2, 1, 2), (0, 1, 1), output_padding=(1, 0, 0), groups=2)
    model = nn.Sequential(layer, nn.ReLU()).half().eval()
    x = torch.randn(2, 8, 2, 3, 4).half().contiguous(memory_format=memory_format)
    ours, summaries = compiled(model)
    assert_as_eager(ours, model, x)
    assert workloads(*summaries) == {
        "conv3d_transpose:n=2,c=8,d=2,h=3,w=4,k=4,t=2,r=3,s=3,stride=2x1x2,pad=0x1x1,output_pad=1x0x0,"
        "groups=2,epilogue=bias+relu": 1
    }
    assert workloads(amos.workloads(model, [x])) == workloads(*summaries)


@pytest.mark.parametrize("precision", ["fp16", "bf16", "autocast"])
def test_a_folded_norm_neither_overflows_nor_vanishes(compiled, precision):
    # The input of each channel, then its norm's weight, mean and variance.
    channels = [
        (2**-10, 300, 0, 0),  # the scale overflows fp16
        (2**15, 2**-18, 0, 2**15),  # the scale vanishes in fp16
        (2**15, 2**-10, 0, 2**15),  # the scale is subnormal in fp16
        (1032, 1, 1024, 0),  # the shift overflows fp16
        (1032, 1, 1024, 3),  # the shift cancels most of the product
    ]
    x, weight, mean, variance = torch.tensor(channels).T
    model = nn.Sequential(nn.Conv2d(5, 5, 1, bias=False), nn.BatchNorm2d(5)).eval()
    nn.init.dirac_(model[0].weight)
    model[1].load_state_dict({"weight": weight, "running_mean": mean, "running_var": variance}, strict=False)
    x = x.view(1, 5, 1, 1).repeat(1, 1, 2, 2)
    exact, dtype = model(x), torch.bfloat16 if precision == "bf16" else torch.half
    if precision != "autocast":
        model, x = model.to(dtype), x.to(dtype)
    ours, summaries = compiled(model)
    with torch.autocast("cpu", dtype, enabled=precision == "autocast"):
        got = ours(x)
    assert (
        got.dtype == dtype
        and summaries[0]["workloads"]
        and "batch_norm" not in str(list(reasons(*summaries)))
    )
    torch.testing.assert_close(got.float(), exact, rtol=torch.finfo(dtype).eps, atol=0)


def test_products_read_their_operands_as_they_lie(compiled):
    def model(x, w, bias, flat):
        y = functional.gelu(functional.linear(x, w, bias))
        y = functional.dropout(functional.linear(y, w), training=False) + x
        misaligned = flat[1:].view(16, 16)
        return (
            y @ y.mT,
            functional.gelu(w.mT @ misaligned, approximate="tanh"),
            torch.bmm(x, w.expand(2, 16, 16)),
        )

    inputs = [torch.randn(shape).half() / 2 for shape in ((2, 4, 16), (16, 16), 16, 257)]
    ours, summaries = compiled(model)
    assert_as_eager(ours, model, *inputs)
    assert list(workloads(*summaries)) == [
        "dense:m=8,n=16,k=16,epilogue=bias+gelu",
        "dense:m=8,n=16,k=16,epilogue=residual",
        "batch_matmul:b=2,m=4,n=4,k=16",
        "dense:m=16,n=16,k=16,layout=tn,epilogue=gelu_tanh",
        "dense:m=8,n=16,k=16,layout=nn",
    ]
    assert not reasons(*summaries)


def test_weights_may_change_their_layout_and_alignment_between_calls(compiled):
    layer, x = nn.Linear(16, 16).half(), torch.randn(4, 16).half()

    def model(x):
        return (layer(x),)

    ours, _ = compiled(model)
    for weight in (torch.randn(16, 16).half(), torch.randn(257).half()[1:].view(16, 16)):
        for each in (weight, weight.T):
            layer.weight.data = each
            assert_as_eager(ours, model, x)


def test_a_new_size_starts_from_the_nearest_record(compiled, searches, tmp_path):
    layer = nn.Linear(16, 24).half()

    def model(x):
        return (layer(x),)

    ours, summaries = compiled(model, trials=8, time=100)
    for length in (3, 5, 7):  # a graph for the first, and one with a symbolic length for the others
        assert_as_eager(ours, model, torch.randn(2, length, 16).half())
    assert [summary["workloads"][0]["origin"] for summary in summaries] == ["search", "nearest record"]
    ((workload, options),) = searches
    assert (workload, options.trials, options.seconds) == ("dense:m=6,n=24,k=16,epilogue=bias", 8, 100)
    assert amos.load("dense:m=14,n=24,k=16,epilogue=bias", device="model:a100", db=tmp_path / "records.db")

    again, summaries = compiled(model, trials=8)
    again(torch.randn(6, 16).half())
    assert summaries[0]["workloads"][0]["origin"] == "records" and len(searches) == 1


def test_layers_keep_their_names_under_a_decorator(compiled):
    model = nn.Sequential(OrderedDict(head=nn.Linear(8, 8)))

    def decorated(*args):
        return args[0](*args[1:])

    ours, summaries = compiled(decorated)
    ours(model, torch.randn(2, 8))
    assert summaries[0]["skipped"][0]["layers"] == ["head"]


def test_what_stays_with_pytorch_is_printed_with_its_reason(compiled, searches, capsys):
    layer, x = nn.Linear(8, 8), torch.randn(2, 8)
    ours, summaries = compiled(layer)
    assert torch.equal(ours(x), layer(x)) and "tf32" in reasons(summaries[0])["addmm"]
    with torch.enable_grad():
        ours(x).sum().backward()
    assert layer.bias.grad.tolist() == [2] * 8 and "no_grad" in reasons(summaries[1])["the whole graph"]

    ours, summaries = compiled(layer.bfloat16(), emulate="model:t4")
    assert torch.equal(ours(x.bfloat16()), layer(x.bfloat16())) and "bf16" in reasons(*summaries)["addmm"]
    torch.compile(layer, backend=amos.torch_backend)(x.bfloat16())
    assert "not on an NVIDIA GPU" in capsys.readouterr().err


def test_a_float32_layer_on_the_host_is_pointed_to_the_cpu_option(capsys):
    with torch.no_grad():
        torch.compile(nn.Linear(8, 8), backend=amos.torch_backend)(torch.randn(2, 8))
    summary = capsys.readouterr().err
    assert "cpu=True" in summary and "tf32" not in summary


@contextlib.contextmanager
def setting(path, value):
    *parents, name = path.split(".")
    owner = functools.reduce(getattr, parents, torch.backends)
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@pytest.mark.parametrize(
    ("kind", "path", "off"),
    [
        ("convolution", "cudnn.allow_tf32", False),
        ("convolution", "cudnn.conv.fp32_precision", "ieee"),
        ("convolution", "cudnn.enabled", False),
        ("product", "cuda.matmul.allow_tf32", False),
        ("product", "cuda.matmul.fp32_precision", "ieee"),
    ],
)
def test_tf32_may_be_turned_off_and_on_after_compiling(compiled, kind, path, off):
    if "fp32_precision" in path and not hasattr(torch.backends, "fp32_precision"):
        pytest.skip("needs PyTorch 2.9")
    layer = nn.Linear(8, 8) if kind == "product" else nn.Conv1d(8, 8, 1)
    model, x = nn.Sequential(layer, nn.ReLU()), torch.randn(2, 8, 8)
    ours, summaries = compiled(model, dynamic=path == "cudnn.allow_tf32")
    with setting(path, "tf32" if off == "ieee" else True):
        in_tf32 = ours(x)
        assert summaries[0]["workloads"] and not torch.equal(in_tf32, model(x))
        with setting(path, off):
            assert torch.equal(ours(x), model(x))
        assert torch.equal(ours(x), in_tf32)
    assert len(summaries) == 2 and "tf32" in str(reasons(summaries[1]))


@pytest.mark.parametrize(
    ("layer", "shapes", "fix"),
    [
        (functools.partial(functional.conv2d, groups=8), [(1, 8, 4, 4), (8, 1, 3, 3)], {"merge": 8}),
        (functools.partial(functional.conv1d, groups=2), [(1, 8, 16), (8, 4, 3)], {"merge": 2}),
        (
            functools.partial(functional.conv_transpose2d, stride=2),
            [(1, 8, 3, 3), (8, 8, 3, 3)],
            {"phases": 1},
        ),
        (torch.bmm, [(4, 4, 8), (4, 8, 2)], {"merge": 4}),
    ],
    ids=["depthwise", "grouped", "transposed", "batched"],
)
def test_a_layer_that_spreads_an_infinity_is_named_and_can_be_avoided(compiled, searches, layer, shapes, fix):
    def model(x, w):
        return layer(x, w)

    x, w = (torch.rand(shape).half() + 1 for shape in shapes)
    x.view(-1)[0] = torch.inf
    searches.fix = fix
    ours, summaries = compiled(model, **({"contain_infinities": False} if "merge" in fix else {}))
    assert ours(x, w).isnan().any()
    assert len(summaries[0]["spreads_infinities"]) == 1 and "contain_infinities" in summaries[0]["notes"][0]

    # The records now hold a kernel that spreads it.
    for options in [{"contain_infinities": True}, *[{}] * ("merge" in fix)]:
        ours, summaries = compiled(model, **options)
        torch.testing.assert_close(ours(x, w), model(x, w), rtol=4e-3, atol=0)
        assert not summaries[0]["notes"] and len(summaries[0]["workloads"]) == ("merge" in fix)
        assert ("contain_infinities" in str(reasons(*summaries))) == ("phases" in fix)


def test_other_layers_keep_an_infinity_where_eager_has_it(compiled):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ConvTranspose2d(8, 3, 2, stride=2)).half()
    for parameter in model.parameters():
        parameter.abs_()
    x = torch.rand(2, 3, 5, 5).half()
    x[0, 1, 0, 4] = torch.inf
    ours, summaries = compiled(model, contain_infinities=True)
    torch.testing.assert_close(ours(x), model(x), rtol=4e-3, atol=0)
    assert len(summaries[0]["workloads"]) == 2 and not summaries[0]["spreads_infinities"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trial": 4}, "did you mean trials"),
        ({"time": -1}, "above zero"),
        ({"contain_infinities": "no"}, "True or False"),
        ({"emulate": "h100"}, "model:h100"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(amos.InputError, match=message):
        amos.torch_backend(None, [], options=options)


def test_the_entry_point_names_the_back_end():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["torch_dynamo_backends"]["amos"]
    assert EntryPoint("amos", target, "torch_dynamo_backends").load() is amos.torch_backend


def test_the_end_to_end_experiment_runs_in_the_emulator(searches, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    from _public_models import MODELS

    monkeypatch.setitem(MODELS, "own", lambda is_tiny: (Image(), torch.randn(2, 8, 4, 4)))
    flags = ["--only", "own", "--no-inductor", "--device", "model:a100", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["", *flags])
    runpy.run_path(str(ROOT / "experiments" / "run_networks.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert (
        "in the emulator" in printed
        and "| True " in printed
        and [options.seconds for _, options in searches] == [25] * 3 + [None] * 3
    )


def test_the_experiments_peer_is_really_frozen(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    from _model_timing import with_inductor
    from torch._inductor.utils import run_and_get_code

    with torch.no_grad():
        _, (code,) = run_and_get_code(with_inductor(nn.Linear(8, 8).eval()), torch.randn(2, 8))
    assert "_frozen_param" in code


def test_a_saved_program_takes_its_dynamic_sizes_from_dim(tmp_path):
    model = nn.Sequential(OrderedDict(head=nn.Linear(8, 4), relu=nn.ReLU(), softmax=nn.Softmax(-1)))
    path = tmp_path / "model.pt2"
    shapes = ({0: torch.export.Dim("batch")},)
    torch.export.save(torch.export.export(model, (torch.randn(2, 3, 8),), dynamic_shapes=shapes), path)
    listing = amos.workloads(path, dim={"input.0": 16}, dtype="bf16")
    (listed,) = listing["workloads"]
    assert (listed["workload"], listed["dtype"]) == ("dense:m=48,n=4,k=8,epilogue=bias+relu", "bf16")
    assert (listed["count"], listed["layers"]) == (1, ["head"])
    assert list(reasons(listing)) == ["_softmax"]
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(amos.InputError, match="cannot read it"):
        amos.workloads(path)
