import pytest

import amos_py as amos
from amos_py.pytorch import _supply
from amos_py.tasks._options import SearchOptions, narrow
from amos_py.tuning import LayerSearch


@pytest.fixture
def searches(monkeypatch):
    """Each search is one random trial, where the analytic model would take seconds. `fix` narrows them."""
    tune_layers = _supply.tune_layers

    class Searches(list):
        fix = None

    def quickly(wanted, evaluator, records, options, limit, progress):
        calls.extend((workload.source, options) for workload in wanted)
        intrinsic = "mma" if evaluator.verifier == "emulator" else None
        narrowed = {
            workload: LayerSearch(
                narrow(intrinsic, "all", False, (calls.fix or {}) | each.narrowing.fixed), ()
            )
            for workload, each in wanted.items()
        }
        options = SearchOptions(trials=1, strategy="random")
        return tune_layers(narrowed, evaluator, records, options, limit, progress=progress)

    calls = Searches()
    monkeypatch.setattr(_supply, "tune_layers", quickly)
    return calls


@pytest.fixture
def compiled(searches, tmp_path):
    """It gives the compiled model, and the list that gets the summaries of its graphs."""
    torch = pytest.importorskip("torch")

    def compile_model(model, dynamic=None, **options):
        torch._dynamo.reset()
        summaries = []
        usual = {"emulate": "model:a100", "db": tmp_path / "records.db", "summary": summaries.append}
        options = usual | options
        return torch.compile(model, backend=amos.torch_backend, dynamic=dynamic, options=options), summaries

    torch.manual_seed(0)
    with torch.no_grad():
        yield compile_model
