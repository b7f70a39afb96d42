from dataclasses import replace

import pytest

from amos_py.core._errors import InputError
from amos_py.hw_abstraction._devices import MODELS, is_rate_a_guess
from amos_py.operators import parse_workload
from amos_py.runtime._cuda._discovery import with_known_rates
from amos_py.tensorization_phases.mapping._match import match


def as_the_driver_says(model, name, peak_tb_s, **changes):
    return replace(MODELS[model], name=name, fp16_tflops=1, bandwidth_tb_s=0.9 * peak_tb_s, **changes)


@pytest.mark.parametrize(
    ("model", "name", "peak_tb_s"),
    [
        ("h100", "NVIDIA H100 80GB HBM3", 3.35),
        ("h200", "NVIDIA H200", 4.81),
        ("a100", "NVIDIA A100-SXM4-80GB", 2.04),
        ("rtx4090", "NVIDIA GeForce RTX 4090", 1.008),
        ("t4", "Tesla T4", 0.32),
    ],
)
def test_a_known_card_keeps_its_rates_and_its_full_name(model, name, peak_tb_s):
    assert with_known_rates(as_the_driver_says(model, name, peak_tb_s)) == replace(MODELS[model], name=name)


def test_a_smaller_variant_is_slower():
    device = with_known_rates(as_the_driver_says("h100", "NVIDIA H100 PCIe", 2.0, sm_count=114))
    assert device.fp16_tflops == pytest.approx(800 * 114 / 132)
    assert device.bandwidth_tb_s == pytest.approx(1.8)


def test_a_similar_name_is_not_a_known_card():
    device = as_the_driver_says("t4", "NVIDIA T400", 0.08)
    assert with_known_rates(device) == device


@pytest.mark.parametrize(
    ("model", "dtype", "accumulate", "published_tflops"),
    [
        ("rtx4090", "fp16", "fp32", 165.2),
        ("rtx4090", "fp16", "fp16", 330.3),
        ("rtx4090", "tf32", "fp32", 82.6),
        ("rtx4090", "fp8", "fp32", 330.3),
        ("rtx4090", "int8", "int32", 660.6),
        ("rtx4090", "int4", "int32", 1321.2),
        ("rtx3090", "fp16", "fp16", 142),
        ("rtx3090", "int8", "int32", 284),
        ("a100", "fp16", "fp16", 312),
        ("a100", "int8", "int32", 624),
        ("a100", "fp64", "fp64", 19.5),
        ("h100", "int8", "int32", 1979),
        ("v100", "fp16", "fp32", 125),
    ],
)
def test_a_rate_is_most_of_the_published_peak(model, dtype, accumulate, published_tflops):
    assert 0.79 * published_tflops < MODELS[model].tflops(dtype, accumulate) <= published_tflops


def test_an_h20_is_no_small_h100():
    device = with_known_rates(as_the_driver_says("h100", "NVIDIA H20", 4.0, sm_count=78))
    assert (device.tflops("fp16"), device.tflops("fp8"), device.tflops("fp64")) == (148, 296, 1)


@pytest.mark.parametrize(
    ("name", "changes", "dtype", "is_guess"),
    [
        ("NVIDIA H100 80GB HBM3", {}, "fp8", False),
        ("NVIDIA H100 80GB HBM3", {}, "int4", True),
        ("NVIDIA H100 PCIe", {"sm_count": 114}, "fp16", True),
        ("NVIDIA B200", {"capability": 100}, "fp16", True),
    ],
)
def test_a_guessed_rate_is_known_as_one(name, changes, dtype, is_guess):
    assert is_rate_a_guess(replace(MODELS["h100"], name=name, **changes), dtype) == is_guess


@pytest.mark.parametrize(
    ("capability", "dtype", "gap"),
    [
        (72, "uint8", "can multiply uint8, but amos-py cannot"),
        (86, "fp8", "has no instruction for fp8"),
        (75, "bf16", "has no instruction for bf16"),
        (120, "int4", "has no instruction for int4"),
    ],
)
def test_a_missing_type_is_blamed_on_the_card_or_on_us(capability, dtype, gap):
    with pytest.raises(InputError, match=gap) as raised:
        match(parse_workload("dense:m=64,n=64,k=64", dtype), replace(MODELS["a100"], capability=capability))
    assert "newer" not in str(raised.value)
