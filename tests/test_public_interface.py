"""What has been released stays. `python tests/test_public_interface.py` adds today's names to the list."""

import importlib
import inspect
from pathlib import Path

import typer

from amos_py.cli._commands import app

RELEASED = Path(__file__).with_name("released_interface.txt")
PACKAGES = ["", ".operators", ".hw_abstraction", ".tensorization_phases", ".feature_timing", ".search"]


def interface():
    for package in PACKAGES:
        module = importlib.import_module(f"amos_py{package}")
        for name in module.__all__:
            yield f"{module.__name__}.{name}"
            if inspect.isfunction(function := getattr(module, name)):
                for at, parameter in enumerate(inspect.signature(function).parameters.values()):
                    place = "" if parameter.kind == parameter.KEYWORD_ONLY else f" at {at}"
                    yield f"{module.__name__}.{name}({parameter.name}{place})"
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"amos {name} {flag}" for parameter in command.params for flag in parameter.opts)


def test_nothing_that_was_released_is_gone():
    assert set(RELEASED.read_text().splitlines()) - set(interface()) == set()


if __name__ == "__main__":
    earlier = RELEASED.read_text().splitlines() if RELEASED.exists() else []
    RELEASED.write_text("\n".join(sorted({*earlier, *interface()})) + "\n")
