"""Settings of the interpreter that a search needs, and that are undone when the last one ends."""

import gc
import sys
import threading

# A busy strategy would hold up the threads that feed the workers by 5 ms at each of their steps.
_SWITCH_INTERVAL_SECONDS = 0.0005
# It would also spend a sixth of its time in collections that free nothing.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000


class _SearchSettings:
    """A context manager that may be nested, and entered from several threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._usual_seconds, self._usual_thresholds = sys.getswitchinterval(), gc.get_threshold()
                sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
                gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                sys.setswitchinterval(self._usual_seconds)
                gc.set_threshold(*self._usual_thresholds)


search_settings = _SearchSettings()
