"""The call that replaces `torch._int_mm` or `torch._scaled_mm`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..core import TYPES
from ..importers import LayerMatch, QuantisedRecipe
from ..runtime import Kernel, dense
from ._kernel_call import KernelCall, launcher


class QuantisedCall(KernelCall):
    _recipe: QuantisedRecipe

    def __init__(
        self, name: str, match: LayerMatch, kernel_for: Callable[[str], Kernel], origin: object
    ) -> None:
        super().__init__(name, match, kernel_for, origin)
        self._result_type = getattr(torch, TYPES[self._recipe.out_dtype or "int32"].numpy_name)
        self._launchers: dict[Any, Any] = {}

    def laid_out(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        pairs = self._with_turns(tensors)
        return [each.mT.contiguous().mT if is_turned else each.contiguous() for each, is_turned in pairs]

    def empty_result(
        self, result_size: Sequence[Any] | None, a: torch.Tensor, w: torch.Tensor
    ) -> torch.Tensor:
        return a.new_empty((a.shape[0], w.shape[1]), dtype=self._result_type)

    def __call__(self, result_size: tuple[int, ...] | None, *tensors: torch.Tensor) -> torch.Tensor:
        if (forms := _forms(tensors)) not in self._launchers:
            self._launchers[forms] = launcher(self._kernel_for(self._recipe.workload(*forms)), tensors[0])
        launch, current_stream = self._launchers[forms]
        inputs = [dense(each.mT if is_turned else each) for each, is_turned in self._with_turns(tensors)]
        result = self.empty_result(None, tensors[0], tensors[1])
        launch(tuple(each.data_ptr() for each in (*inputs, result)), current_stream())
        return result

    def _with_turns(self, tensors: Sequence[torch.Tensor]) -> list[tuple[torch.Tensor, bool]]:
        """Each of the kernel's inputs, and whether the kernel takes it transposed."""
        (a, w, *rest), recipe = tensors, self._recipe
        if recipe.scaling == "row":
            rest[:2] = rest[0].reshape(-1).expand(a.shape[0]), rest[1].reshape(-1).expand(w.shape[1])
        turns = [letter == "t" for letter in recipe.layout(*_forms(tensors))]
        turns += [False, recipe.scaling == "block", False]
        return list(zip((a, w, *rest), turns, strict=False))


def _forms(tensors: Sequence[torch.Tensor]) -> tuple[Any, ...]:
    return tuple((each.shape, each.stride()) for each in tensors[:2])
