"""Whether an operator fits a card."""

from ..core._errors import InputError
from ..operators._operator import Operator
from ._discovery import Capacity
from ._verifier import memory_needed_bytes


def require_room(operator: Operator, capacity: Capacity | None) -> None:
    if capacity and (needed_bytes := memory_needed_bytes(operator)) > capacity.memory_bytes:
        raise InputError(
            f"{operator.name} needs {needed_bytes / 2**30:.1f} GiB of GPU memory, and the card has "
            f"{capacity.memory_bytes / 2**30:.1f} GiB; use a smaller problem"
        )
