"""The options `inductor` and `frozen`, in the emulator and on the processor."""

import copy
import functools
import gc
import platform
import time
import weakref

import pytest

import amos_py as amos

torch = pytest.importorskip("torch")
config = pytest.importorskip("torch._functorch.config")
nn, functional = torch.nn, torch.nn.functional

EMULATED, ON_CPU = {"emulate": "model:a100"}, {"cpu": True, "only_wins": False}
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 processor")


@pytest.fixture
def compiled(tmp_path_factory, searches):
    """These tests share their records."""
    db = tmp_path_factory.getbasetemp() / "backend_options.db"
    torch._dynamo.reset()
    torch.manual_seed(0)
    summaries = []

    def compile_model(model, dynamic=None, **options):
        options |= {"db": db, "summary": summaries.append, "progress": False}
        return torch.compile(model, backend=amos.torch_backend, dynamic=dynamic, options=options)

    compile_model.summaries = summaries
    with torch.no_grad():
        yield compile_model


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.statistics, self.norm = nn.Conv2d(8, 16, 2), nn.BatchNorm2d(16), nn.LayerNorm(16)
        self.q, self.k, self.v, self.gate, self.up = (nn.Linear(16, 16, bias=at < 3) for at in range(5))
        nn.init.uniform_(self.statistics.running_mean)

    def forward(self, x):
        x = self.statistics(self.stem(x)).relu().flatten(2).mT
        y = self.norm(x)
        heads = (each(y).unflatten(-1, (2, 8)).transpose(1, 2) for each in (self.q, self.k, self.v))
        y = self.norm(x + functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        return functional.silu(self.gate(y)) * self.up(y)


def assert_as_eager(ours, model, x):
    """Ours may be a few times as far from the model in fp64 as eager PyTorch is."""
    got, expected, exact = ours(x), model(x), copy.deepcopy(model).double()(x.double())
    assert got.stride() == expected.stride()
    assert (got - exact).norm() <= 4 * (expected - exact).norm()


def products(summary):
    return {each["workload"]: each["count"] for each in summary["workloads"] if "dense" in each["workload"]}


@pytest.mark.parametrize(
    ("place", "dtype", "frozen"),
    [(EMULATED, torch.half, False), pytest.param(ON_CPU, torch.float32, True, marks=needs_x86)],
)
def test_inductor_runs_the_rest_at_any_size_and_from_its_cache(compiled, place, dtype, frozen):
    model, counters = Transformer().to(dtype).eval(), torch._dynamo.utils.counters
    ours = compiled(model, dynamic=True, inductor="reduce-overhead", frozen=frozen, **place)
    for batch in (2, 5):
        assert_as_eager(ours, model, torch.randn(batch, 8, 3, 3).to(dtype))
    ((rest, notes),) = [(each["rest"], each["notes"]) for each in compiled.summaries]
    assert (rest, notes) == ("inductor", [])

    counters.clear()
    torch._dynamo.reset()
    assert_as_eager(ours, model, torch.randn(2, 8, 3, 3).to(dtype))
    assert counters["inductor"]["fxgraph_cache_hit"] == 1
    can_cache_traces = hasattr(torch._inductor.config, "unsafe_marked_cacheable_functions")
    assert counters["aot_autograd"]["autograd_cache_hit"] == can_cache_traces


def test_a_cached_trace_serves_only_the_same_static_inputs(compiled):
    counters, x, w = torch._dynamo.utils.counters, torch.randn(4, 8).half(), torch.randn(24, 8).half()
    counters.clear()
    unseen = time.time()  # No earlier run has left this graph in the cache.
    for weights in (w, nn.Parameter(w)):
        torch._dynamo.reset()
        compiled(lambda x, w: functional.linear(x, w).double() - unseen, inductor=True, **EMULATED)(
            x, weights
        )
    assert counters["inductor"]["fxgraph_cache_miss"] == 2


@config.patch(enable_autograd_cache=False)
def test_a_cuda_graph_is_told_which_inputs_stay_where_they_are(compiled, monkeypatch):
    from amos_py.pytorch import _inductor

    seen, compile_inner = [], _inductor.compile_fx_inner

    def spy(module, inputs, **options):
        seen.append([tuple(inputs[position].shape) for position in options["static_input_idxs"]])
        return compile_inner(module, inputs, **options)

    monkeypatch.setattr(_inductor, "compile_fx_inner", spy)
    model = nn.Sequential(nn.Conv2d(8, 16, 2, bias=False)).half()
    compiled(model, inductor=True, frozen=True, **EMULATED)(torch.randn(2, 8, 3, 3).half())
    assert seen == [[(16, 8, 2, 2)] * 2]  # They are the weights, and their copy with the channels last.

    class Scaled(nn.Linear):
        def forward(self, x):
            return super().forward(x.abs()).float() * torch.tensor([float(at) for at in range(24)])

    seen.clear()
    compiled(Scaled(8, 24, bias=False).half(), inductor=True, **EMULATED)(torch.randn(4, 8).half())
    assert seen == [[(24,), (24, 8)]]


def test_a_mode_asks_for_inductor_and_eager_pytorch_steps_in_if_that_fails(monkeypatch, capsys):
    from amos_py.pytorch import _inductor

    def fail(*_, config_patches, **__):
        raise RuntimeError(f"no compiler for {config_patches}")

    monkeypatch.setattr(_inductor, "compile_fx", fail)
    torch._dynamo.reset()
    ours = torch.compile(lambda x: x.sin(), backend=amos.torch_backend, mode="reduce-overhead")
    assert torch.equal(ours(torch.ones(3)), torch.ones(3).sin())
    printed = capsys.readouterr().err
    assert "eager PyTorch runs the rest" in printed and "'triton.cudagraphs': True" in printed


@pytest.mark.parametrize(
    ("place", "dtype"), [(EMULATED, torch.half), pytest.param(ON_CPU, torch.float32, marks=needs_x86)]
)
def test_frozen_weights_are_joined_folded_and_laid_out_once_for_each_model(compiled, place, dtype):
    first, second, x = (
        *(Transformer().to(dtype).eval() for _ in range(2)),
        torch.randn(2, 8, 3, 3).to(dtype),
    )
    options = place | {"frozen": True, "chains": False}  # A fused gated layer would not be joined.
    ours = compiled(first, **options)
    assert_as_eager(ours, first, x)
    assert_as_eager(compiled(second, **options), second, x)
    (summary,) = compiled.summaries
    assert products(summary) == {"dense:m=8,n=48,k=16,epilogue=bias": 1, "dense:m=8,n=32,k=16": 1}

    before = ours(x)
    for tensor in (first.stem.weight, first.statistics.running_mean, first.k.weight, first.up.weight):
        tensor.zero_()
    assert torch.equal(ours(x), before)


def test_what_frozen_weights_gave_ends_with_them():
    from amos_py.pytorch._frozen import Constants

    constants = Constants(lambda weights: [weights.t(), weights * 2], [1])
    weights = nn.Parameter(torch.ones(2, 2))
    assert constants([3, weights]) is constants([4, weights])
    results = [*map(weakref.ref, constants([3, weights]))]
    del weights
    gc.collect()
    assert [each() for each in results] == [None, None]


class WithCache(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(16, 8), nn.Linear(16, 8)
        self.register_buffer("cache", torch.randn(8, 16))

    def forward(self, x):
        return self.first(x), self.second(x).as_strided((5,), (3,)), functional.linear(x, self.cache)


def test_frozen_leaves_buffers_free_to_change_and_results_their_strides(compiled):
    model, x = WithCache().half(), torch.randn(4, 16).half()
    ours = compiled(model, frozen=True, **EMULATED)
    for _ in range(2):
        for got, expected in zip(ours(x), model(x), strict=True):
            torch.testing.assert_close(got, expected, check_stride=True, rtol=2e-3, atol=2e-3)
        model.cache.neg_()
    assert products(*compiled.summaries) == {"dense:m=4,n=16,k=16,epilogue=bias": 1, "dense:m=4,n=8,k=16": 1}


class Chain(nn.Module):
    def __init__(self, layer, shape):
        super().__init__()
        self.layer, self.weights = layer, nn.ParameterList(torch.randn(shape) / 4 for _ in range(3))

    def forward(self, x):
        for w in self.weights:
            x = self.layer(x, w).sin()
        return x


@needs_x86
@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda x, w: functional.linear(x, w[:, 16:]), (16, 32)),
        (functools.partial(torch.einsum, "hmd,dhe->hme"), (16, 2, 16)),
        (lambda x, w: torch.bmm(x, w[:, ::2].expand(2, 16, 16)), (16, 32)),
    ],
)
def test_frozen_views_of_weights_are_not_mixed_up(compiled, layer, shape):
    model = Chain(layer, shape)
    ours = compiled(model, inductor=True, frozen=True, **ON_CPU)
    for _ in range(2):
        assert_as_eager(ours, model, torch.randn(2, 8, 16))
    assert sum(each["count"] for each in compiled.summaries[0]["workloads"]) == 3


