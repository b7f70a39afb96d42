"""Which operators the emulator can verify on this machine.

It samples the tiles of the output. Inputs, earlier sums and the sum of each sampled tile it needs whole.
"""

from ...core import MOST_EMULATED_EARLIER_TERMS, MOST_EMULATED_SUM_TERMS, InputError
from ...ir import ChainOperator, Operator, Reduction
from ...reference import sampled_products
from ...workers import process_memory_bytes

_WORKING_BYTES = 1 << 29  # the compiler, the sampled tiles and the reference's chunks need this
_COPIES_OF_SCRATCH = 3  # its values, which of them are written, and a log of the writes
_REFERENCE_BYTES_PER_EARLIER_SUM = 32
_SLOW_SHARE_OF_LIMITS = 1 / 64  # From here on, one kernel takes from ten seconds to minutes.


def host_bytes_needed(operator: Operator, scratch_bytes: int = 0) -> int:
    # The reference gives each packed element a byte, and unpacking copies it once.
    unpacked_bytes = sum(2 * tensor.size for tensor in operator.inputs if tensor.bits < 8)
    return (
        _WORKING_BYTES
        + sum(tensor.size_bytes for tensor in operator.inputs)
        + unpacked_bytes
        + sum(_REFERENCE_BYTES_PER_EARLIER_SUM * each.result.size for each in _earlier(operator))
        + _COPIES_OF_SCRATCH * scratch_bytes
    )


def require_host_memory(operator: Operator, scratch_bytes: int = 0) -> None:
    needed_bytes, usable_bytes = host_bytes_needed(operator, scratch_bytes), process_memory_bytes()
    if needed_bytes > usable_bytes:
        raise InputError(
            f"emulating {operator.name} needs {needed_bytes / 2**30:.1f} GiB of host memory, "
            f"and this process may use {usable_bytes / 2**30:.1f} GiB; use a smaller problem, or a GPU"
        )


def require_verifiable(operator: Operator, is_apart: bool = False) -> None:
    """Raise InputError if verifying one kernel would not fit into host memory, or would take hours.

    A program `is_apart` if it has kernels of their own for the earlier sums.
    """
    require_host_memory(operator)
    for what, terms, most in _unsampled_work(operator, is_apart):
        if terms > most:
            needed_gib = host_bytes_needed(operator) / 2**30
            raise InputError(
                f"emulating {operator.name} would take too long, and {needed_gib:.1f} GiB of host memory: "
                f"{what} {terms:,} terms, and the limit is {most:,}; "
                "use a smaller problem, or a GPU"
            )


def is_slow_to_verify(operator: Operator) -> bool:
    return any(terms >= most * _SLOW_SHARE_OF_LIMITS for _, terms, most in _unsampled_work(operator))


def _earlier(operator: Operator) -> list[Reduction]:
    """Those that are made whole even if the kernel is fused."""
    if isinstance(operator, ChainOperator) and not operator.obstacle:
        return []
    return [each for each in operator.earlier if each not in sampled_products(operator)]


def _unsampled_work(operator: Operator, is_apart: bool = False) -> list[tuple[str, int, int]]:
    longest = max([operator.reduce_length, *(each.terms // each.result.size for each in operator.earlier)])
    return [
        ("each sum has", longest, MOST_EMULATED_SUM_TERMS),
        (
            "the sums that run before the main one have",
            sum(each.terms for each in (operator.earlier if is_apart else _earlier(operator))),
            MOST_EMULATED_EARLIER_TERMS,
        ),
    ]
