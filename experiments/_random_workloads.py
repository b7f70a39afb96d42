"""Seeded random workloads, over every operator, layout, epilogue and type."""

import contextlib
import random
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from amos_py import InputError
from amos_py.core._dtypes import TYPES
from amos_py.ir._types import ACCUMULATORS, OUTPUT_TYPES, choose_types
from amos_py.operators._epilogue import EPILOGUE_STEPS
from amos_py.operators._library import DEFINITIONS
from amos_py.operators._library._definition import Choice
from amos_py.operators._library._quantised import QUANTISATION_KEYS
from amos_py.operators._workload import read_workload
from amos_py.tasks._options import Fixes

# These come with the quantised workloads, and so do the keys and the step that only those have.
OTHER_8_BIT_DTYPES = ("e5m2", "u8s8", "e4m3e5m2", "s8u8", "e5m2e4m3", "uint8")

# For each size of each operator, the most that it is in a small workload and in a large one.
_CHANNELS = {"c": (16, 128), "k": (16, 128)}
_IMAGE = {"n": (2, 8), "h": (7, 56), "w": (7, 56), "r": (3, 3), "s": (3, 4)}
_VOLUME = {"n": (1, 2), "d": (3, 8), "h": (3, 24), "w": (4, 24), "t": (2, 3), "r": (2, 3), "s": (2, 3)}
_SIZES: dict[str, dict[str, tuple[int, int]]] = {
    "dense": {"m": (140, 4096), "n": (140, 2048), "k": (300, 768)},
    "batch_matmul": {"b": (4, 24), "m": (70, 512), "n": (40, 512), "k": (90, 256)},
    "gemv": {"m": (140, 32768), "k": (300, 1024)},
    "grouped_dense": {"g": (4, 16), "m": (40, 2048), "n": (20, 256), "k": (40, 256)},
    "einsum": {"a": (3, 16), "b": (2, 4), "i": (20, 512), "j": (30, 256), "k": (40, 128)},
    "conv1d": {"n": (2, 16), "w": (20, 2048), "s": (4, 7), **_CHANNELS},
    "conv2d": _IMAGE | _CHANNELS,
    "conv3d": _VOLUME | _CHANNELS,
    "depthwise_conv2d": _IMAGE | {"c": (8, 128), "multiplier": (2, 2)},
    "conv2d_transpose": _IMAGE | _CHANNELS | {"h": (4, 28), "w": (4, 28), "s": (4, 4)},
    "conv3d_transpose": _VOLUME | _CHANNELS | {"d": (2, 6), "h": (3, 12), "w": (3, 12), "s": (3, 4)},
    "capsule_conv2d": _IMAGE | {"c": (16, 64), "k": (8, 32), "capsules": (4, 8)},
    "batched_conv2d": _IMAGE | _CHANNELS,
    "mean": {"m": (70, 32768), "k": (300, 1024)},
    "variance": {"m": (70, 32768), "k": (300, 1024)},
    "scan": {"m": (40, 4096), "k": (90, 768)},
    "attention": {
        "b": (2, 4),
        "kv_h": (2, 4),
        "q": (140, 1024),
        "kv": (200, 2048),
        "d": (64, 256),
        "dv": (64, 256),
    },
    "gated_dense": {"m": (140, 2048), "n": (140, 2048), "k": (200, 768)},
}
# Those that users bring most, and that reach the most parts of a kernel, have a second turn.
OPERATORS = (*(name for name, each in DEFINITIONS.items() if not each.is_chain), "dense", "conv2d")
CHAINS = ("attention", "gated_dense", "attention")
_FUSED_DTYPES = ("fp16", "bf16") * 6  # A chain in any other type runs as several kernels.
GPU_DTYPES = (
    "fp16",
    "fp16",
    *(dtype for dtype in ACCUMULATORS if dtype not in ("fp32", *OTHER_8_BIT_DTYPES)),
)
_EINSUMS = (("aibk", "kbj", "jai"), ("aik", "abjk", "abij"), ("kia", "bjk", "abij"), ("abik", "jbk", "aji"))
_STEPS = {
    "stride": (1, 1, 2, 3),
    "pad": (0, 1, 1, 2),
    "extra_pad": (0, 0, 0, 1, -1),
    "dilation": (1, 1, 2),
    "output_pad": (0, 0, 1),
    "causal": (0, 1),
    "window": (0, 0, 0, 7, 100),
    "softcap": (0, 0, 0, 20),
    "lengths": (0, 0, 1),
}

SMALL_STYLES = ("tiny", "ragged", "ragged", "prime", "aligned", "aligned")
LARGE_STYLES = ("large", "large", "large", "large-ragged")
# Random schedules mostly pack their operands, and seldom reach the parts that need TMA or many tiles.
_UNPACKED: Fixes = {"inline_a": 1, "inline_b": 1}
_RARE_PARTS: tuple[Fixes, ...] = (
    {"persistent": 1},
    {"keep": ("a", "b")},
    {"multicast": ("a2", "b2", "a4", "b4", "ab2")},
    {"store": "tma"},
    {"halo": 1},
    {"patch": 1},
    {"crews": 2},
    {"registers": "moved"},
    {"tail_split": (2, 3, 4)},
    {"producers": 1, **_UNPACKED},
)
_RARE_PARTS_OF_CHAINS: tuple[Fixes, ...] = (
    {"turns": 1},
    {"overlap": (1, 2)},
    {"persistent": 1},
    {"meeting": ("cluster", "scratch")},
    {"pair": 1},
    {"store": "tma"},
)

Result = TypeVar("Result")


