"""The manual's links resolve, its commands exist, and the examples that need no GPU run."""

import ast
import re
from pathlib import Path

import pytest
import typer
from manual_pages import PAGES, ROOT, amos_lines, anchors, blocks, prose, shell_lines
from test_guides import GUIDES
from test_pages import ARCHITECTURE

import amos_py
from amos_py.cli._commands import app
from amos_py.evaluators import _device_choice
from amos_py.importers._built_in import BUILT_IN

COMMANDS = typer.main.get_command(app).commands
NEEDS_A_GPU = re.compile(r"^(bench|profile-kernel) |\.bench\(|\bcuda[:(']|\bray\b")
# TVM takes half a minute to load MetaSchedule's rules, and a list of spaces holds thousands of points.
TOO_LONG = re.compile(r"metaschedule|^record \S+\.toml")
SMALL_BUDGETS = {
    "check": "--samples 1",
    "compare": "--trials 16 --seeds 1",
    "export": "--trials 2",
    "profile-features": "--candidates 4",
    "record": "--sample 24",
    "tune": "--trials 2",
}
# Statements that use these are the reader's to complete, and are left out.
READERS_OWN = {"a", "a_np", "bias", "model", "module", "output", "w", "w_np", "x"}


def each_page_with(examples):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem
    )


def flags_of(command):
    return {"--help", *(flag for parameter in COMMANDS[command].params for flag in parameter.opts)}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


def commands_to_run(page):
    lines = [] if page == ARCHITECTURE else amos_lines(page)  # test_pages.py runs those, at full size
    return [
        words for words in lines if not any(each.search(" ".join(words)) for each in (NEEDS_A_GPU, TOO_LONG))
    ]


def statements_to_run(page):
    statements = [] if page.stem in GUIDES else ast.parse("\n".join(blocks(page, "python"))).body
    return [statement for statement in statements if not NEEDS_A_GPU.search(ast.unparse(statement))]


@pytest.fixture
def without_a_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(_device_choice, "find_gpu", lambda *_: None)
    monkeypatch.chdir(tmp_path)


@each_page_with(prose)
def test_links_and_named_files_exist(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        file, _, anchor = target.partition("#")
        linked = page.parent / file if file else page
        assert linked.exists() and (not anchor or anchor in anchors(linked)), target
    for name in re.findall(
        r"\b(?:amos_py|experiments|tests|tools)/[\w/]+\.(?:py|toml|txt)", page.read_text()
    ):
        assert (ROOT / name).exists(), name


@each_page_with(prose)
def test_commands_and_flags_exist(page):
    for name, *arguments in amos_lines(page):
        if not name.startswith("--"):
            COMMANDS[name].make_context(name, arguments)

    scripts = [*ROOT.glob("experiments/*.py"), *ROOT.glob("tools/*.py")]
    any_flag = flags_in("".join(map(Path.read_text, scripts))).union(*map(flags_of, COMMANDS))
    for span in [*re.findall(r"`([^`]+)`", prose(page)), *map(" ".join, shell_lines(page))]:
        if command := re.match(r"amos ([a-z][\w-]*)", span):
            assert command[1] in COMMANDS and flags_in(span) <= flags_of(command[1]), span
        elif re.match(r"--|(python )?(experiments|tools)/", span):
            assert flags_in(span) <= any_flag, span


@each_page_with(commands_to_run)
def test_commands_run(page, amos, without_a_gpu, rough_surrogates, monkeypatch):
    # Figures are still drawn, but without the trial drawing that sets their margins.
    monkeypatch.setattr("matplotlib.figure.Figure.get_layout_engine", lambda _: None)
    monkeypatch.setattr("amos_py.studies._comparison._arenas._TEST_POINTS_ON_A_GPU", 12)
    for name, *arguments in commands_to_run(page):
        arguments = [provide(word, page) for word in arguments]
        if name != "record" and not any(word.startswith(("replay:", "surrogate:")) for word in arguments):
            arguments = [*map(shrink, arguments)]
        budget = "--whole 24" if "--whole" in arguments else SMALL_BUDGETS.get(name, "")
        # Workers take seconds to start. They stay where they would have to find the reader's own code.
        if name == "compare" and not any(".py:" in word for word in arguments):
            budget += " --jobs 1"
        if name == "compare" and "cpu" in arguments:
            budget += " --trials 3"  # each is built and run
        amos(name, *arguments, *budget.split())


def shrink(workload):
    """The emulator takes most of a minute for a real layer."""
    if not isinstance(workload, str):
        return workload
    workload = re.sub(r"\b([mnkc])=(\d+)", lambda size: f"{size[1]}={min(int(size[2]), 32)}", workload)
    return re.sub(r"\b([hw])=\d+", r"\1=4", workload)


def provide(word, page):
    """Write the file that the reader would have by now. A small table stands in for a whole network."""
    for file, class_name in re.findall(r"(\w+\.py):(\w+)", word):
        (code,) = (code for code in blocks(page, "python") if f"class {class_name}(" in code)
        Path(file).write_text(code)
    if word.endswith(".onnx"):
        onnx = pytest.importorskip("onnx")
        graph = "layer (float[batch, 32] x, float[32, 16] w) => (float[batch, 16] y) { y = MatMul(x, w) }"
        onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), word)
    if word in BUILT_IN:
        word = "network.csv"
        header = "name,IFMAP Height,IFMAP Width,Filter Height,Filter Width,Channels,Num Filter,Strides"
        Path(word).write_text(f"{header}\nfirst,4,4,1,1,16,16,1\nsecond,4,4,1,1,16,32,1\n")
    return str(ROOT / word) if word.startswith("experiments/") and (ROOT / word).is_file() else word


@each_page_with(statements_to_run)
def test_python_runs(page, without_a_gpu, monkeypatch):
    tune, load = amos_py.tune, amos_py.load
    monkeypatch.setattr(
        amos_py, "tune", lambda workload, **flags: tune(shrink(workload), **{**flags, "trials": 2})
    )
    monkeypatch.setattr(amos_py, "load", lambda workload, **flags: load(shrink(workload), **flags))
    namespace, missing = {"__name__": __name__, "amos": amos_py}, set(READERS_OWN)
    for statement in statements_to_run(page):
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        written = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        if any(name.id in missing - set(namespace) for name in names if isinstance(name.ctx, ast.Load)):
            missing |= written
        else:
            exec(compile(ast.Module([statement], []), page.name, "exec"), namespace)
