"""A strategy at work in a thread of its own, so that meanwhile trials are committed and Ctrl-C is heard."""

import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from ..core._space import Config
from ..core._trial import Trial
from ..search import EntryGenerator, make_strategy
from ..tensorization_phases import CUDAScheduleGenerator
from ._options import SearchOptions
from ._remote_strategy import RemoteStrategy

# Searches in several threads would only slow each other down by fighting over the GIL.
_one_proposal_at_a_time = threading.Lock()


class _Abandoned(BaseException):
    """Ends a proposal that nobody waits for. A strategy's own `except Exception` lets it through."""


class Proposer:
    def __init__(
        self, generator: CUDAScheduleGenerator, options: SearchOptions, has_spare_core: bool = False
    ) -> None:
        self._is_abandoned = threading.Event()
        # Made here in any case, so that a bad option is refused at once.
        self._strategy: EntryGenerator | RemoteStrategy = _strategy(generator, options, self._is_abandoned)
        self._turn: contextlib.AbstractContextManager[object] = _one_proposal_at_a_time
        # A user's own strategy stays where its prints and breakpoints work.
        if has_spare_core and type(self._strategy).__module__.startswith("amos_py.search.strategies."):
            self._strategy = RemoteStrategy(partial(_strategy, generator, options))
            self._turn = contextlib.nullcontext()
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

    def abandon(self) -> None:
        """For good. A pending proposal stops at its next look at a candidate, and leaves us the GIL."""
        self._is_abandoned.set()
        if isinstance(self._strategy, RemoteStrategy):
            self._strategy.close()

    def _propose(self, proposal: Future[list[Config]], untold: list[Trial], count: int) -> None:
        try:
            with self._turn:
                started = time.perf_counter()
                if untold:
                    self._strategy.tell(untold)
                configs = self._strategy.ask(count)
        except BaseException as error:
            proposal.set_exception(error)
        else:
            self.seconds += time.perf_counter() - started
            proposal.set_result(configs)


def _strategy(
    generator: CUDAScheduleGenerator, options: SearchOptions, is_abandoned: threading.Event | None = None
) -> EntryGenerator:
    return make_strategy(
        options.strategy,
        generator.space,
        seed=options.seed,
        features=partial(_unless_abandoned, is_abandoned or threading.Event(), generator.features),
        prior=generator.predict_us if options.prior == "analytic" else None,
        options=options.settings,
    )


def _unless_abandoned(
    is_abandoned: threading.Event, features: Callable[[Config], list[float]], config: Config
) -> list[float]:
    if is_abandoned.is_set() or not threading.main_thread().is_alive():
        raise _Abandoned
    return features(config)