@dataclass(frozen=True)
class Case:
    workload: str
    dtype: str
    accumulate: str
    out_dtype: str
    style: str
    wishes: tuple[Fixes, ...]
    frozen: bool = False

    @property
    def arguments(self) -> tuple[str, str, str, str]:
        """Of `parse_workload`."""
        return self.workload, self.dtype, self.accumulate, self.out_dtype

    def traits(self) -> dict[str, tuple[str, ...]]:
        workload = read_workload(self.workload)
        return {
            "operator": (workload.kind,),
            "sizes": (self.style,),
            "dtype": (self.dtype,),
            "out_dtype": (self.out_dtype,),
            "tensor_layout": (workload.keys.get("layout", "fixed"),),
            "epilogue": workload.epilogue or ("none",),
        }

    def narrowed(self, use: Callable[[Fixes], Result]) -> Result:
        """With the first wish that its space can grant, or else with none."""
        for wish in self.wishes:
            with contextlib.suppress(InputError):
                return use(wish)
        return use({})

    def command(self, device: str, schedule: Mapping[str, object]) -> str:
        """That checks one schedule again."""
        types = ["--dtype", self.dtype, "--accumulate", self.accumulate, "--out-dtype", self.out_dtype]
        fixes = [f"--fix={knob}={value}" for knob, value in schedule.items()]
        return shlex.join(["amos", "check", self.workload, *types, "--device", device, *fixes])


def draw_case(
    number: int,
    styles: Sequence[str],
    seed: int = 0,
    dtypes: Sequence[str] = GPU_DTYPES,
    operators: Sequence[str] = OPERATORS,
) -> Case:
    """The operators take turns."""
    rng = random.Random(f"{seed} {number}")
    definition, style = DEFINITIONS[operators[number % len(operators)]], rng.choice(styles)
    if not (suitable := [name for name in dtypes if TYPES[name].is_float or not definition.floats_only]):
        return draw_case(number + 1, styles, seed, dtypes, operators)
    dtype = rng.choice([*suitable, *_FUSED_DTYPES * definition.is_chain])
    accumulators = ACCUMULATORS[dtype][:1] if definition.is_chain else ACCUMULATORS[dtype]
    outputs = [name for name in OUTPUT_TYPES if TYPES[name].is_float or not TYPES[dtype].is_float]
    outputs = [name for name in outputs if name != "fp8" or name in dtypes]  # The CPU has none.
    types = choose_types(dtype, rng.choice(accumulators), rng.choice([None, rng.choice(outputs)]))
    steps = [
        name
        for name, step in EPILOGUE_STEPS.items()
        if (TYPES[types.output].is_float or not step.floats_only) and not step.int8_only
    ]
    epilogue = "+".join(rng.sample(steps, rng.choice([0, 0, 1, 2, 3]))) or "none"
    rare_parts = rng.sample(_RARE_PARTS, rng.choice([0, 2, 3]) if style in ("aligned", *LARGE_STYLES) else 0)
    wishes = (*rare_parts, *[_UNPACKED] * rng.randint(0, 1))
    if definition.is_chain:
        wishes = tuple(rng.sample(_RARE_PARTS_OF_CHAINS, rng.choice([0, 2, 3])))
    while True:
        keys = {**_draw_keys(rng, definition.name, style, dtype), "epilogue": epilogue}
        text = f"{definition.name}:" + ",".join(f"{key}={value}" for key, value in keys.items())
        with contextlib.suppress(InputError):  # such as a filter that is larger than its image
            return Case(read_workload(text).name, dtype, types.accumulate, types.output, style, wishes)


def _draw_keys(rng: random.Random, operator: str, style: str, dtype: str) -> dict[str, object]:
    is_large = style in LARGE_STYLES
    sizes = {name: _draw_size(rng, most[is_large], style) for name, most in _SIZES[operator].items()}
    keys: dict[str, object] = dict(sizes)
    for key in DEFINITIONS[operator].keys:
        if isinstance(key, Choice) and key not in QUANTISATION_KEYS:
            keys[key.name] = rng.choice(key.words if key.name != "combine" or dtype == "bin1" else ["and"])
        elif key.name in _STEPS:
            values = [str(rng.choice(_STEPS[key.name])) for _ in range(getattr(key, "axes", 0) or 1)]
            keys[key.name] = rng.choice([values[0], "x".join(values)])
        elif key.name == "groups":
            groups = rng.choice([1, 1, 1, 2, 3, 4])
            keys |= {"groups": groups, **{name: -(-sizes[name] // groups) * groups for name in _CHANNELS}}
    if operator == "attention":
        keys |= {"h": sizes["kv_h"] * rng.choice([1, 1, 2, 3]), "q": rng.choice([sizes["q"], sizes["q"], 1])}
        keys |= {"mask": rng.choice(["none", "none", keys["mask"]])}
        keys |= {"q": sizes["kv"], "dv": sizes["d"]} if keys["layout"] == "packed" else {}
        keys |= rng.choice([{}, {}, {"scale": 1}, {"scale": 0.03}])
    if operator == "einsum":
        keys |= dict(zip(("lhs", "rhs", "out"), rng.choice(_EINSUMS), strict=True))
    return keys


def _draw_size(rng: random.Random, most: int, style: str) -> int:
    if style == "tiny":
        return rng.randint(1, min(most, 3))
    if style == "prime":
        primes = [size for size in range(2, most + 1) if all(size % lower for lower in range(2, size))]
        return rng.choice(primes or [1])
    size = rng.randint(most // 4 + 1 if style in LARGE_STYLES else 1, most)
    if style in ("aligned", "large") and most >= 16:
        unit = min(most // 4, 256) if style == "large" and most >= 64 else 16
        return -(-size // unit) * unit
    return size
