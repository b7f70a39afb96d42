"""The kernel that puts frozen weights into lane order. No schedule has a say in it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ....hw_abstraction import load_global, store_global
from ....ir import Index
from ._fields import CHUNK_BYTES
from ._picks import lane_order
from ._stream import Stream

if TYPE_CHECKING:
    from ....ir import BuiltKernel
    from ..parts._launch import OrdinaryLaunch

_THREADS = 256
_WORDS = CHUNK_BYTES // 4


def reordering_kernel(stream: Stream, launch: OrdinaryLaunch) -> BuiltKernel:
    """Each thread takes one chunk."""
    from ....ir import KernelBuilder

    field, chunks = stream.field, stream.stored.size_bytes // CHUNK_BYTES
    builder = KernelBuilder("amos_reorder", -(-chunks // _THREADS), _THREADS, launch.is_dependent)
    launch.wait(builder)
    chunk = builder.let("chunk", builder.block * _THREADS + builder.thread)
    with builder.when(chunk < chunks):
        held, offset = builder.registers("held", _WORDS, "uint32"), chunk * CHUNK_BYTES
        builder.call(
            load_global(_WORDS, "uint32"), held.at(0), builder.pointer(stream.source.name), offset, True
        )
        words: list[Index] = [0] * _WORDS
        for old, new in zip(field.order, lane_order(field), strict=True):
            (old_word, old_bit), (new_word, new_bit) = (divmod(at * field.bits, 32) for at in (old, new))
            words[new_word] |= (held[old_word] >> old_bit & (1 << field.bits) - 1) << new_bit
        ordered = builder.registers("ordered", _WORDS, "uint32")
        for at, word in enumerate(words):
            builder.store(ordered, at, word)
        builder.call(
            store_global(_WORDS, "uint32"), builder.pointer(stream.stored.name), offset, ordered.at(0)
        )
    return builder.finish()
