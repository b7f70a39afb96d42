"""Small plans for the tests."""

import random
from dataclasses import replace

from amos_py.hw_abstraction._devices import MODELS
from amos_py.operators import parse_workload
from amos_py.tensorization_phases import CUDAScheduleGenerator

H100 = MODELS["h100"]
# On two SMs a few tiles are already several waves, which persistent blocks and rasters need.
TWO_SMS = replace(H100, sm_count=2, blocks_per_sm=1)


def generator_for(workload, dtype="fp16", device=H100, accumulate=None, out_dtype=None, **knobs):
    operator = (
        parse_workload(workload, dtype, accumulate, out_dtype) if isinstance(workload, str) else workload
    )
    fixed = {name: value if isinstance(value, list) else [value] for name, value in knobs.items()}
    return CUDAScheduleGenerator(operator, device, fixed=fixed)


def plainest_plan(workload, *arguments, **knobs):
    """Every knob that is not named takes its first valid choice."""
    generator = generator_for(workload, *arguments, **knobs)
    return generator.plan(next(generator.space.solutions()))


def quick_plan(generator, rng: random.Random, pinned=None, draws=6):
    """A random plan; of a few draws, the one with the least to emulate."""
    plans = [generator.plan(generator.space.sample(rng, pinned)) for _ in range(draws)]
    return min(plans, key=_emulated_work)


def _emulated_work(plan):
    """A kernel of strips has no tiles along k."""
    return plan.tiles * (plan.depth.tiles if hasattr(plan, "depth") else plan.steps) * plan.threads
