"""On a model device, a huge workload is verified within bounded memory, or it is refused at once."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import amos_py as amos
from amos_py.evaluators._device_choice import choose_evaluator
from amos_py.hw_abstraction._devices import MODELS
from amos_py.operators import parse_workload
from amos_py.runtime._emulator import _capacity, _run, verify
from amos_py.runtime._emulator._faults import AccessFault
from amos_py.runtime._emulator._global_memory import PagedBuffer
from amos_py.tasks._options import Narrowing
from amos_py.tensorization_phases import CUDAScheduleGenerator


def test_an_output_of_32_gib_is_verified_in_little_memory():
    generator = CUDAScheduleGenerator(parse_workload("dense:m=131072,n=131072,k=16"), MODELS["h200"])
    plan = generator.plan(next(generator.space.solutions()))
    tracemalloc.start()
    try:
        assert verify(plan) is None
        assert tracemalloc.get_traced_memory()[1] < 1 << 29
    finally:
        tracemalloc.stop()


def test_a_paged_buffer_keeps_its_values_and_finds_faults():
    buffer, offsets = PagedBuffer("out", 1 << 33), np.array([0, 4092, 4096, (1 << 33) - 4])
    data = np.arange(16, dtype=np.uint8).reshape(4, 4)
    for row in reversed(range(4)):
        buffer.write(offsets[row : row + 1], data[row : row + 1])
    np.testing.assert_array_equal(buffer.read(offsets, 4), data)
    with pytest.raises(AccessFault, match="byte 4096 of out is written twice"):
        buffer.write(offsets[2:3], data[:1])
    with pytest.raises(AccessFault, match="unwritten byte 4294967296"):
        buffer.read(np.array([1 << 32]), 4)


@pytest.mark.parametrize("command", [amos.tune, amos.check])
@pytest.mark.parametrize(
    ("workload", "dtype", "cause"),
    [
        ("gemv:m=1,k=2147483647", "fp16", "8.5 GiB of host memory, and this process may use 6.0"),
        ("dense:m=262144,n=8,k=131072", "bin1", "host memory, and this process may use 6.0"),
        ("mean:m=1,k=100000000", "fp16", "host memory: each sum has 100,000,000 terms"),
        ("variance:m=65536,k=81920", "fp8", "before the main one have 10,737,418,240 terms"),
    ],
)
def test_what_cannot_be_verified_is_refused(command, workload, dtype, cause, monkeypatch):
    monkeypatch.setattr(_capacity, "process_memory_bytes", lambda: 6 << 30)
    with pytest.raises(amos.InputError, match=cause):
        command(workload, dtype=dtype, device="model:a100" if dtype == "bin1" else "model:h100")


def test_running_out_of_memory_is_no_fault_of_the_schedule(monkeypatch):
    monkeypatch.setattr(_run, "random_inputs", lambda operator, rng: np.empty(1 << 60, np.uint8))
    with pytest.raises(amos.InputError, match="ran out of host memory"):
        amos.tune("dense:m=16,n=16,k=16", device="model:h100", trials=0, fresh=True)


def test_a_long_sum_is_announced_once(capsys):
    evaluator = choose_evaluator("model:h100")
    for k in (4096, 1 << 20, 1 << 20):
        evaluator.generator(parse_workload(f"gemv:m=1,k={k}"), Narrowing())
    assert capsys.readouterr().err.count("may take minutes") == 1


def test_a_cap_on_address_space_counts():
    code = (
        "import resource; from amos_py.workers._machine import process_memory_bytes;"
        "resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)); print(process_memory_bytes())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) == 1 << 30
