"""The code of a kernel of strips. Importing this imports TVM."""

from __future__ import annotations

from bisect import bisect_left
from typing import TYPE_CHECKING

from ....ir import (
    Index,
    KernelBuilder,
    Lowered,
    all_of,
)
from ._filters import Filters
from ._image import Image
from ._sums import Sums
from ._thread import Thread

if TYPE_CHECKING:
    from ._plan import StripPlan


def lower(plan: StripPlan) -> Lowered:
    builder = KernelBuilder("amos_main", plan.blocks, plan.threads, plan.launch.is_dependent)
    thread = Thread(plan, builder)
    plan.launch.wait(builder)
    filters, image, sums = Filters(thread), Image(thread), Sums(thread)
    # All the first loads are on their way before the block waits for any of them.
    for step in range(plan.strip.ahead):
        image.load(step, step)
    sums.prefetch_epilogue()
    filters.share()
    (_sliding if plan.strip.slide else _rolled if plan.strip.is_rolled else _unrolled)(
        thread, filters, image, sums
    )
    regions = {"filters": range(plan.filter_bytes), "spare": range(plan.filter_bytes, plan.shared_bytes)}
    return Lowered((builder.finish(regions, resident_blocks=plan.resident_blocks),), ())


def _unrolled(thread: Thread, filters: Filters, image: Image, sums: Sums) -> None:
    strip = thread.strip
    last_steps = {row: step for step in range(strip.steps) for row, _, _ in thread.readers(step)}
    for step in range(strip.steps):
        pixels = image.advance(step, step % strip.ahead)
        for row, filter_row, _ in thread.readers(step):
            sums.add(row, pixels, filters.row(filter_row))
            if step == last_steps[row]:
                sums.store(row, row)


def _rolled(thread: Thread, filters: Filters, image: Image, sums: Sums) -> None:
    """The code is short. Its branches are the same for all the threads."""
    strip, builder = thread.strip, thread.builder
    with builder.loop("turn", -(-strip.steps // strip.ahead), unroll=1) as turn:
        for slot in range(strip.ahead):
            step = builder.let("step", turn * strip.ahead + slot)
            pixels = image.advance(step, slot)
            for row, filter_row, reads in thread.readers(step):
                with builder.when(all_of(step < strip.steps, reads)):
                    sums.add(row, pixels, filters.row(filter_row))
    with builder.loop("row", strip.rows) as finished:
        sums.store(finished, finished)


def _sliding(thread: Thread, filters: Filters, image: Image, sums: Sums) -> None:
    """The code is that of a short strip whose middle repeats, so it wastes no product and has only one branch."""
    strip, down, slide = thread.strip, thread.strip.down, thread.strip.slide
    assert slide is not None
    ends = [row * down.stride + down.span - 1 for row in range(strip.rows)]

    def take(steps: range, turn: Index | None = None) -> None:
        for step in steps:
            pixels = image.advance(step, step % strip.ahead, turn)
            oldest = bisect_left(ends, strip.read_rows[step])
            for row, filter_row, _ in thread.readers(step):
                sums.add(row - oldest, pixels, filters.row(filter_row))
            if ends[oldest] == strip.read_rows[step]:
                sums.store(oldest, 0, turn)
                sums.slide()

    take(range(slide.steps.start))
    if strip.holds_filter:
        for filter_row in range(down.tap.extent):
            filters.row(filter_row)
    with thread.builder.loop("turn", slide.turns, unroll=1) as turn:
        take(slide.steps, turn)
    take(range(slide.steps.start + slide.turns * len(slide.steps), strip.steps))
