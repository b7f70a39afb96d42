"""A whole product of one unit, with mma.sync or wgmma. The sums of one can become the first operand of the next."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from .._abstraction import TileView
from .._dag import Intrinsic
from .._instruction import Place
from .._machine import Engine
from ._mma import MAX_WARP_ROWS, MMALoadMatrix, MMASync
from ._synchronization import KEEP_ORDER, commit, wait
from ._wgmma import WGMMAAsync

if TYPE_CHECKING:
    from ...ir import Index, KernelBuilder, Registers


@dataclass(frozen=True)
class UnitProduct:
    """It multiplies `frags_m` fragments of rows by `columns` columns, over `depth` terms.

    A warp has 16 rows of each fragment. Its sums lie fragment by fragment, and then core by core, a pair to a lane.
    A first operand in registers has the same order, with each pair in one register.
    """

    intrinsic: Intrinsic
    frags_m: int
    columns: int
    depth: int
    converts_singly: bool  # Some of its sums are narrowed one by one, and not in pairs.

    @staticmethod
    def suits(intrinsic: Intrinsic) -> bool:
        signature, warps = intrinsic.signature, intrinsic.instruction.warps
        is_known = isinstance(intrinsic.multiply, MMASync | WGMMAAsync) and intrinsic.dag.transposes
        has_form = signature.bits == 16 and signature.accumulate == "fp32"
        return is_known and has_form and signature.shape[0] == warps * MAX_WARP_ROWS

    @property
    def sum_registers(self) -> int:
        return self.frags_m * self.columns // 2

    @property
    def held_registers(self) -> int:
        """A first operand takes so many."""
        return self.frags_m * self.depth // 4

    def hold(self, builder: KernelBuilder, view: TileView, warp_row: Index) -> Registers:
        """Load a warp's rows of the first operand."""
        (m, n, k), signature = self.intrinsic.shape, self.intrinsic.signature
        load = MMALoadMatrix(replace(signature, shape=(MAX_WARP_ROWS, n, k)), "a")
        held = builder.registers("held", self.held_registers, "uint32")
        with builder.loop("down", self.frags_m) as down, builder.loop("slab", self.depth // k) as slab:
            fragment = builder.registers("fragment", load.registers, "uint32")
            load.emit(builder, fragment, view, warp_row + down * m, slab * k, 1)
            with builder.loop("word", load.registers) as word:
                builder.store(held, self._first_held(down, slab) + word, fragment[word])
        return held

    def start(
        self,
        builder: KernelBuilder,
        sums: Registers,
        first: Registers | tuple[TileView, Index],
        second: TileView,
        overwrites: bool = False,
    ) -> None:
        """`first` is in registers, or is a tile and the unit's first row in it. The sums are due after `wait`."""
        multiply, slabs = self._multiply, self.depth // self.intrinsic.shape[2]
        if overwrites and not isinstance(multiply, WGMMAAsync):
            self.intrinsic.fill.emit(builder, sums, self.sum_registers)
        multiply.begin(builder)
        self._slab(builder, sums, first, second, 0, overwrites)
        if slabs > 1:
            with builder.loop("slab", slabs - 1) as slab:
                self._slab(builder, sums, first, second, slab + 1, False)
        if isinstance(multiply, WGMMAAsync):
            builder.call(commit(Engine.WGMMA))

    def wait(self, builder: KernelBuilder, pending_products: int = 0) -> None:
        """All but the last so many products that the unit has started are then done."""
        if isinstance(self._multiply, WGMMAAsync):
            builder.call(wait(Engine.WGMMA, pending_products))
            if self.converts_singly:
                builder.call(KEEP_ORDER)

    def settle(self, builder: KernelBuilder, registers: Registers, count: int) -> None:
        """The compiler moves no use of these registers past this point, into the time when a product has them."""
        self._multiply.settle(builder, registers, count)

    @property
    def _multiply(self) -> MMASync | WGMMAAsync:
        multiply = self.intrinsic.multiply
        assert isinstance(multiply, MMASync | WGMMAAsync)
        return multiply

    def _first_held(self, down: Index, slab: Index) -> Index:
        return down * (self.depth // 4) + slab * (self.intrinsic.shape[2] // 4)

    def _slab(
        self,
        builder: KernelBuilder,
        sums: Registers,
        first: Registers | tuple[TileView, Index],
        second: TileView,
        slab: Index,
        overwrites: bool,
    ) -> None:
        intrinsic, multiply = self.intrinsic, self._multiply
        (load_a, load_b), k = intrinsic.loads, slab * intrinsic.shape[2]
        frags_n = self.columns // intrinsic.shape[1]
        if isinstance(first, tuple):
            a = builder.registers("fragment_a", self.frags_m * load_a.registers, load_a.register_type)
            load_a.emit(builder, a, *first, k, self.frags_m)
        b = builder.registers("fragment_b", frags_n * load_b.registers, load_b.register_type)
        load_b.emit(builder, b, second, 0, k, frags_n)
        transposed = (isinstance(first, tuple) and first[0].tile.transposed, second.tile.transposed)
        if isinstance(multiply, WGMMAAsync):
            place = Place.SHARED if isinstance(first, tuple) else Place.REGISTERS
            function = multiply.variant(place, transposed, overwrites)
        else:
            function = multiply.function(transposed)
        with builder.loop("across", frags_n) as across, builder.loop("down", self.frags_m) as down:
            own = sums.at((down * frags_n + across) * intrinsic.accumulator_registers)
            left = (
                a.at(down * load_a.registers)
                if isinstance(first, tuple)
                else first.at(self._first_held(down, slab))
            )
            builder.call(function, own, left, b.at(across * load_b.registers))
