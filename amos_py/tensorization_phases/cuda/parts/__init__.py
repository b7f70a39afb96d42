"""The parts that a kernel is composed of. docs/adding-a-knob.md shows how to extend one."""

from collections.abc import Callable

from ._epilogue import Epilogue
from ._keep import Keep
from ._multicast import Multicast
from ._operands import Operands
from ._order import Order
from ._part import Part
from ._passes import Passes
from ._patches import Patches
from ._pipeline import Pipeline
from ._producers import Producers
from ._registers import Registers
from ._scales import Scales
from ._split import Split
from ._store import Store
from ._streams import Streams
from ._tail import Tail
from ._tiling import Tiling
from ._turns import Turns
from ._work import Work

# A search sets the knobs in this order, and each hook of a part sees what the earlier parts have done.
PARTS: tuple[Part, ...] = (
    Tiling(),
    Patches(),
    Passes(),
    Operands(),
    Streams(),
    Scales(),
    Producers(),
    Split(),
    Multicast(),
    Work(),
    Keep(),
    Turns(),
    Registers(),
    Tail(),
    Order(),
    Epilogue(),
    Store(),
    Pipeline(),
)


def hooks(name: str) -> list[Callable[..., None]]:
    """That method of each part that has its own. A search calls these too often to call the empty ones."""
    return [getattr(part, name) for part in PARTS if getattr(type(part), name) is not getattr(Part, name)]
