"""The importer lists attention and gated layers, and the back end runs them."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import amos_py as amos
from amos_py.core import AmosError
from amos_py.importers import Network, find_matches
from amos_py.importers._torch_export import _functional_graph
from amos_py.pytorch import _backend, _race, _supply
from amos_py.tasks import SearchOptions

SIZES = "b=2,h=2,q=6,kv=6,d=8"
HIDDEN = torch.ones(6, 6, dtype=torch.bool).triu(1)


def fused(q, k, v):
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def written_out(q, k, v):
    scores = (q @ k.mT / math.sqrt(8)).masked_fill(HIDDEN, -math.inf)
    return functional.softmax(scores, -1, dtype=torch.float32).to(q.dtype) @ v


def taken_apart(q, k, v):
    with sdpa_kernel(SDPBackend.MATH):
        return functional.scaled_dot_product_attention(q, k, v, ~HIDDEN[3:4])


def otherwise_scaled(q, k, v):
    return (q @ k.mT).softmax(-1) @ v


class Block(nn.Module):
    def __init__(self, attend, is_packed=False):
        super().__init__()
        self.attend, self.is_packed = attend, is_packed
        self.qkv = nn.Linear(16, 48)
        self.gate, self.up = nn.Linear(16, 24, bias=False), nn.Linear(16, 24, bias=False)

    def forward(self, x):
        q, k, v = (each.unflatten(-1, (2, 8)).transpose(1, 2) for each in self.qkv(x).split(16, -1))
        y = self.attend(q, k if self.is_packed else k.tanh(), v).transpose(1, 2).flatten(2)
        return functional.silu(self.gate(y)) * self.up(y)


def chains(summary):
    return [each["workload"] for each in summary["workloads"] if not each["workload"].startswith("dense")]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """It compares the compiled model with eager PyTorch, and gives the summary. Each search is one random trial."""
    tune_layers, quick = _supply.tune_layers, SearchOptions(trials=1, strategy="random")
    monkeypatch.setattr(
        _supply,
        "tune_layers",
        lambda *given, progress: tune_layers(*given[:3], quick, given[4], progress=False),
    )

    @torch.no_grad()
    def compile_and_run(model, **options):
        torch._dynamo.reset()
        model, x, summaries = model.half().eval(), torch.randn(2, 6, 16).half(), []
        options |= {"emulate": "model:a100", "db": tmp_path / "records.db", "summary": summaries.append}
        got = torch.compile(model, backend=amos.torch_backend, options=options)(x)
        exact = copy.deepcopy(model).double()(x.double())
        assert (got - exact).norm() <= 4 * (model(x) - exact).norm()
        (summary,) = summaries
        return summary

    torch.manual_seed(0)
    return compile_and_run


GATED = "gated_dense:m=12,n=24,k=16"


@pytest.mark.parametrize(
    ("attend", "is_packed", "keys", "options"),
    [
        (fused, True, "causal=1,layout=packed", {"inductor": True, "frozen": True}),
        (fused, False, "causal=1,layout=bshd", {}),
        (written_out, False, "layout=bshd,mask=qk", {}),
        (taken_apart, True, "layout=packed,mask=k", {}),
    ],
)
def test_the_back_end_runs_what_the_importer_lists(run, attend, is_packed, keys, options):
    model = Block(attend, is_packed)
    summary = run(model, **options)
    assert chains(summary) == [f"attention:{SIZES},{keys}", GATED] and not summary["notes"]
    assert chains(amos.workloads(model, torch.ones(2, 6, 16).half())) == chains(summary)


def test_another_scale_or_type_leaves_the_products_apart():
    x = torch.ones(2, 6, 16)
    kinds = [name.partition(":")[0] for name in chains(amos.workloads(Block(otherwise_scaled), x))]
    assert kinds == ["batch_matmul", "batch_matmul", "gated_dense"]
    assert chains(amos.workloads(Block(fused), x, dtype="int8")) == []


def test_the_products_of_a_chain_that_loses_are_tried_alone(run, monkeypatch):
    def supply(requests, options):
        found = _supply.supply(requests, options)
        return {each: AmosError("it lost") if "gated" in each.workload else found[each] for each in found}

    monkeypatch.setattr(_backend, "supply", supply)
    summary = run(Block(fused))
    assert [each["workload"] for each in summary["workloads"]][-2:] == [
        "dense:m=12,n=24,k=16,epilogue=silu",
        "dense:m=12,n=24,k=16",
    ]


@pytest.mark.parametrize("attend", [fused, written_out])
def test_both_sides_of_a_race_run(attend, monkeypatch):
    monkeypatch.setattr(_race, "_our_call", lambda kernel, random: lambda: None)
    program = torch.export.export(Block(attend).half(), (torch.ones(2, 6, 16).half(),))
    found = find_matches(_functional_graph(program, None)[0], Network(), lambda match: True)
    times_us = [_race._race(match, None, False) for match in found if match.is_chain]
    assert len(times_us) == 2 and all(time_us > 0 for pair in times_us for time_us in pair)
