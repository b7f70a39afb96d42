import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from plans import plainest_plan

import amos_py as amos
from amos_py.cli import main
from amos_py.ir._program import TensorMap
from amos_py.runtime import _export
from amos_py.runtime._export import find_nvcc, nvcc_flag

STAND_IN = Path(__file__).with_name("cuda_stand_in.cpp")
STREAM, SHARED_BYTES_ATTRIBUTE, INVALID_VALUE = 77, 8, 1
CALLER = """
#include <stdio.h>
#include "first.h"
#include "second.h"
#define AT(n) (void *)(n##ull << 32)
#define STREAM (struct CUstream_st *)77
extern const int *argument_counts;

int main(void) {
  static const int counts[] = {COUNTS};
  first_context *first;
  second_context *second;
  argument_counts = counts;
  if (first_create(&first) || first_run(first, AT(1), AT(2), AT(3), STREAM)) return 1;
  first_destroy(first);
  if (second_create(&second) || second_run(second, AT(1), AT(2), AT(3), STREAM)) return 2;
  printf("[%d,", second_run(second, (char *)AT(1) + 2, AT(2), AT(3), STREAM));
  printf("%d]", second_run(second, AT(1), AT(2), (char *)AT(2) + SECOND_w_BYTES - 16, STREAM));
  return 0;
}
"""


@pytest.fixture
def nvcc():
    found = shutil.which(find_nvcc() or "nvcc")
    if not found and not os.environ.get("CI"):
        pytest.skip("needs nvcc, from a CUDA toolkit or the nvcc extra")
    assert found
    return [found, f"-L{Path(found).parents[1] / 'lib'}"]


def kernel_for(workload, **knobs):
    plan = plainest_plan(workload, **knobs)
    return amos.Kernel(plan.operator, plan.build(), plan)


def expected_calls(program):
    """What the stand-in prints for one context and one run, by the program's own description."""
    addresses = {tensor.name: at << 32 for at, tensor in enumerate((*program.inputs, program.output), 1)}
    calls = [
        ["attribute", SHARED_BYTES_ATTRIBUTE, one.shared_bytes]
        for one in program.launches
        if one.shared_bytes
    ]
    for at, scratch in enumerate(program.scratch, 1):
        addresses[scratch.name] = at << 40
        calls += [["allocate", at << 40, scratch.size_bytes]]
        calls += [["fill", at << 40, 0, scratch.size_bytes]] * scratch.zeroed
    for launch in program.launches:
        words = []
        for one in launch.arguments:
            words.append(addresses[one.buffer] + 1 if isinstance(one, TensorMap) else addresses[one])
            if isinstance(one, TensorMap):
                arrays = (one.sizes, one.strides_bytes, one.box, one.element_strides)
                arrays += (one.lower_corner, one.upper_corner)
                calls += [
                    ["map", addresses[one.buffer], one.element_bytes, one.swizzle_bytes, *map(list, arrays)]
                ]
        grid = [launch.blocks, launch.threads, launch.cluster_blocks, launch.shared_bytes]
        calls += [["launch", *grid, STREAM, words]]
    return calls + [["free", addresses[scratch.name]] for scratch in program.scratch]


def test_two_exports_build_into_one_c_program_and_launch_as_described(nvcc, tmp_path):
    convolution = "conv2d:n=2,c=64,h=6,w=6,k=64,r=3,s=3,pad=1"
    hopper = {"intrinsic": "wgmma_fp16_fp32", "producers": 1, "split_k": 2}
    kernels = {
        "first": kernel_for(
            convolution, **hopper, mapping="i=n,p,q j=k k=r,s,c", inline_b=0, split_mode="scratch"
        ),
        "second": kernel_for("dense:m=64,n=64,k=256", **hopper, split_mode="cluster"),
    }
    first, second = (kernel.program for kernel in kernels.values())
    assert len(first.launches) == 2 and any(scratch.zeroed for scratch in first.scratch)
    assert any(isinstance(one, TensorMap) and one.is_im2col for one in first.launches[-1].arguments)
    assert second.launches[0].cluster_blocks == 2

    sources = [amos.export(kernel, tmp_path, name=name)[0] for name, kernel in kernels.items()]
    counts = ", ".join(str(len(launch.arguments)) for launch in first.launches + second.launches)
    (tmp_path / "caller.c").write_text(CALLER.replace("COUNTS", counts))
    wraps = [f"-Xlinker=--wrap={name}" for name in re.findall(r"^CALL\((\w+)", STAND_IN.read_text(), re.M)]
    command = [*nvcc, nvcc_flag(first.arch), *sources, "caller.c", STAND_IN, *wraps, "-o", "caller"]
    built = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (built.returncode, built.stderr) == (0, "")
    printed = subprocess.run(tmp_path / "caller", capture_output=True, text=True, check=True).stdout
    *calls, refusals = map(json.loads, printed.splitlines())
    assert calls == expected_calls(first) + expected_calls(second)
    assert refusals == [INVALID_VALUE] * 2


def test_the_command_exports_from_the_records_and_spares_other_files(tmp_path, capsys):
    def export(*flags):
        request = ["dense:m=16,n=16,k=16", "--device", "model:a100", "--db", str(tmp_path / "records.db")]
        status = main(["export", *request, "--out", str(tmp_path / "out"), "--json", *flags])
        return status, json.loads(capsys.readouterr().out)

    assert "tune it first" in export()[1]["error"]
    assert "cannot name C functions" in export("--name", "../up", "--trials", "0")[1]["error"]
    amos.tune(
        "dense:m=16,n=16,k=16", device="model:a100", db=tmp_path / "records.db", trials=1, strategy="random"
    )
    for _ in range(2):
        status, exported = export()
        assert (status, exported["name"], exported["verified_by"]) == (
            0,
            "dense_m16_n16_k16_fp16",
            "emulator",
        )
    assert "code=sm_80" in exported["build"][1]
    Path(exported["header"]).write_text("mine")
    assert export()[0] == 2 and Path(exported["header"]).read_text() == "mine"


def test_the_command_exports_a_frozen_kernel(amos, tmp_path):
    request = ["dense:m=16,n=16,k=16", "--device", "model:a100", "--frozen", "--db", tmp_path / "records.db"]
    command = ["export", *request, "--out", tmp_path, "--json"]
    assert "holds no frozen tuned kernel" in amos(*command, status=2)["error"]
    amos("tune", *request, "--trials", 1, "--strategy", "random")
    assert "__global__" in Path(amos(*command)["source"]).read_text()


def test_the_command_names_the_compiler_of_the_extra_or_how_to_get_it(amos, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(_export, "sysconfig", SimpleNamespace(get_path=lambda _: tmp_path))
    command = ["export", "dense:m=16,n=16,k=16", "--device", "model:a100", "--out", tmp_path]
    assert "add amos-py[nvcc] with `" in amos(*command, "--trials", 1).out

    from_pip = tmp_path / "nvidia/cu13/bin/nvcc"
    from_pip.parent.mkdir(parents=True)
    from_pip.touch(0o755)
    exported = amos(*command, "--json")
    assert (exported["build"][0], exported["notes"]) == (str(from_pip), [])
