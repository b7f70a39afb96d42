"""Who may know what: of an instruction's family, of CUDA, and of a part's knobs."""

import ast
import random
import re
from dataclasses import replace

import pytest
from plans import H100, generator_for
from test_imports import PACKAGE, imported_names

from amos_py.hw_abstraction import registered_dags

PHASES = PACKAGE / "tensorization_phases"
FAMILIES = {dag.family for dag in registered_dags()}
FAMILY_FLAGS = {"is_asynchronous", "is_opaque", "reads_padded", "reads_swizzled", "unit_warps"}


def read(path):
    return ast.parse(path.read_text())


def mentions_of_a_family(tree):
    """Names and one-word texts that hold a family's name, and a DAG's flags. Sentences may speak of one."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(attr=flag) if flag in FAMILY_FLAGS:
                yield flag
            case ast.Attribute(value=owner, attr="family") if ast.unparse(owner).endswith("dag"):
                yield "family"
            case (
                ast.Name(id=word) | ast.Attribute(attr=word) | ast.alias(name=word) | ast.Constant(str(word))
            ):
                pieces = re.split(r"[\W_]+|(?<=MMA)", word)
                if " " not in word and FAMILIES.intersection(map(str.lower, pieces)):
                    yield word


def test_nothing_outside_hw_abstraction_asks_about_a_family():
    found = {
        (path.name, mention)
        for path in PACKAGE.rglob("*.py")
        if "hw_abstraction" not in path.parts
        for mention in mentions_of_a_family(read(path))
    }
    # `amos intrinsics` prints each family, and recorded spaces have two features by these names.
    assert found == {("_intrinsics.py", "family"), ("_demand.py", "is_wgmma"), ("_demand.py", "is_wmma")}


@pytest.mark.parametrize(
    "line",
    [
        "plan.intrinsic.dag.is_opaque",
        "plan.intrinsic.dag.family == wanted",
        "name.startswith('wgmma_')",
        "'mma.sync' in body",
        "isinstance(dag, WMMABaseHwAbsDAG)",
        "from ..hw_abstraction.cuda._mma import MMAStore",
    ],
)
def test_each_way_of_asking_is_seen(line):
    assert list(mentions_of_a_family(ast.parse(line)))


def test_mapping_imports_nothing_of_cuda():
    names = set(imported_names(PHASES / "mapping"))
    assert not [name for name in names if {"cuda", "tvm"} & set(name.split("."))]
    hardware = {name.rpartition(".")[2] for name in names if name.startswith("amos_py.hw_abstraction")}
    machines = {"Machine", "Device", "Processor", "can_multiply"}
    assert hardware == machines | {
        "BaseIntrinsic",
        "Intrinsic",
        "X86Intrinsic",
        "registered_dags",
        "x86_dags",
    }


@pytest.mark.parametrize("package", ["tasks", "evaluators", "tuning", "commands", "studies", "pytorch"])
def test_the_tuner_sees_only_a_target(package):
    used = {name for name in imported_names(PACKAGE / package) if "tensorization_phases" in name}
    stated = {"GENERATOR_VERSION", "RESUMED_VERSIONS", "Plan", "Target", "list_mappings", "make_target"}
    assert used <= {f"amos_py.tensorization_phases.{name}" for name in stated}


def files_that_name(knobs):
    def names(path):
        for node in ast.walk(read(path)):
            match node:
                case ast.Attribute(attr=word) | ast.Constant(str(word)):
                    yield word

    return {path.name for path in PACKAGE.rglob("*.py") if knobs.intersection(names(path))}


@pytest.mark.parametrize(
    ("knobs", "part"), [({"keep"}, "_keep.py"), ({"split_k", "split_mode"}, "_split.py")]
)
def test_a_feature_lives_in_one_part(knobs, part):
    # The extractor `primitives` spells a whole schedule out, and has no say in any kernel.
    assert files_that_name(knobs) == {part, "_primitives.py"}


@pytest.mark.parametrize("knobs", [{}, {"keep": ["a", "b"]}, {"halo": 1}], ids=["any", "kept", "halo"])
def test_no_early_check_claims_more_shared_memory_than_the_plan(knobs):
    workload, rng = "conv2d:n=16,c=64,h=28,w=28,k=128,r=3,s=3,pad=1", random.Random(0)
    roomy = replace(H100, blocks_per_sm=1)  # so that its grids are those of the tight card
    generator = generator_for(workload, device=roomy, **knobs)
    configs = [config for _ in range(10) if (config := generator.space.sample(rng))]
    assert len(configs) >= 8
    for config in configs:
        schedule, needed_bytes = generator.space.schedule(config), generator.plan(config).shared_bytes
        reserved_bytes = H100.shared_bytes_per_sm - H100.shared_bytes_per_block
        just_enough = replace(
            roomy, shared_bytes_per_block=needed_bytes, shared_bytes_per_sm=needed_bytes + reserved_bytes
        )
        tight = generator_for(workload, device=just_enough, **schedule)
        assert tight.plan(tight.space.config(schedule)).shared_bytes <= needed_bytes
