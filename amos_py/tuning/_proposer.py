"""A strategy at work in a thread of its own, so that meanwhile trials are committed and Ctrl-C is heard."""

import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from ..core._space import Config
from ..core._trial import Trial
from ..search import EntryGenerator

_SWITCH_INTERVAL_SECONDS = 0.0005


class Proposer:
    def __init__(self, strategy: EntryGenerator) -> None:
        self._strategy = strategy
        self._untold: list[Trial] = []
        self.pending: Future[list[Config]] | None = None
        self.seconds = 0.0

    def tell(self, trial: Trial) -> None:
        """The strategy hears of it before its next proposal."""
        self._untold.append(trial)

    def ask(self, count: int) -> None:
        """Begin a proposal, unless one is pending."""
        if self.pending is None:
            self.pending, untold, self._untold = Future(), self._untold, []
            # A daemon, since the first proposal takes seconds and must not hold up the exit.
            arguments = (self.pending, untold, count)
            threading.Thread(target=self._propose, args=arguments, name="amos-search", daemon=True).start()

    def take(self) -> list[Config] | None:
        """The pending proposal, once it is ready. It is empty when the space is used up."""
        if self.pending is None or not self.pending.done():
            return None
        proposal, self.pending = self.pending, None
        return proposal.result()

    def _propose(self, proposal: Future[list[Config]], untold: list[Trial], count: int) -> None:
        started = time.perf_counter()
        try:
            if untold:
                self._strategy.tell(untold)
            configs = self._strategy.ask(count)
        except BaseException as error:
            proposal.set_exception(error)
        else:
            self.seconds += time.perf_counter() - started
            proposal.set_result(configs)


@contextmanager
def quick_thread_switches() -> Iterator[None]:
    """A busy strategy would hold up the threads that feed the workers by 5 ms at each of their steps."""
    usual_seconds = sys.getswitchinterval()
    if usual_seconds < 2 * _SWITCH_INTERVAL_SECONDS:  # an outer caller has done it, and will undo it
        yield
        return
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual_seconds)
