"""The command in a process of its own, as a terminal would start it."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from planted import wait_until, workers_of

ROOT = Path(__file__).parents[2]
REAL, STAND_IN = ("-m", "amos_py"), (str(Path(__file__).with_name("planted.py")),)
SMALL = "dense:m=64,n=128,k=256"


class Tune:
    """`amos tune --json`, with its records and its output in `folder`. It is killed at the end of a `with`."""

    def __init__(self, program, folder, *arguments, **environment):
        self._folder = folder
        self._log = folder / f"{time.monotonic_ns()}.log"
        command = [sys.executable, *program, "tune", *map(str, arguments), "--json"]
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, "--db", str(folder / "records.db")],
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, "PYTHONPATH": path, "PLANTED": str(folder), **environment},
            )
        signal.signal(signal.SIGINT, usual)
        self.started = time.monotonic()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    @property
    def progress(self):
        return self._log.read_text(errors="replace")

    def wait_until(self, condition):
        wait_until(lambda: condition() or self.process.poll() is not None)
        assert self.process.poll() is None, self.progress

    def summary(self, status=0):
        printed, _ = self.process.communicate(timeout=300)
        self.ended = time.monotonic()
        assert (self.process.returncode, "Traceback" in self.progress) == (status, False), self.progress
        return json.loads(printed)

    def press_ctrl_c(self):
        """Gives what it printed, and the seconds that it took to end."""
        pressed = time.monotonic()
        self.process.send_signal(signal.SIGINT)
        summary = self.summary(130)
        self.await_end_of_workers()
        return summary, self.ended - pressed

    def await_end_of_workers(self):
        wait_until(lambda: not workers_of(self.process.pid), seconds=20)


def stored(folder, query="SELECT schedule, latency_us FROM trials ORDER BY id"):
    """No rows until there are tables."""
    if (path := folder / "records.db").exists():
        with closing(sqlite3.connect(path, timeout=30)) as connection, suppress(sqlite3.OperationalError):
            return connection.execute(query).fetchall()
    return []
