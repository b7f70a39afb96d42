"""The kernel that puts frozen weights into lane order. No schedule has a say in it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ....hw_abstraction import load_global, store_global
from ....ir import Index, Operator
from .._points import ExpressionEmitter, fused_point
from ._fields import CHUNK_BYTES
from ._picks import lane_order
from ._stream import Stream

if TYPE_CHECKING:
    from ....ir import BuiltKernel, KernelBuilder
    from ..parts._launch import OrdinaryLaunch

_THREADS = 256
_WORDS = CHUNK_BYTES // 4


def reordering_kernel(stream: Stream, operator: Operator, launch: OrdinaryLaunch) -> BuiltKernel:
    """Each thread takes one chunk."""
    from ....ir import KernelBuilder

    field, chunks = stream.field, stream.stored.size_bytes // CHUNK_BYTES
    builder = KernelBuilder("amos_reorder", -(-chunks // _THREADS), _THREADS, launch.is_dependent)
    launch.wait(builder)
    chunk = builder.let("chunk", builder.block * _THREADS + builder.thread)
    with builder.when(chunk < chunks):
        values = (
            _stored(builder, stream, chunk)
            if field.value is None
            else _computed(builder, stream, operator, chunk)
        )
        words: list[Index] = [0] * _WORDS
        for value, place in zip(values, lane_order(field), strict=True):
            word, bit = divmod(place * field.bits, 32)
            words[word] |= (value & (1 << field.bits) - 1) << bit
        ordered = builder.registers("ordered", _WORDS, "uint32")
        for at, whole in enumerate(words):
            builder.store(ordered, at, whole)
        target = builder.pointer(stream.stored.name)
        builder.call(store_global(_WORDS, "uint32"), target, chunk * CHUNK_BYTES, ordered.at(0))
    return builder.finish()


def _stored(builder: KernelBuilder, stream: Stream, chunk: Index) -> Iterator[Index]:
    """For each position of the chunk, a word that starts with its field."""
    held, source = builder.registers("held", _WORDS, "uint32"), builder.pointer(stream.source.name)
    builder.call(load_global(_WORDS, "uint32"), held.at(0), source, chunk * CHUNK_BYTES, True)
    for place in stream.field.order:
        word, bit = divmod(place * stream.field.bits, 32)
        yield held[word] >> bit


def _computed(builder: KernelBuilder, stream: Stream, operator: Operator, chunk: Index) -> Iterator[Index]:
    """As `_stored`, of a source whose fields may lie anywhere."""
    emitter, value = ExpressionEmitter(builder, operator), stream.field.value
    assert value is not None
    for at in range(stream.chunk_elements):
        point = fused_point(builder, stream.packed_loops, chunk * stream.chunk_elements + at)
        yield emitter.value(value, point).astype("uint32")
