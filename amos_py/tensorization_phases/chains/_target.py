"""What the generators of chains share."""

from collections.abc import Callable

from .._target import Target

_FIRST_VERSION = 3


class ChainTarget(Target):
    """Earlier versions of the generator gave such an operator the schedules of its main sum alone."""

    of_main_sum: Callable[[], Target]

    def as_of(self, version: int) -> Target:
        return self if version >= _FIRST_VERSION else self.of_main_sum().as_of(version)
