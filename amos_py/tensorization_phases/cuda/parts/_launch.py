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
    prefetched_rings = 0

    def wait(self, builder: KernelBuilder) -> None:
        """Every thread comes here before it touches global memory."""

    def end_loading(self, builder: KernelBuilder) -> None:
        """Some thread of each block comes here when the block has asked for its last tile."""


@dataclass(frozen=True)
class DependentLaunch(OrdinaryLaunch):
    """The kernel starts while the one before it still runs, and sets itself up meanwhile.

    Its first weights are fetched only as far as L2, where they follow any later write. So they need not be
    constants.
    """

    signal: str  # When the next kernel may start.
    prefetched_rings: int = 1
    is_dependent = True

    def wait(self, builder: KernelBuilder) -> None:
        zero = builder.let("waited", builder.value(sync.WAIT_FOR_EARLIER_KERNELS))
        builder.route_pointers(sync.AFTER_THE_WAIT, zero)
        if self.signal == "early":
            builder.call(sync.LET_NEXT_KERNEL_START)

    def end_loading(self, builder: KernelBuilder) -> None:
        if self.signal == "late":
            builder.call(sync.LET_NEXT_KERNEL_START)


DEPENDENT_LAUNCHES = (DependentLaunch("early"), DependentLaunch("late"))
