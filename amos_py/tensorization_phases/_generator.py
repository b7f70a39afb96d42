"""Schedule generators describe a space, and turn its points into plans. Any strategy can search it."""

from __future__ import annotations

import copy
import difflib
import random
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from ..core import InputError
from ..hw_abstraction import Machine
from ..ir import Operator
from ..space import ParamGenerator, Space, Value
from ._target import Target
from .mapping._mapping import MappingGenerator
from .mapping._match import match

_DRAWS_BEFORE_EMPTY = 4  # One draw can fail where the fixed knobs leave few points.


def has_a_point(space: Space) -> bool:
    rng = random.Random(0)
    return any(space.sample(rng) is not None for _ in range(_DRAWS_BEFORE_EMPTY))


def require_a_point(operator: Operator, space: Space, is_narrowed: bool = True) -> None:
    if not has_a_point(space):
        reason = space.rejections.most_common(1)[0][0]
        mend = "fix fewer knobs" if is_narrowed else "try another --intrinsic"
        raise InputError(f"no schedule is left for {operator.name}, mostly because {reason}; {mend}")


class ScheduleGenerator(Target):
    """Matching and mapping are the same on every machine. `fixed` narrows the knobs that it names."""

    def __init__(
        self,
        operator: Operator,
        device: Machine,
        intrinsic: str | None = None,
        rule: str = "all",
        strict: bool = False,
        fixed: Mapping[str, Sequence[Value]] | None = None,
    ) -> None:
        if maxima := [each.result.name for each in operator.earlier if each.reducer == "max"]:
            raise InputError(
                f"{operator.name} takes the maximum {maxima[0]!r}, which only a GPU's chains of kernels can; "
                "tune it for a GPU"
            )
        intrinsics = match(operator, device, intrinsic, (fixed or {}).get("intrinsic", ()))
        pairs = MappingGenerator(operator, intrinsics, rule, strict).pairs()
        if not pairs:
            mend = "drop --strict" if strict else "use --rule all"
            raise InputError(f"{operator.name} has no mapping under these rules; {mend}")
        mappings = list(dict.fromkeys(pair.virtual for pair in pairs))
        allowed = [(*pair.intrinsic.split(":"), pair.name) for pair in pairs]
        self.__setstate__((operator, device, intrinsics, mappings, allowed, fixed or {}))
        require_a_point(operator, self.space, is_narrowed=bool(fixed))

    def __getstate__(self) -> tuple[Any, ...]:
        """The instructions travel too, since another process may not have registered them."""
        return self._ingredients

    @abstractmethod
    def __setstate__(self, ingredients: tuple[Any, ...]) -> None:
        """Keep the ingredients, and make the space of them."""
        self._ingredients = ingredients


def narrowed(knobs: list[ParamGenerator], fixed: Mapping[str, Sequence[Value]]) -> list[ParamGenerator]:
    by_name = {knob.name: knob for knob in knobs}
    for name, wanted in fixed.items():
        if name not in by_name:
            guess = difflib.get_close_matches(name, by_name, n=1)
            raise InputError(
                f"unknown knob {name!r}; "
                + (f"did you mean {guess[0]}?" if guess else f"use one of {', '.join(by_name)}")
            )
        spelled = [str(choice) for choice in by_name[name].choices]
        texts = [str(int(value) if isinstance(value, bool) else value).strip() for value in wanted]
        if not texts or not set(texts) <= set(spelled):
            shown = "see `amos mappings`" if name == "mapping" else f"use {', '.join(spelled)}"
            refused = " or ".join(text for text in texts if text not in spelled) or "empty"
            raise InputError(f"{name} cannot be {refused} here; {shown}")
        knob = by_name[name] = copy.copy(by_name[name])
        ParamGenerator.__init__(
            knob, name, [choice for choice in knob.choices if str(choice) in texts], knob.has_default
        )
    return list(by_name.values())
