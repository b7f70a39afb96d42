"""The manual's linear layer in int4 has the error that the page states."""

import pytest
from manual_pages import ROOT, blocks

import amos_py as amos
from amos_py.runtime import Kernel

torch = pytest.importorskip("torch")
EXAMPLE = blocks(ROOT / "docs/quantised.md", "python")[0]


def assert_has_the_stated_error(code):
    names = {}
    exec(code, names)
    assert float(names["error"]) == pytest.approx(float(code.rpartition("#")[2]), abs=0.005)


def test_in_the_emulator(monkeypatch):
    def emulated(kernel, x, ready):
        return torch.from_numpy(kernel.emulate(*(each.numpy() for each in (x, *ready))))

    tune, quickly = amos.tune, {"device": "model:h100", "trials": 1, "jobs": 1, "fix": {"shape": "64x16x16"}}
    monkeypatch.setattr(amos, "tune", lambda *workload, **flags: tune(*workload, **flags, **quickly))
    monkeypatch.setattr(Kernel, "prepare", lambda kernel, *tensors: tensors)
    monkeypatch.setattr(Kernel, "__call__", emulated)
    assert_has_the_stated_error(EXAMPLE.replace(".cuda()", ""))


@pytest.mark.gpu
def test_on_the_card():
    assert_has_the_stated_error(EXAMPLE)