class WithPieces(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.narrow = (nn.Linear(16, n, bias=False) for n in (16, 16, 1))

    def forward(self, x):
        pairs = torch.view_as_complex(self.second(x).float().view(4, 8, 2))
        both = torch.cat([self.first.weight, self.second.weight])
        return *self.first(x).chunk(2), pairs * 2, self.narrow(x), functional.linear(x.abs(), both), both.t()


def test_what_a_frozen_graph_returns_is_laid_out_as_in_eager_and_free_to_change(compiled):
    model, x = WithPieces().half(), torch.randn(4, 16).half()
    ours = compiled(model, frozen=True, **EMULATED)
    for _ in range(2):
        for got, expected in zip(ours(x), model(x), strict=True):
            torch.testing.assert_close(got, expected, check_stride=True, rtol=4e-3, atol=4e-3)
            got.zero_()
    assert products(*compiled.summaries) == {"dense:m=4,n=32,k=16": 2, "dense:m=4,n=1,k=16": 1}


@needs_x86
def test_inductor_keeps_the_layers_that_it_runs_faster(compiled, monkeypatch, tmp_path):
    from amos_py.pytorch import _race

    def model(x, w, image, filters):
        hidden = functional.linear(x, w).relu()
        lost = functional.conv2d(image, filters).sigmoid()
        return (hidden @ w[:8].T).tanh().sum(), lost, x[:, :1] @ w[:1]

    def race(match, kernel, needs_a_pass):
        assert all(0 < us < 1e7 for us in timed_race(match, kernel, needs_a_pass))
        races.append((match.recipe.steps, needs_a_pass))
        return [20, 10 if match.recipe.window else 19.8]

    races, timed_race = [], _race._race
    monkeypatch.setattr(_race, "_race", race)
    monkeypatch.setenv("AMOS_CACHE_DIR", str(tmp_path))
    inputs = [torch.randn(shape) for shape in ((4, 16), (16, 16), (1, 8, 4, 4), (8, 8, 3, 3))]
    random_state = torch.get_rng_state()
    for _ in range(2):
        torch._dynamo.reset()
        got = compiled(model, inductor=True, cpu=True)(*inputs)
        torch.testing.assert_close(got, model(*inputs), rtol=1e-4, atol=1e-4)
        left = {each["operator"]: each["reason"] for each in compiled.summaries[-1]["skipped"]}
        assert left["convolution"] == "the vendor's call took 10.0 us, and our kernel 20.0"
        assert "outer product" in left["mm"] and len(products(compiled.summaries[-1])) == 2
    assert races == [(["relu"], True), (["sigmoid"], True), (["tanh"], False)]
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_wrong_mode_is_named():
    call = functools.partial(amos.torch_backend, None, [])
    for wrong in ({"mode": "fast"}, {"options": {"inductor": "fast"}}):
        with pytest.raises(amos.InputError, match="one of default, reduce-overhead"):
            call(**wrong)


def test_only_layers_that_follow_one_another_get_a_chain_timed(compiled, monkeypatch):
    from amos_py.pytorch import _backend

    def model(x, first, second, third):
        hidden = functional.linear(x, first).relu().view(2, 2, 16)
        return functional.linear(functional.linear(hidden, second).softmax(-1), third)

    def timed(requests, *_):
        chains.append([each.workload for each in requests])
        return {}

    chains = []
    monkeypatch.setattr(_backend, "dependent_kernels", timed)
    inputs = [torch.randn(shape).half() for shape in ((4, 8), (16, 8), (24, 16), (8, 24))]
    for is_wanted in (True, False):
        torch._dynamo.reset()
        compiled(model, dependent_launch=is_wanted, **EMULATED)(*inputs)
    assert chains == [["dense:m=4,n=16,k=8,epilogue=relu", "dense:m=4,n=24,k=16"], []]
