"""Generated kernels on a real card."""

import pytest

import amos_py as amos

pytestmark = pytest.mark.gpu

DENSE = "dense:m=32,n=1000,k=2048"
CONV = "conv2d:n=2,c=64,h=14,w=14,k=64,r=3,s=3,pad=1,epilogue=bias+relu"


def random_halves(torch, *shapes):
    return [torch.randn(shape, device="cuda", dtype=torch.float16) for shape in shapes]


def test_a_tuned_dense_kernel_is_called_from_python_and_loads_again(torch, tmp_path):
    result = amos.tune(DENSE, trials=16, jobs=2, db=tmp_path / "records.db", progress=False)
    assert result.latency_source == "measured"
    a, w = random_halves(torch, (32, 2048), (1000, 2048))
    y = result.kernel(a, w)
    torch.testing.assert_close(y.double(), a.double() @ w.double().T, rtol=1e-3, atol=1e-2)
    assert torch.equal(amos.load(DENSE, db=tmp_path / "records.db")(a, w), y)


def test_a_tuned_convolution_agrees_with_pytorch(torch, tmp_path):
    kernel = amos.tune(CONV, trials=16, jobs=2, db=tmp_path / "records.db", progress=False).kernel
    x, w, bias = random_halves(torch, (2, 14, 14, 64), (64, 3, 3, 64), (64,))
    channels_first = [tensor.double().movedim(-1, 1) for tensor in (x, w)]
    expected = torch.conv2d(*channels_first, bias.double(), padding=1).relu().movedim(1, -1)
    torch.testing.assert_close(kernel(x, w, bias).double(), expected, rtol=1e-3, atol=1e-2)


def test_random_schedules_are_right_and_the_emulator_agrees():
    report = amos.check("dense:m=72,n=136,k=200", samples=6, emulate=2, jobs=2, progress=False)
    assert (report["ran_on"], report["checked"], report["emulated"]) == ("gpu", 6, 2)
    assert report["failures"] == []


def test_an_epilogue_that_deals_out_lines_as_a_loader_does_is_not_miscompiled():
    tile = {"warps_m": 3, "frags_m": 1, "warps_n": 3, "frags_n": 2, "tile_k": 32, "warps_k": 1, "swap": 1}
    loading = {"inline_a": 0, "inline_b": 1, "row_pad": 16, "vector_bytes": 16, "producers": 0, "stages": 5}
    report = amos.check(
        "dense:m=136,n=200,k=520,layout=tn,epilogue=bias",
        accumulate="fp16",
        intrinsic="wmma_fp16_fp16:32x8x16",
        fix=tile | loading | {"split_k": 1, "unroll": 4},
        jobs=2,
        progress=False,
    )
    assert (report["checked"], report["failures"]) == (1, [])
