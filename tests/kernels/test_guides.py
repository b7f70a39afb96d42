"""The guides' code runs as a user would run it: in a script of its own, outside the package."""

import builtins
import os
import shutil
import subprocess
import symtable
import sys

import pytest
from manual_pages import ROOT, blocks

import amos_py as amos
from amos_py.tensorization_phases import GENERATOR_VERSION

GUIDES = ["adding-a-knob", "adding-an-instruction", "adding-an-operator", "coming-from-amos"]
# No guide needs it, and TVM would spend seconds on importing it.
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None\n"


def guide_blocks(page, language):
    return blocks(ROOT / "docs" / f"{page}.md", language)


def source_tree(page, folder):
    """The tree in which a guide's reader works. A guide with a diff gets a copy, with that diff applied."""
    if not (diff := "".join(guide_blocks(page, "diff"))):
        return ROOT
    tree = folder / "tree"
    shutil.copytree(ROOT / "amos_py", tree / "amos_py")
    subprocess.run(["git", "init", "--quiet"], cwd=tree, check=True)
    subprocess.run(["git", "apply"], cwd=tree, input=diff, text=True, check=True)
    return tree


def run_script(code, tree, folder):
    (folder / "guide.py").write_text(WITHOUT_TORCH + code)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tree), os.environ.get("PYTHONPATH", "")])}
    ran = subprocess.run(
        [sys.executable, "guide.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr


def globals_read(scope):
    names = {each.get_name() for each in scope.get_symbols() if each.is_global() and each.is_referenced()}
    return names.union(*map(globals_read, scope.get_children()))


@pytest.mark.parametrize("page", GUIDES)
def test_guide_runs(page, tmp_path):
    code = "\n".join(guide_blocks(page, "python"))
    assert "assert " in code
    run_script(code, source_tree(page, tmp_path), tmp_path)


@pytest.mark.parametrize("page", GUIDES)
def test_each_block_of_a_guide_can_be_saved_by_itself(page):
    for code in guide_blocks(page, "python"):
        module = symtable.symtable(code, page, "exec")
        defined = {each.get_name() for each in module.get_symbols() if each.is_local()}
        assert not globals_read(module) - defined - set(dir(builtins))


def test_a_knob_takes_one_file_and_the_next_version():
    (diff,) = guide_blocks("adding-a-knob", "diff")
    assert diff.count("\n+++ ") == 1 and f"LaterKnob(version={GENERATOR_VERSION + 1}," in diff


AFTER_THE_KNOB = """
import amos_py as amos
from amos_py.evaluators._recorded_generator import RecordedGenerator
from amos_py.recorded._file import load_space

kernel = amos.load("dense:m=16,n=16,k=32", device="model:h100", db="records.db")
assert kernel.plan.schedule.snake == 0 and kernel.plan.build().source == kernel.source

recorded = load_space("dense-wmma")
assert RecordedGenerator(recorded).plan(next(iter(recorded.points))).schedule.snake == 0
"""


def test_what_was_stored_before_a_knob_still_has_plans(tmp_path):
    amos.tune("dense:m=16,n=16,k=32", device="model:h100", db=tmp_path / "records.db", trials=1)
    run_script(AFTER_THE_KNOB, source_tree("adding-a-knob", tmp_path), tmp_path)
