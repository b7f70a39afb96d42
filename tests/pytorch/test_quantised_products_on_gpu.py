"""8-bit products under Inductor, against PyTorch's own."""

import pytest

import amos_py as amos

pytestmark = pytest.mark.gpu
M, N, K = 256, 512, 512


def call_of(torch, kind):
    if kind == "integers":
        a, w = (torch.randint(-128, 128, (rows, K), dtype=torch.int8, device="cuda") for rows in (M, N))
        return torch._int_mm, (a, w.t())
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("PyTorch has these scales on Hopper")
    a, w = (torch.randn(rows, K, device="cuda").to(torch.float8_e4m3fn) for rows in (M, N))
    scales = [torch.rand(M, 1, device="cuda"), torch.rand(1, N, device="cuda")]
    if kind == "blocks":
        scales = [
            torch.rand(K // 128, M, device="cuda").t(),
            torch.rand(N // 128, K // 128, device="cuda").t(),
        ]
    options = {"out_dtype": torch.bfloat16, "use_fast_accum": kind == "rows"}
    return lambda *tensors: torch._scaled_mm(*tensors, **options), (a, w.t(), *scales)


@pytest.mark.parametrize("kind", ["integers", "rows", "blocks"])
def test_the_result_is_pytorchs_whoever_wins(torch, tmp_path, kind):
    function, tensors = call_of(torch, kind)
    expected = function(*tensors).double()
    for only_wins in (False, True):
        torch._dynamo.reset()
        summaries = []
        options = {"db": tmp_path / "records.db", "summary": summaries.append, "only_wins": only_wins}
        got = torch.compile(function, backend=amos.torch_backend, options=options)(*tensors)
        assert (got - expected).norm() <= (0 if kind == "integers" else 4e-3) * expected.norm()
        assert summaries[0]["rest"] == "inductor" and (only_wins or summaries[0]["workloads"])
