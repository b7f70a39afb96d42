import os
import signal

import pytest

from amos_py import AmosError
from amos_py.tuning._remote_strategy import RemoteStrategy, _Worker


def test_a_worker_serves_the_next_search_unless_it_has_died():
    class NamesItsProcess:
        def ask(self, count):
            return [os.getpid()]

    def search():
        strategy = RemoteStrategy(NamesItsProcess)
        (process,) = strategy.ask(1)
        strategy.close()
        assert strategy.ask(1) == []
        return process

    seen = []
    while (process := search()) not in seen:  # earlier tests may have left up to a few workers
        seen.append(process)
        assert len(seen) < 8
    os.kill(process, signal.SIGKILL)
    os.waitid(os.P_PID, process, os.WEXITED | os.WNOWAIT)
    assert process not in [search() for _ in seen]


def test_a_closed_worker_keeps_nobody_waiting():
    worker = _Worker()
    worker.close()
    with pytest.raises(AmosError, match="closed"):
        worker.propose()
