"""The importer lists attention and gated layers, and the back end runs them."""

import copy
import math
from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import amos_py as amos
from amos_py.pytorch import _backend, _chain_race, _race, _supply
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


def unscaled(q, k, v):
    return (q @ k.mT).softmax(-1) @ v


def otherwise_scaled(q, k, v):
    return functional.scaled_dot_product_attention(q, k, v, scale=24**-0.5)


def negated(q, k, v):
    return (q @ k.mT * -1.0).softmax(-1) @ v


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
        (written_out, False, "layout=bshd,mask=qk", {}),
        (taken_apart, True, "layout=packed,mask=k", {"chains": "all"}),
        (unscaled, True, "scale=1,layout=packed", {}),
        (otherwise_scaled, False, "scale=0.2041241,layout=bshd", {}),
    ],
)
def test_the_back_end_runs_what_the_importer_lists(run, attend, is_packed, keys, options):
    model = Block(attend, is_packed)
    summary = run(model, **options)
    assert chains(summary) == [f"attention:{SIZES},{keys}", GATED] and not summary["notes"]
    assert chains(amos.workloads(model, torch.ones(2, 6, 16).half())) == chains(summary)


def test_a_negative_scale_or_another_type_leaves_the_products_apart():
    x = torch.ones(2, 6, 16)
    kinds = [name.partition(":")[0] for name in chains(amos.workloads(Block(negated), x))]
    assert kinds == ["batch_matmul", "batch_matmul", "gated_dense"]
    assert chains(amos.workloads(Block(fused), x, dtype="int8")) == []


def test_attention_in_fp32_is_fused_only_on_request_and_nothing_if_that_is_refused(run):
    assert chains(run(Block(taken_apart, True))) == [GATED]
    assert chains(run(Block(fused), chains=False)) == []


@pytest.mark.parametrize(
    ("attend", "frozen", "ours_us", "products"),
    [(fused, True, 9.9, 1), (written_out, False, 9.9, 2), (fused, True, 9.0, 1)],
)
def test_a_chain_must_clearly_beat_what_would_run_without_it(
    run, attend, frozen, ours_us, products, monkeypatch, tmp_path
):
    def supply(requests, options):
        found = _supply.supply(requests, options)
        return {request: replace(each, latency_source="measured") for request, each in found.items()}

    def race(chain, kernel, parts):
        times_us = timed_race(chain, kernel, parts)
        assert all(time_us > 0 for time_us in times_us)
        races.append((len(times_us), [each.kernel is not None for each in parts]))
        return [ours_us, 10.0]

    def our_call(kernel, random):
        return lambda: torch.ones(kernel.program.output.shape)

    races, timed_race = [], _chain_race._race
    monkeypatch.setattr(_backend, "supply", supply)
    monkeypatch.setattr(_chain_race, "_race", race)
    monkeypatch.setattr(_chain_race, "our_call", our_call)
    monkeypatch.setattr(_race, "cache_folder", lambda: tmp_path)
    summary = run(Block(attend, is_packed=True), frozen=frozen)
    assert races == [(2, []) if attend is fused else (3, [True, True]), (2, [True] * products)]
    if ours_us == 9.0:
        assert chains(summary) == [f"attention:{SIZES},causal=1,layout=packed", GATED]
        return
    assert summary["notes"][1] == f"{GATED} is not fused: it took 9.9 us so, and 10.0 otherwise."
    without = run(Block(attend, is_packed=True), frozen=frozen, chains=False)
    assert [each["workload"] for each in summary["workloads"]] == [
        each["workload"] for each in without["workloads"]
    ]
