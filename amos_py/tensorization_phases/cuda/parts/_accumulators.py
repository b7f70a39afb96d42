"""A consumer's sums, and the instructions that add one step's product to them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ....hw_abstraction import (
    WARP_THREADS,
    Completion,
    ElementwiseMemoryAbstraction,
    TileView,
    round_words_to_tf32,
    sync,
)
from ....ir import Index, Number
from ..._expressions import rounds_on_the_way
from .._points import digits
from ._patch_reader import PatchReader

if TYPE_CHECKING:
    from ....ir import Handle, Registers
    from .._block import Block, WorkItem


class Accumulators:
    """A consumer warp's share of a tile: its sums, and the instructions that feed them."""

    can_leave_batch = True  # An awaited instruction may still run when the next step begins.

    def __init__(self, block: Block, work: WorkItem) -> None:
        self._block = block
        plan, builder = block.plan, block.builder
        schedule, self._intrinsic = plan.schedule, plan.intrinsic
        self._multiply = self._intrinsic.multiply_of(is_swapped=bool(schedule.swap))
        m, n, _ = self._intrinsic.shape
        unit_warps = plan.instruction.warps
        warp = block.consumer_warp
        self.unit = builder.let("unit", warp // unit_warps)
        self.slice, down, across = digits(self.unit, [schedule.warps_k, schedule.warps_m, schedule.warps_n])
        self.row = builder.let("unit_row", down * (schedule.frags_m * m))
        self.column = builder.let("unit_column", across * (schedule.frags_n * n))
        self.warp_rows = m // unit_warps  # a warp has so many rows of each fragment
        self.warp_row = warp % unit_warps * self.warp_rows
        self.fragment_pairs = self.warp_rows * n // (2 * WARP_THREADS)  # a thread holds its sums in pairs
        self.pairs = schedule.frags_m * schedule.frags_n * self.fragment_pairs
        held_as = "float32" if plan.operator.scales else self._intrinsic.signature.accumulator_type
        self.registers = builder.registers("sums", plan.accumulator_registers, held_as)
        self._intrinsic.fill.emit(builder, self.registers, plan.accumulator_registers)

    def first_register(self, down: Index, across: Index) -> Index:
        return (down * self._block.plan.schedule.frags_n + across) * self._intrinsic.accumulator_registers

    def pair(self, number: Index) -> list[Number]:
        """The values of the thread's sums number 2 x `number` and the next."""
        signature = self._intrinsic.signature
        if signature.sums_per_register == 1:
            return [self.registers[2 * number], self.registers[2 * number + 1]]
        half = ElementwiseMemoryAbstraction(signature.accumulate)
        return [half.value(self._block.builder, self.registers[number] >> bit) for bit in (0, half.bits)]

    def anticipate(self, step: Index) -> None:
        """Do what needs no stage. The compiler cannot put it off past the wait that follows."""

    def multiply(self, work: WorkItem, stage: Index, step: Index, pending_batches: int = 0) -> None:
        """Add the product of the two tiles in a stage; warps that split k take its instructions in turn."""
        plan, builder = self._block.plan, self._block.builder
        multiply = self._multiply
        if plan.a.patches:
            self._multiply_patches(work, stage, step)
            multiply.end(builder, pending_batches)
            return
        views = [self._view(name, stage, step) for name in "ab"]
        function = multiply.function((plan.a.tile.transposed, plan.b.tile.transposed))
        multiply.begin(builder)
        depth, warps_k = self._intrinsic.shape[2], plan.schedule.warps_k
        with builder.loop("slab", plan.depth.size // (depth * warps_k)) as slab:
            k = (slab * warps_k + self.slice) * depth
            a, b = (self._fragments(at, view, k) for at, view in enumerate(views))
            with self._products(a, self._intrinsic.loads[0].registers, b) as arguments:
                builder.call(function, *arguments)
        multiply.end(builder, pending_batches)

    def _multiply_patches(self, work: WorkItem, stage: Index, step: Index) -> None:
        """Each instruction is a batch of its own, so that the next one's fragments are made while it runs."""
        plan, builder = self._block.plan, self._block.builder
        multiply, schedule, (m, _, depth) = self._multiply, plan.schedule, self._intrinsic.shape
        layout, unit_warps = multiply.held_layout, plan.instruction.warps
        assert layout is not None

        def first_row(warp: Any, lane: Any) -> Any:
            unit_row = warp // unit_warps // schedule.warps_n % schedule.warps_m * (schedule.frags_m * m)
            return unit_row + warp % unit_warps * self.warp_rows + layout.place(self.warp_rows, lane, 0)[0]

        def first_k(warp: Any, lane: Any) -> Any:
            own_slice = warp // unit_warps // (schedule.warps_m * schedule.warps_n)
            return own_slice * depth + layout.place(self.warp_rows, lane, 0)[1]

        reader = PatchReader(self._block, work, stage, step, first_row, first_k)
        view, count = self._view("b", stage, step), schedule.frags_m * reader.registers
        for further_k in range(0, plan.depth.size, depth * schedule.warps_k):
            a = builder.registers("fragment_a", count, "uint32")
            reader.emit(a, further_k)
            if plan.a.needs_rounding:
                builder.call(round_words_to_tf32(count), a.at(0))
            b = self._fragments(1, view, self.slice * depth + further_k)
            multiply.settle(builder, a, count)
            multiply.begin(builder)
            with self._products(a, reader.registers, b) as arguments:
                multiply.emit_from_registers(builder, *arguments, plan.b.tile.transposed)
            multiply.end(builder, pending_batches=1)

    def _view(self, name: str, stage: Index, step: Index) -> TileView:
        block = self._block
        address = block.builder.let(f"stage_{name}", block.slot(name, stage, step))
        return TileView(getattr(block.plan, name).tile, address, block.lane)

    def _fragments(self, at: int, view: TileView, k: Index, only: range | None = None) -> Registers:
        """Load the unit's fragments of the first operand, or of the second; or `only` some of them."""
        plan, builder = self._block.plan, self._block.builder
        operand, load = plan.operands[at], self._intrinsic.loads[at]
        row, count = (self.column, plan.schedule.frags_n) if at else (self.row, plan.schedule.frags_m)
        if only:
            row, count = row + only.start * self._intrinsic.shape[at], len(only)
        fragments = builder.registers(f"fragment_{load.side}", count * load.registers, load.register_type)
        load.emit(builder, fragments, view, row, k, count)
        if operand.needs_rounding and operand.uses_cp_async:  # cp.async could not round
            builder.call(round_words_to_tf32(count * load.registers), fragments.at(0))
        return fragments

    @contextmanager
    def _products(
        self, a: Registers, a_registers: int, b: Registers, into: tuple[Registers, int] | None = None
    ) -> Iterator[tuple[Handle, Handle, Handle]]:
        """Loop over the pairs of fragments, and give each pair behind its sums.

        `into` are other sums than the unit's own, and how many fragments they have along the rows.
        """
        builder, schedule = self._block.builder, self._block.plan.schedule
        sums, frags_m = into or (self.registers, schedule.frags_m)
        with (
            builder.loop("down", frags_m) as down,
            builder.loop("across", schedule.frags_n) as across,
        ):
            yield (
                sums.at(self.first_register(down, across)),
                a.at(down * a_registers),
                b.at(across * self._intrinsic.loads[1].registers),
            )

    def finish(self) -> None:
        plan, builder = self._block.plan, self._block.builder
        self._multiply.finish(builder, self.registers, plan.accumulator_registers)
        stores_parts_of_words = (
            plan.store.mode == "direct" and plan.store.vector * plan.operator.output.bits < 32
        )
        is_awaited = plan.instruction.completion is Completion.AWAITED
        # ptxas 13.0 joins two conversions of single sums into one, and may put that before the wait for their wgmma.
        if is_awaited and (stores_parts_of_words or rounds_on_the_way(plan.operator.epilogue)):
            builder.call(sync.KEEP_ORDER)
