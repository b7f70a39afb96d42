"""A strategy from a user's file. Its faults are told in one line, as the user's and not as ours."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from ..core._errors import AmosError, InputError
from ..core._space import Config, Space
from ..core._trial import Trial
from ._entry_generator import EntryGenerator


def load_strategy(name: str) -> type[EntryGenerator]:
    """`name` is "file.py:Class"."""
    file, _, class_name = name.rpartition(":")
    if not file.endswith(".py") or not class_name:
        raise InputError(f"--strategy {name} does not name a file and a class; write it as file.py:Class")
    path = Path(file).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"the strategy's file {file} does not exist")
    module = _run(path)
    strategies = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, EntryGenerator) and value is not EntryGenerator
    }
    if class_name not in strategies:
        raise InputError(
            f"{file} has no subclass of amos_py.search.EntryGenerator named {class_name}; "
            f"it has {', '.join(strategies) or 'none'}"
        )
    strategy = strategies[class_name]
    if inspect.isabstract(strategy):
        raise InputError(f"{name} must define {', '.join(sorted(strategy.__abstractmethods__))}")
    if not is_dataclass(strategy.Options):
        raise InputError(f"the Options of {name} must be a dataclass")
    return _guarded(strategy, path)


def _run(path: Path) -> ModuleType:
    module = ModuleType(f"_amos_strategy_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    with _blaming(path):
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _guarded(strategy: Any, path: Path) -> type[EntryGenerator]:
    class Guarded(strategy):
        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            with _blaming(path):
                super().__init__(*arguments, **keywords)

        def ask(self, count: int) -> list[Config]:
            with _blaming(path):
                batch = list(super().ask(count))
            for config in batch:
                if not _holds(self.space, config):
                    raise InputError(
                        f"{strategy.__name__} proposed {config!r}, which is not a point of the space"
                    )
            return batch

        def tell(self, trials: Sequence[Trial]) -> None:
            with _blaming(path):
                super().tell(trials)

    return Guarded


def _holds(space: Space, config: object) -> bool:
    return (
        isinstance(config, tuple)
        and len(config) == len(space.knobs)
        and space.config(space.schedule(config)) is not None
    )


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except AmosError:
        raise
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        place = f"{path.name}, line {lines[-1]}" if lines else path.name
        cause = " ".join(str(error).split())
        raise InputError(f"the strategy in {place} raised {type(error).__name__}: {cause}") from error
