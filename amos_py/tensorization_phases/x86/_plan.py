"""A plan for the CPU: the parts of one schedule, and the program that they make together."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ...core import cached_property
from ...hw_abstraction import BASE_FLAGS, X86Intrinsic, llvm_feature
from ...ir import X86_ARCH, Operator, Program, Scratch, with_derived_buffers
from ..mapping._applier import VirtualMapping, require
from ..mapping._axis import volume
from ._demand import Demand
from ._emitter import LEAST_ZERO_BYTES, ZEROS
from .parts._blocks import Blocks
from .parts._columns import Columns
from .parts._depth import Depth
from .parts._earlier_sums import EarlierSums
from .parts._part import Part
from .parts._rows import Rows
from .parts._store import Store
from .parts._tiling import Tiling

if TYPE_CHECKING:
    from ...ir import HostBuilder, HostLowered

_MOST_BUFFER_CACHES = 8  # A thread's buffers may fill its second cache so many times.


@dataclass(frozen=True, eq=False)
class X86Plan:
    tiling: Tiling
    earlier_sums: EarlierSums
    rows: Rows
    columns: Columns
    blocks: Blocks
    depth: Depth
    store: Store
    is_emulated: bool = False  # The instruction's twin stands in for it, so AVX2 is enough to run it.

    def __post_init__(self) -> None:
        blocks, most_bytes = self.blocks, _MOST_BUFFER_CACHES * self.tiling.processor.l2_bytes
        buffers = (
            (blocks.most_tiles, blocks.most_tiles * self.rows.buffer_bytes_per_tile),
            (blocks.most_panels, blocks.most_panels * self.columns.panel_bytes * (not self.columns.is_whole)),
            (blocks.most_tiles * blocks.most_panels, self.depth.buffer_bytes(self)),
        )
        require(
            all(count == 1 or size <= most_bytes for count, size in buffers), "a block's buffer is too large"
        )
        is_next_panel_there = self.columns.is_whole and self.columns.panels > 1
        require(is_next_panel_there or not self.depth.prefetches, "no packed panel follows")

    @property
    def operator(self) -> Operator:
        return self.tiling.operator

    @property
    def intrinsic(self) -> X86Intrinsic:
        return self.tiling.intrinsic

    @property
    def mapping(self) -> VirtualMapping:
        return self.tiling.mapping

    @cached_property
    def tiles(self) -> int:
        return volume(self.tiling.batch) * self.tiling.rows.count * self.tiling.columns.count

    @cached_property
    def demand(self) -> Demand:
        demand = Demand(self.tiling.processor)
        for part in self._parts:
            part.demand(self, demand)
        return demand

    def twin(self) -> X86Plan:
        return replace(self, is_emulated=True)

    def builder(self, name: str) -> HostBuilder:
        from ...ir import HostBuilder

        return HostBuilder(name, 64 if "avx512f" in self._flags else 32)

    def lower(self) -> HostLowered:
        from ...ir import HostLowered

        builders = [builder for part in self._parts for builder in part.earlier_functions(self)]
        functions = tuple(builder.finish() for builder in (*builders, self._main_function()))
        scratch = [buffer for part in self._parts for buffer in part.scratch(self)]
        if any(ZEROS in each.launch.arguments for each in functions):
            scratch.append(Scratch(ZEROS, max(LEAST_ZERO_BYTES, self.rows.zero_bytes), zeroed=True))
        return HostLowered(functions, tuple(scratch))

    def build(self) -> Program:
        operator, lowered, flags = self.operator, self.lower(), self._flags
        source = lowered.llvm_source([llvm_feature(flag) for flag in flags])
        launches = tuple(each.launch for each in lowered.kernels)
        arch = "+".join([X86_ARCH, "avx2", *flags])
        return Program(
            source,
            arch,
            operator.inputs,
            operator.output,
            lowered.scratch,
            launches,
            self._constants(lowered),
        )

    def parts(self) -> dict[str, str]:
        """How each job is done, in a word."""
        return {job: way for part in self._parts for job, way in part.summary().items()}

    def describe_mapping(self) -> str:
        tiling = self.tiling
        cuts = {"rows": tiling.rows, "columns": tiling.columns, "k": tiling.depth}
        lines = [f"{self.mapping.name} on {self.intrinsic.name}; {tiling.lanes} on the lanes"]
        if tiling.batch:
            lines.append("batch: " + ", ".join(f"({loop.name}:{loop.extent})" for loop in tiling.batch))
        return "\n".join(lines + [f"{name}: {cut.describe()}" for name, cut in cuts.items()])

    def describe(self) -> str:
        tiling, blocks = self.tiling, self.blocks
        lines = [
            f"tile: {tiling.rows.size} x {tiling.columns.size}, of {self.intrinsic.name}",
            f"blocks: {blocks.count} of up to {blocks.most_tiles} x {blocks.most_panels} tiles",
            f"threads: {blocks.threads}",
            f"main loop: steps {tiling.depth.count}, unrolled {self.depth.unroll}, blocks of k {self.depth.blocks}",
        ]
        return "\n".join(lines + [f"{job}: {way}" for job, way in self.parts().items()])

    @property
    def _flags(self) -> list[str]:
        """Those that it needs beyond what every kernel may use."""
        return (
            [] if self.is_emulated else [flag for flag in self.intrinsic.dag.flags if flag not in BASE_FLAGS]
        )

    @property
    def _parts(self) -> tuple[Part, ...]:
        return self.tiling, self.earlier_sums, self.rows, self.columns, self.blocks, self.depth, self.store

    def _main_function(self) -> HostBuilder:
        builder = self.builder("multiply")
        with (
            builder.parallel(self.blocks.threads) as thread,
            self.intrinsic.in_use(builder, self.is_emulated),
            self.blocks.each(builder, thread) as block,
        ):
            self.rows.pack_block(self, block)
            self.columns.pack_block(self, block)
            with builder.loop("part", self.depth.blocks) as part:
                for tile in self.blocks.tiles(block):
                    for sums in self.depth.multiply(self, tile, part):
                        self.store.emit(tile, sums)
        return builder

    def _constants(self, lowered: HostLowered) -> tuple[str, ...]:
        names = [tensor.name for tensor in self.operator.frozen_inputs]
        names += [buffer.name for buffer in lowered.scratch if names and buffer.zeroed]
        return with_derived_buffers(names, [each.launch for each in lowered.kernels[:-1]], lowered.scratch)
