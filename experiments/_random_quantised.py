"""Seeded random workloads with quantised weights, scales, the other 8-bit types, and users' own formats."""

import random
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import _own_formats
from _random_workloads import CHAINS, GPU_DTYPES, OPERATORS, OTHER_8_BIT_DTYPES, Case, draw_case

from amos_py.ir import is_float8
from amos_py.operators import check_workload, is_user_workload, read_workload, user_operator
from amos_py.tasks._options import Fixes

_QUANTISED_PERIOD = 7  # On a GPU, one in so many workloads is quantised.
_GROUPS = (16, 32, 64, 96, 128, 128, 256, 24)
_STREAM: Fixes = {"swap": 1, "patch": 1}
_SCALED_DTYPES = ("fp8", "fp8", "fp8", "int8", "int8", *OTHER_8_BIT_DTYPES)


@dataclass(frozen=True)
class QuantisedCase(Case):
    kind: str = ""

    def command(self, device: str, schedule: Mapping[str, object]) -> str:
        flags = ["--frozen"] * self.frozen + ["--load", _own_formats.__file__] * is_user_workload(
            self.workload
        )
        return f"{super().command(device, schedule)} {shlex.join(flags)}".strip()

    def traits(self) -> dict[str, tuple[str, ...]]:
        return {"quantised": (self.kind + ", frozen" * self.frozen,), "dtype": (self.dtype,)}


def draw_gpu_case(number: int, styles: Sequence[str], seed: int = 0) -> Case:
    """Quantised workloads come between the others, which keep all their turns."""
    quantised_count, place = divmod(number + 1, _QUANTISED_PERIOD)
    if place == 0:
        return draw_quantised_case(quantised_count - 1, styles, seed)
    return draw_case(number - quantised_count, styles, seed, GPU_DTYPES, (*OPERATORS, *CHAINS))


def draw_quantised_case(number: int, styles: Sequence[str], seed: int = 0) -> QuantisedCase:
    """The kinds take turns. Each starts from a plain case, whose sizes, epilogue and wishes it keeps."""
    rng = random.Random(f"quantised {seed} {number}")
    turn, at = divmod(number, len(_KINDS))
    own_turn = turn * _KINDS.count(_KINDS[at]) + _KINDS[:at].count(_KINDS[at])

    def plain(dtype: str, operator: str | None = "dense") -> QuantisedCase:
        while True:
            case = draw_case(rng.randrange(1 << 30), styles, seed, [dtype])
            if operator in (None, read_workload(case.workload).kind):
                return replace(QuantisedCase(**vars(case)), frozen=rng.random() < 0.5)

    case = _KINDS[at](plain, own_turn, rng)
    if is_float8(case.dtype) and rng.random() < 0.3:  # Hopper takes this instruction only on request.
        return replace(case, wishes=({"intrinsic": f"mma_{case.dtype}_fp32"},))
    return case


Plain = Callable[..., QuantisedCase]


def _dense(case: QuantisedCase, keys: Mapping[str, object], out_dtype: str | None) -> QuantisedCase:
    plain = read_workload(case.workload)
    keys = {
        **{name: plain.keys[name] for name in "mnk"},
        "epilogue": "+".join(plain.epilogue) or "none",
        **keys,
    }
    text = "dense:" + ",".join(f"{key}={value}" for key, value in keys.items())
    name, types = check_workload(text, case.dtype, None, out_dtype)
    return replace(case, workload=name, accumulate=types.accumulate, out_dtype=types.output)


def _mostly_streamed(case: QuantisedCase, rng: random.Random) -> QuantisedCase:
    """Few random schedules take a stream unless they must."""
    if rng.random() < 0.15:
        return case
    return replace(case, wishes=(*({**wish, **_STREAM} for wish in case.wishes), _STREAM))


def _rounded_up(case: Case, unit: int) -> int:
    return -(-read_workload(case.workload).keys["k"] // unit) * unit


def _narrow_weights(plain: Plain, turn: int, rng: random.Random) -> QuantisedCase:
    weights, case = ("int4", "int8", "int4", "fp8")[turn % 4], plain(rng.choice(["fp16", "bf16"]))
    k = _rounded_up(case, rng.choice([1, 32, 32, 64, 128]))
    keys = {"k": k, "weights": weights, "group": rng.choice([*_GROUPS, k]), "zeros": rng.randint(0, 1)}
    return _mostly_streamed(replace(_dense(case, keys, case.out_dtype), kind=f"weights={weights}"), rng)


def _scaled(plain: Plain, turn: int, rng: random.Random) -> QuantisedCase:
    scaling, case = ("block", "row", "block")[turn % 3], plain(rng.choice(_SCALED_DTYPES))
    out_dtype = None if case.out_dtype.startswith("int") else case.out_dtype
    return replace(_dense(case, {"scaling": scaling}, out_dtype), kind=f"scaling={scaling}")


def _other_type(plain: Plain, turn: int, rng: random.Random) -> QuantisedCase:
    case = plain(OTHER_8_BIT_DTYPES[turn % len(OTHER_8_BIT_DTYPES)], None)
    return replace(case, kind="plain", frozen=False)


def _requantised(plain: Plain, turn: int, rng: random.Random) -> QuantisedCase:
    case = plain(("int8", "u8s8")[turn % 2])
    epilogue = rng.choice(["requantise", "bias+requantise", "bias+relu+requantise"])
    return replace(_dense(case, {"epilogue": epilogue}, "int8"), kind="requantise")


def _own_format(plain: Plain, turn: int, rng: random.Random) -> QuantisedCase:
    name, own = list(_own_formats.FORMATS.items())[turn % len(_own_formats.FORMATS)]
    case = plain(own.dtype)
    keys, k = read_workload(case.workload).keys, _rounded_up(case, _own_formats.K_UNIT * rng.choice([1, 4]))
    workload = f"{name}:m={keys['m']},n={keys['n']},k={k}"
    operator = user_operator(workload, own.dtype)
    case = replace(
        case, workload=workload, accumulate=operator.accumulate, out_dtype=operator.output.dtype, kind=name
    )
    case = replace(case, frozen=case.frozen or own.needs_freezing)
    return _mostly_streamed(case, rng) if own.stream else case


_KINDS = (*(_narrow_weights, _own_format, _scaled, _other_type) * 2, _narrow_weights, _requantised)
