"""On Hopper the producers may give the registers that they do not need to the consumers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ....hw_abstraction import WARP_THREADS, Completion, Device, Instruction, register_limit, sync
from ....space import ParamGenerator
from .._constraints import SpaceBuilder, require
from .._resources import Resources
from ._part import LaterKnob, Part

if TYPE_CHECKING:
    from .._block import Block
    from .._plan import Plan
    from .._planner import Planner

_GROUP_WARPS = 4  # So many warps change their registers together.
_STEP = 8
_FEWEST_KEPT, _MOST_TAKEN = 32, 240
_TIGHT_REGISTERS = 16  # The estimate is rough, so a thread this near its limit may well spill.


class Registers(Part):
    later_knobs = {"registers": LaterKnob(version=3, implied="even")}

    def knobs(self, planner: Planner) -> Iterator[ParamGenerator]:
        yield ParamGenerator("registers", ("even", "moved") if planner.device.has_tma else ("even",))

    def constrain(self, space: SpaceBuilder) -> None:
        def can_move(consumers: int, producers: int, registers: str) -> bool:
            return registers == "even" or (producers > 0 and consumers % _GROUP_WARPS == 0)

        space.rule(
            "registers move from whole warpgroups of producers to those of consumers",
            ("consumers", "producers", "registers"),
            can_move,
        )

    def plan(self, plan: Plan) -> None:
        if plan.schedule.registers == "moved":
            plan.threads += -plan.schedule.producers % _GROUP_WARPS * WARP_THREADS

    def claim(self, plan: Plan, resources: Resources) -> None:
        """This comes after every claim of registers. The block is launched with all that its SM has."""
        if plan.schedule.registers == "even":
            return
        even = register_limit(plan.device, plan.threads)
        needed = Resources(resources.multiplying_registers).registers
        kept = _FEWEST_KEPT
        if resources.loading_registers:
            kept = -(-(Resources(resources.loading_registers).registers + _TIGHT_REGISTERS) // _STEP) * _STEP
        taken = _share(plan.device, plan.crews * plan.consumer_warps, plan.threads // WARP_THREADS, kept)
        require(needed + _TIGHT_REGISTERS > even, "the consumers have enough registers anyway")
        # ptxas refuses an instruction that needs more registers than the launch has, whatever comes later.
        require(
            Resources(plan.intrinsic.accumulator_registers).registers <= even, "the instruction is too wide"
        )
        require(kept < even < taken and needed <= taken, "a thread needs too many registers")
        resources.launched_registers, plan.register_shares = even, RegisterShares(kept, taken, taken - needed)

    def summary(self, plan: Plan) -> dict[str, str]:
        return {"registers": plan.schedule.registers}


class RegisterShares(NamedTuple):
    """A producer's registers and a consumer's. Zeros leave each thread what it was launched with."""

    kept: int = 0
    taken: int = 0
    spare: int = 0  # A consumer has so many more than its estimate.

    def give(self, block: Block) -> None:
        if self.kept:
            block.builder.call(sync.set_registers(self.kept, grows=False))

    def take(self, block: Block) -> None:
        if self.taken:
            block.builder.call(sync.set_registers(self.taken, grows=True))


def may_hold(
    device: Device, instruction: Instruction, count: int, warps: int, registers: str = "moved"
) -> bool:
    """Whether so many consumer warps can have `count` registers each for multiplying, in the best case."""
    needed, least_producers = Resources(count), instruction.completion is Completion.AWAITED
    if registers == "moved" and needed.registers <= _most_moved_registers(device, warps):
        return True
    return needed.fits_registers(device, (warps + least_producers) * WARP_THREADS)


def _most_moved_registers(device: Device, consumer_warps: int) -> int:
    """No consumer among so many can get more registers from its producers than this."""
    if not device.has_tma or consumer_warps % _GROUP_WARPS:
        return 0
    return _share(device, consumer_warps, consumer_warps + _GROUP_WARPS, _FEWEST_KEPT)


def _share(device: Device, consumer_warps: int, warps: int, kept: int) -> int:
    left = register_limit(device, warps * WARP_THREADS) * warps - kept * (warps - consumer_warps)
    return min(left // consumer_warps // _STEP * _STEP, _MOST_TAKEN)
