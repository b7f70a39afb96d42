import time

import pytest

import amos_py as amos

pytestmark = pytest.mark.gpu


@pytest.fixture
def compiled(torch, tmp_path):
    def compile_model(model, **options):
        torch._dynamo.reset()
        summaries = []
        options = {"db": tmp_path / "records.db", "summary": summaries.append, "only_wins": False} | options
        return torch.compile(model, backend=amos.torch_backend, options=options), summaries

    torch.manual_seed(0)
    with torch.no_grad():
        yield compile_model


def assert_close(got, expected):
    assert got.stride() == expected.stride()
    assert (got - expected).abs().max() <= 4e-3 * expected.abs().max()


def test_it_follows_the_current_stream_and_is_captured_in_a_graph(torch, compiled):
    nn = torch.nn
    layers = nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.Flatten(), nn.Linear(2048, 40)
    model = nn.Sequential(*layers).half().cuda().eval()
    ours, summaries = compiled(model)
    first, second, third = torch.randn(3, 4, 16, 8, 8).half().cuda()
    x = first.clone()
    assert_close(ours(x), model(first))
    assert [each["latency_source"] for each in summaries[0]["workloads"]] == ["measured"] * 2

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        ours(x)
        torch.cuda._sleep(200_000_000)  # a kernel on any other stream would run before the copy
        x.copy_(second)
        y = ours(x)
    stream.synchronize()
    assert_close(y, model(second))

    with torch.cuda.graph(graph):
        y = ours(x)
    x.copy_(third)
    graph.replay()
    assert_close(y, model(third))


def test_a_new_length_starts_from_the_nearest_record(torch, compiled):
    model = torch.nn.Sequential(torch.nn.Linear(768, 3072), torch.nn.GELU()).half().cuda().eval()
    ours, summaries = compiled(model, trials=32)
    for length in (512, 384, 200):
        x = torch.randn(1, length, 768).half().cuda()
        started = time.perf_counter()
        assert_close(ours(x), model(x))
        print(f"length {length}: {time.perf_counter() - started:.1f} s")
    assert [each["workloads"][0]["origin"] for each in summaries] == ["search", "nearest record"]


def test_tf32_may_be_turned_off_after_compiling(torch, compiled, monkeypatch):
    model, x = torch.nn.Conv2d(32, 32, 3).cuda(), torch.randn(2, 32, 8, 8).cuda()
    exact = torch.nn.functional.conv2d(x.double(), model.weight.double(), model.bias.double())
    ours, _ = compiled(model)
    assert 5e-5 < (ours(x) - exact).abs().max() < 1e-2
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    assert (ours(x) - exact).abs().max() < 5e-5


def test_a_norms_scale_may_pass_the_range_of_fp16(torch, compiled):
    model = torch.nn.Sequential(torch.nn.Conv2d(32, 32, 3, bias=False), torch.nn.BatchNorm2d(32))
    model[1].weight.fill_(300), model[1].running_var.zero_()
    model, x = model.half().cuda().eval(), (torch.randn(2, 32, 8, 8) / 100).half().cuda()
    ours, summaries = compiled(model)
    assert_close(ours(x), model(x))
    assert "norm_scale" in summaries[0]["workloads"][0]["workload"]


@pytest.mark.parametrize("inductor", [None, "reduce-overhead", False])
def test_frozen_layers_follow_one_another_under_each_rest(torch, compiled, inductor):
    nn = torch.nn
    stem = nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU6(), nn.Conv2d(32, 64, 1)
    head = nn.Flatten(), nn.LayerNorm(4096), nn.Linear(4096, 256), nn.GELU(), nn.Linear(256, 40)
    model = nn.Sequential(*stem, *head).half().cuda().eval()
    ours, summaries = compiled(model, inductor=inductor, frozen=True)
    for x in torch.randn(4, 4, 3, 8, 8).half().cuda():
        assert_close(ours(x).clone(), model(x))
    (summary,) = summaries
    assert summary["rest"] == ("eager" if inductor is False else "inductor"), summary["notes"]
    assert len(summary["workloads"]) == 4
    has_dependent_launch = torch.cuda.get_device_capability() >= (9, 0)
    assert any(each["dependent_launch"] for each in summary["workloads"]) == has_dependent_launch


def test_the_race_with_the_vendor_takes_or_leaves_each_layer(torch, compiled):
    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.mix = torch.nn.Conv2d(3, 64, 3, padding=1), torch.nn.Conv2d(64, 64, 1)
            self.spread = torch.nn.Conv2d(64, 64, 3, padding=1, groups=64)

        def forward(self, x):
            x = torch.nn.functional.max_pool2d(self.stem(x).relu(), 2)
            return (self.mix(self.spread(x)) + x).relu()

    model, x = Block().half().cuda().eval(), torch.randn(4, 3, 32, 32).half().cuda()
    ours, summaries = compiled(model, only_wins=True, frozen=True)
    assert_close(ours(x), model(x))
    (summary,) = summaries
    assert summary["rest"] == "inductor", summary["notes"]
    lost = [each for each in summary["skipped"] if "the vendor's call took" in each["reason"]]
    assert sum(each["count"] for each in (*summary["workloads"], *lost)) == 3


@pytest.mark.parametrize("only_wins", [False, True])
def test_each_chain_is_fused_between_inductors_kernels_or_has_lost_its_race(torch, compiled, only_wins):
    functional = torch.nn.functional

    def model(x, w, gate, up, seen):
        q, k, v = (
            each.unflatten(-1, (4, 64)).transpose(1, 2) for each in functional.linear(x, w).chunk(3, -1)
        )
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        y = functional.scaled_dot_product_attention(y, k.tanh(), v, seen, scale=0.2)
        y = y.transpose(1, 2).flatten(2)
        return functional.silu(functional.linear(y, gate)) * functional.linear(y, up)

    x, seen = torch.randn(2, 200, 256).half().cuda(), torch.randn(2, 1, 1, 200).cuda() > -1
    weights = [torch.randn(rows, 256).half().cuda() / 16 for rows in (768, 512, 512)]
    ours, summaries = compiled(model, only_wins=only_wins)
    assert_close(ours(x, *weights, seen), model(x, *weights, seen))
    (summary,) = summaries
    assert summary["rest"] == "inductor", summary["notes"]
    fused = [each for each in summary["workloads"] if not each["workload"].startswith("dense")]
    lost = [each for each in summary["notes"] if "is not fused: it took" in each]
    assert len(fused) + len(lost) == 3 and (only_wins or not lost)
