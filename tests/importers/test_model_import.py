"""Modules and saved programs, in the forms that model libraries give them."""

import zipfile
from collections import UserDict
from dataclasses import dataclass
from functools import partial

import pytest

import amos_py as amos

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional
DENSE = "dense:m=4,n=8,k=8,epilogue=bias"


class Model(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.layer = body, nn.Linear(8, 8)

    def forward(self, x, unused=None, residual=None):
        return self.body(self.layer, x) if residual is None else self.layer(x) + residual


@dataclass
class Result:
    hidden: object


def counts(listing):
    return {each["workload"]: each["count"] for each in listing["workloads"]}


def reasons(listing):
    return {each["operator"]: each["reason"] for each in listing["skipped"]}


def saved(folder, program, *replacements):
    """As another process would have written it."""
    torch.export.save(program, folder / "own.pt2")
    with zipfile.ZipFile(folder / "own.pt2") as own, zipfile.ZipFile(folder / "other.pt2", "w") as other:
        (name,) = (each for each in own.namelist() if each.endswith(("models/model.json", "_program.json")))
        text = own.read(name).decode()
        for old, new in replacements:
            assert old in text
            text = text.replace(old, new)
        other.writestr(name, text)
    return folder / "other.pt2"


def test_inputs_may_be_keywords():
    inputs = UserDict(x=torch.ones(4, 8), residual=torch.ones(4, 8))
    assert counts(amos.workloads(Model(None), inputs)) == {f"{DENSE}+residual": 1}


def test_a_result_may_hold_objects_of_any_class():
    class Layers(list):
        pass

    class Cache:
        __slots__ = ("itself", "layers")

    def body(layer, x):
        cache = Cache()
        cache.layers, cache.itself = Layers([Result(layer(x))]), cache
        return {"logits": layer(x + 1), "cache": cache, "nothing": None}

    model = Model(body)
    assert counts(amos.workloads(model, torch.ones(4, 8))) == {DENSE: 2}
    assert isinstance(model(torch.ones(4, 8))["cache"], Cache)


@pytest.mark.parametrize("hold", [lambda y: {y}, lambda y: lambda: y, lambda y: partial(print, y)])
def test_a_layer_is_listed_whatever_holds_its_output(hold):
    model = Model(lambda layer, x: (x + 1, hold(layer(x))))
    assert counts(amos.workloads(model, torch.ones(4, 8))) == {DENSE: 1}


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_attention_stays_fused_on_any_device(device):
    with torch.device(device):
        model = Model(lambda layer, x: functional.scaled_dot_product_attention(layer(x), x, x))
        listing, in_8_bits = (
            amos.workloads(model, torch.ones(1, 1, 4, 8), dtype=each) for each in (None, "int8")
        )
    assert counts(listing) == {DENSE: 1, "attention:b=1,h=1,q=4,kv=4,d=8": 1}
    assert counts(in_8_bits) == {DENSE: 1} and ["fused" in each for each in reasons(in_8_bits).values()] == [
        True
    ]


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_attention_that_pytorch_takes_apart_is_listed(device):
    with torch.device(device):
        model = Model(lambda layer, x: functional.scaled_dot_product_attention(x, x, x))
        assert sum(counts(amos.workloads(model, torch.ones(2, 1, 1, 4, 8))).values()) == 2


def test_what_may_hide_a_product_says_so():
    def body(layer, x):
        return torch.cond(x.sum() > 0, layer, torch.sin, (functional.dropout(x),))

    found = reasons(amos.workloads(Model(body), torch.ones(4, 8)))
    assert "not read" in found["cond"] and "body of cond" in found["addmm"]
    assert "eval()" in found["native_dropout"]


def test_a_saved_program_needs_none_of_its_authors_classes(tmp_path):
    torch.export.register_dataclass(Result, serialized_type_name="ours.Result")
    model = Model(lambda layer, x: Result(layer(x.hidden)))
    rows = {0: torch.export.Dim("rows")}
    program = torch.export.export(model, (), {"x": Result(torch.ones(2, 8))}, dynamic_shapes={"x": [rows]})
    path = saved(tmp_path, program, ("ours.Result", "absent.Result"))
    assert counts(amos.workloads(path, dim={"x_hidden.0": 4})) == {DENSE: 1}


@pytest.mark.parametrize(
    ("device", "index"), [("cuda", ', "index": 7'), ("mps", ', "index": 7'), ("mps", "")]
)
def test_a_saved_program_needs_none_of_its_authors_devices(tmp_path, device, index):
    def body(layer, x):
        with torch.autocast("cpu", torch.bfloat16):
            return layer(x + torch.ones(8))

    program = torch.export.export(Model(body), (torch.ones(4, 8),))
    indices = [(', "index": null', index)] * (torch.__version__ >= "2.8")
    path = saved(tmp_path, program, ('"cpu"', f'"{device}"'), *indices)
    (only,) = amos.workloads(path)["workloads"]
    assert (only["workload"], only["dtype"]) == (DENSE, "bf16")


def test_a_saved_program_names_the_custom_operator_that_it_lacks(tmp_path):
    program = torch.export.export(Model(lambda layer, x: x.sin()), (torch.ones(4, 8),))
    with pytest.raises(amos.InputError, match=r"custom operator 'absent\.sin\.default'.*import the library"):
        amos.workloads(saved(tmp_path, program, ("aten.sin", "absent.sin")))
