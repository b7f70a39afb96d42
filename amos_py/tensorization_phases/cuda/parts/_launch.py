"""How a kernel follows the one before it in its stream. This is no knob, since it shortens only a chain."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ....hw_abstraction import sync

if TYPE_CHECKING:
    from ....ir import KernelBuilder


class OrdinaryLaunch:
    """The kernel starts when the one before it has ended."""

    is_dependent = False
    prefetches_weights = False

    def wait(self, builder: KernelBuilder) -> None:
        """Every thread comes here before it touches global memory."""


@dataclass(frozen=True)
class DependentLaunch(OrdinaryLaunch):
    """The kernel starts while the one before it still runs, and sets itself up meanwhile.

    It may fetch its first weights before it waits. They come only as far as L2, where they follow any later
    write, so they need not be constants.
    """

    prefetches_weights: bool
    is_dependent = True

    def wait(self, builder: KernelBuilder) -> None:
        zero = builder.let("waited", builder.value(sync.WAIT_FOR_EARLIER_KERNELS))
        builder.route_pointers(sync.AFTER_THE_WAIT, zero)
        builder.call(sync.LET_NEXT_KERNEL_START)


DEPENDENT_LAUNCHES = (DependentLaunch(prefetches_weights=False), DependentLaunch(prefetches_weights=True))
