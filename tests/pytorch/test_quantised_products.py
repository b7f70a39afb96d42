"""`torch._int_mm` and `torch._scaled_mm` as our kernels, in the emulator."""

import shutil

import pytest

import amos_py as amos
from amos_py.importers import Network, find_matches
from amos_py.pytorch import _race

torch = pytest.importorskip("torch")
M, N, K = 16, 144, 256
ON_ADA = {"emulate": "model:rtx4090"}
SCALE_SHAPES = {"matrix": ((), ()), "row": ((M, 1), (1, N)), "block": ((M, 2), (2, 2))}


def listed(summary):
    return [(each["workload"], each["dtype"], each["out_dtype"]) for each in summary["workloads"]]


def scaled_operands(kind, a_type=torch.float8_e4m3fn):
    """They lie as PyTorch's kernels need them."""
    of_a, of_w = (torch.rand(shape[::-1]).add(0.5).t() for shape in SCALE_SHAPES[kind])
    return torch.randn(M, K).to(a_type), torch.randn(N, K).to(torch.float8_e4m3fn).t(), of_a, of_w


def exact_product(kind, a, w, of_a, of_w):
    if kind == "block":
        of_a, of_w = (
            of_a.repeat_interleave(128, 1),
            torch.kron(of_w.contiguous(), torch.ones(128, 128))[:, :N],
        )
    return (a.double() * of_a) @ (w.double() * of_w)


class Product(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.options = {"out_dtype": torch.bfloat16, "use_fast_accum": True} | options

    def forward(self, *tensors):
        return torch._scaled_mm(*tensors, **self.options)


@pytest.mark.parametrize("layout", ["nn", "nt", "tn"])
def test_a_product_of_integers_is_exact(compiled, layout):
    a, w = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in ((32, 24), (24, 16)))
    a, w = (
        each.t().contiguous().t() if flag == "t" else each for each, flag in zip((a, w), layout, strict=True)
    )
    model, summaries = compiled(lambda a, w: torch._int_mm(a, w).sigmoid() + torch._int_mm(a, w), frozen=True)
    assert torch.equal(model(a, w), (a.int() @ w.int()).sigmoid() + a.int() @ w.int())
    assert listed(summaries[0]) == [
        ("dense:m=32,n=16,k=24" + f",layout={layout}" * (layout != "nt"), "int8", None)
    ]


def test_a_product_of_integers_takes_any_number_of_rows(compiled):
    model, summaries = compiled(torch._int_mm, dynamic=True)
    for rows in (32, 40):
        a, w = (torch.randint(-128, 128, shape, dtype=torch.int8) for shape in ((rows, 24), (24, 16)))
        assert torch.equal(model(a, w), a.int() @ w.int())
    assert len(summaries) == 1 and summaries[0]["workloads"]


@pytest.mark.parametrize(
    ("kind", "a_type", "output", "row"),
    [
        ("matrix", "float8_e5m2", "float16", ("scaling=row,epilogue=bias", "e5m2e4m3", None)),
        ("row", "float8_e4m3fn", "bfloat16", ("scaling=row,epilogue=bias", "fp8", "bf16")),
        ("block", "float8_e4m3fn", "bfloat16", ("scaling=block,epilogue=bias", "fp8", "bf16")),
    ],
)
def test_a_scaled_product_has_pytorchs_meaning(compiled, kind, a_type, output, row):
    operands, bias = scaled_operands(kind, getattr(torch, a_type)), torch.randn(N).to(getattr(torch, output))
    model, summaries = compiled(Product(out_dtype=bias.dtype, use_fast_accum=kind != "block"), **ON_ADA)
    result = model(*operands, bias)
    assert result.dtype == bias.dtype
    torch.testing.assert_close(result.double(), exact_product(kind, *operands) + bias, rtol=2**-8, atol=0.01)
    assert listed(summaries[0]) == [(f"dense:m={M},n={N},k={K},{row[0]}", *row[1:])]


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"use_fast_accum": False}, "use_fast_accum"), ({"out_dtype": torch.float8_e4m3fn}, "a wider result")],
)
def test_a_call_that_we_would_compute_otherwise_stays_with_pytorch(options, reason):
    listing = amos.workloads(Product(**options), scaled_operands("matrix"))
    assert not listing["workloads"] and reason in listing["skipped"][0]["reason"]


def test_a_model_lists_its_scaled_products_in_their_own_types():
    listing = amos.workloads(Product(), scaled_operands("row"), dtype="fp16")
    assert listed(listing) == [(f"dense:m={M},n={N},k={K},scaling=row", "fp8", "bf16")]


def test_both_sides_of_a_race_make_the_same_kind_of_result(searches, tmp_path):
    graph = torch.export.export(Product(), scaled_operands("matrix")).run_decompositions({}).graph
    (match,) = find_matches(graph, Network())
    flags = {"device": "model:rtx4090", "trials": 1, "strategy": "random", "db": tmp_path / "records.db"}
    kernel = amos.tune(match.workload(int), dtype="fp8", out_dtype="bf16", jobs=1, **flags).kernel
    calls = _race._quantised_calls(match, kernel, lambda *form: _race._random(*form, torch.Generator()))
    assert [(result.shape, result.dtype) for result in (call() for call in calls)] == [
        ((M, N), torch.bfloat16)
    ] * 2


@pytest.mark.skipif(not shutil.which("g++"), reason="Inductor needs a C++ compiler")
def test_inductor_takes_the_layer_with_its_scales_laid_out(compiled):
    operands = scaled_operands("block")
    model, summaries = compiled(Product(), inductor=True, **ON_ADA)
    torch.testing.assert_close(
        model(*operands).double(), exact_product("block", *operands), rtol=2**-8, atol=0.01
    )
    assert summaries[0]["workloads"] and summaries[0]["rest"] == "inductor"
