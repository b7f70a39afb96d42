"""Products of two tensors whose axes are plain loops: each is an einsum."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ...core import MOST_AXES, InputError
from ._definition import COMBINE, Choice, Definition, MainSum, Subscripts, Values, sizes
from ._quantised import QUANTISATION_KEYS, check_quantisation, quantised_dense

if TYPE_CHECKING:
    from ._builder import TeBuilder

_LAYOUT = Choice("layout", ("nt", "nn", "tn", "tt"))


def _product(keys: Values, build: TeBuilder, operands: Mapping[str, str], out: str, channels: str) -> MainSum:
    """`operands` gives each tensor's name and its subscripts."""
    first, second = (
        build.placeholder(name, (keys[axis] for axis in axes)) for name, axes in operands.items()
    )
    first_axes, second_axes = operands.values()
    total = build.contract(
        {axis: keys[axis] for axis in out},
        {axis: keys[axis] for axis in first_axes + second_axes if axis not in out},
        lambda at: (first(*map(at.get, first_axes)), second(*map(at.get, second_axes))),
    )
    return MainSum(total, channels)


def _matmul(keys: Values, build: TeBuilder) -> MainSum:
    batch = "b" if "b" in keys else ""
    a = "mk" if keys["layout"][0] == "n" else "km"
    w = "kn" if keys["layout"][1] == "n" else "nk"
    return _product(keys, build, {"a": batch + a, "w": batch + w}, batch + "mn", channels="n")


def _dense(keys: Values, build: TeBuilder) -> MainSum:
    return (_matmul if keys["weights"] == keys["scaling"] == "none" else quantised_dense)(keys, build)


def _gemv(keys: Values, build: TeBuilder) -> MainSum:
    return _product(keys, build, {"a": "mk", "x": "k"}, "m", channels="m")


def _grouped_dense(keys: Values, build: TeBuilder) -> MainSum:
    return _product(keys, build, {"a": "mgk", "w": "gnk"}, "mgn", channels="gn")


def _einsum(keys: Values, build: TeBuilder) -> MainSum:
    operands = {"lhs": keys["lhs"], "rhs": keys["rhs"]}
    return _product(keys, build, operands, keys["out"], channels=keys["out"][-1])


def _check_einsum(keys: Values) -> None:
    read, out = keys["lhs"] + keys["rhs"], keys["out"]
    if max(len(keys[name]) for name in ("lhs", "rhs", "out")) > MOST_AXES:
        raise InputError(f"a tensor of this einsum has more than {MOST_AXES} axes; merge some")
    for letter in out:
        if out.count(letter) > 1 or letter not in read:
            raise InputError(f"out={out} must use letters of lhs and rhs, each once; mend its {letter}")
    if set(read) == set(out):
        raise InputError(
            f"out={out} keeps every letter, so nothing is summed; for an outer or elementwise product, "
            "add a letter of size 1, as in einsum:lhs=ik,rhs=jk,out=ij,i=32,j=64,k=1"
        )


DEFINITIONS = (
    Definition("dense", (*sizes("m n k"), _LAYOUT, COMBINE, *QUANTISATION_KEYS), _dense, check_quantisation),
    Definition("batch_matmul", (*sizes("b m n k"), _LAYOUT, COMBINE), _matmul),
    Definition("gemv", (*sizes("m k"), COMBINE), _gemv),
    Definition("grouped_dense", (*sizes("g m n k"), COMBINE), _grouped_dense),
    Definition("einsum", (*map(Subscripts, ("lhs", "rhs", "out")), COMBINE), _einsum, _check_einsum),
)
