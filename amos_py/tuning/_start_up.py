"""When the command began. Its start-up counts toward --time, as it does on the user's clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_command_started: ContextVar[float | None] = ContextVar("command_started", default=None)


@contextmanager
def command_clock() -> Iterator[None]:
    token = _command_started.set(time.perf_counter())
    try:
        yield
    finally:
        _command_started.reset(token)


def work_started() -> float:
    """On `time.perf_counter()`. Outside a command it is now."""
    return _command_started.get() or time.perf_counter()
