"""A class from a user's file, named as file.py:Class. Its faults are told in one line, with their place."""

import hashlib
import os
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from ._errors import AmosError, InputError


class UserClass:
    """`noun` says what the class is for, and `known` are the built-in names that the user may have meant."""

    def __init__(self, name: object, base: type, noun: str, known: Iterable[str]) -> None:
        if not isinstance(name, str) or not (":" in name or name.endswith(".py")):
            raise InputError(f"unknown {noun} {name!r}; use one of {', '.join(known)}, or file.py:Class")
        file, _, class_name = name.rpartition(":")
        if not file.endswith(".py") or not class_name:
            raise InputError(f"the {noun} {name} does not name a file and a class; write it as file.py:Class")
        self._noun = noun
        self._path = Path(os.path.expanduser(file)).absolute()
        if not os.path.isfile(self._path):
            raise InputError(f"the {noun}'s file {file} does not exist")
        subclasses: dict[str, Any] = {
            key: value
            for key, value in vars(self._run()).items()
            if isinstance(value, type) and issubclass(value, base) and value is not base
        }
        if class_name not in subclasses:
            package = base.__module__.partition("._")[0]
            raise InputError(
                f"{file} has no subclass of {package}.{base.__name__} named {class_name}; "
                f"it has {', '.join(subclasses) or 'none'}"
            )
        self.found = subclasses[class_name]
        if missing := sorted(self.found.__abstractmethods__):
            raise InputError(f"{name} must define {', '.join(missing)}")

    @contextmanager
    def blamed(self, as_error: type[AmosError] = InputError) -> Iterator[None]:
        """Around each call into the user's code."""
        try:
            yield
        except AmosError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(self._path)]
            place = f"{self._path.name}, line {lines[-1]}" if lines else self._path.name
            cause = " ".join(str(error).split())
            raise as_error(f"the {self._noun} in {place} raised {type(error).__name__}: {cause}") from error

    def _run(self) -> ModuleType:
        module = ModuleType(f"_amos_user_{hashlib.sha256(bytes(self._path)).hexdigest()[:12]}")
        module.__file__ = str(self._path)
        sys.modules[module.__name__] = module  # dataclasses look their module up there
        with self.blamed():
            exec(compile(self._path.read_bytes(), self._path, "exec"), vars(module))
        return module
