"""What the pages on kernels quote and list is what the code gives."""

import re

import pytest
from manual_pages import ROOT, amos_lines, blocks, prose
from plans import generator_for, plainest_plan

from amos_py.operators import from_te, parse_workload
from amos_py.tensorization_phases import VMappingGenerator
from amos_py.tensorization_phases.cuda.parts import PARTS

ARCHITECTURE = ROOT / "docs/architecture.md"
COMMANDS = amos_lines(ARCHITECTURE)
QUOTES = blocks(ARCHITECTURE, "text")[1:]  # the first is the diagram
CONV = COMMANDS[0][1]
GROUPED = "conv2d:n=1,c=8,h=8,w=8,k=8,r=3,s=3,groups=2"


@pytest.mark.parametrize(("command", "quote"), list(zip(COMMANDS, QUOTES, strict=True)), ids=lambda _: "")
def test_the_quoted_lines_are_printed_in_that_order(command, quote, amos):
    printed = map(str.strip, amos(*command).out.splitlines())
    for line in map(str.strip, quote.splitlines()):
        pattern = ".*".join(map(re.escape, line.split("...")))
        assert line == "..." or any(re.fullmatch(pattern, each) for each in printed), line


def test_the_expression_gives_the_workloads_kernel():
    names = {}
    exec("".join(blocks(ARCHITECTURE, "python")), names)
    written = from_te(names["out"], inputs=[names["x"], names["w"]])
    for knobs in ({"halo": 1}, {"producers": 0}):
        assert plainest_plan(written, **knobs).build().source == plainest_plan(CONV, **knobs).build().source


def test_the_mappings_are_counted_rightly():
    counts = [len(VMappingGenerator(parse_workload(CONV), rule=rule).mappings()) for rule in ("all", "amos")]
    assert f"{counts[0]} here" in prose(ARCHITECTURE) and f"{counts[1]} mappings" in prose(ARCHITECTURE)


def test_every_part_is_listed():
    *first, last = (type(part).__name__.lower() for part in PARTS)
    assert f"{', '.join(first)} and {last}." in prose(ARCHITECTURE)


def test_every_knob_has_a_row():
    first_column = " ".join(re.findall(r"^\|(.*?)\|", prose(ROOT / "docs/schedules.md"), re.M))
    assert set(re.findall(r"`(\w+)`", first_column)) == {
        knob.name for workload in (CONV, GROUPED) for knob in generator_for(workload).space.knobs
    }
