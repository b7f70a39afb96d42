import sys
from types import ModuleType, SimpleNamespace

import tvm
from tvm import s_tir, te
from tvm.s_tir import meta_schedule

from amos_py.feature_timing import _metaschedule
from amos_py.feature_timing._loop_paths import BLOCK, SERIAL, THREAD


def test_both_baselines_read_a_scheduled_product(monkeypatch):
    """Scheduled here, because MetaSchedule's Tensor Core rules take half a minute to import."""
    monkeypatch.setitem(sys.modules, "tvm.s_tir.tensor_intrin", ModuleType("tensor_intrin"))
    a, b, k = te.placeholder((63, 15), name="a"), te.placeholder((31, 15), name="b"), te.reduce_axis((0, 15))
    out = te.compute((63, 31), lambda i, j: te.sum(a[i, k] * b[j, k], axis=k), name="out")
    schedule = s_tir.Schedule(te.create_prim_func([a, b, out]))
    rows, columns, _ = schedule.get_loops(schedule.get_sblock("out"))
    schedule.bind(rows, "blockIdx.x")
    schedule.bind(columns, "threadIdx.x")
    loops = _metaschedule.loop_tree(None, [SimpleNamespace(sch=schedule)]).reshape(12, 12, -1)[0, :4]
    assert list(loops[:3, :8].argmax(axis=1)) == [BLOCK, THREAD, SERIAL]
    assert list(loops[:, -5]) == [6, 5, 4, 0]

    context = meta_schedule.TuneContext(
        target=tvm.target.Target({"kind": "cuda", "arch": "sm_90"}), num_threads=1
    )
    table = _metaschedule.per_store(context, [meta_schedule.MeasureCandidate(schedule, [])])
    assert table.shape == (1, 164) and table.any()
