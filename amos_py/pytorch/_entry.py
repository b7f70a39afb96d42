"""The back end's public name. This module imports no PyTorch, so `from amos_py import *` works without it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..core import InputError
from ._options import INDUCTOR_MODES, read_options


def torch_backend(
    graph: Any,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """A back end for `torch.compile`, for inference. Once amos-py is installed, it also goes by "amos"."""
    if mode is not None and mode not in INDUCTOR_MODES:
        raise InputError(f"the amos back end has no mode {mode!r}; give one of {', '.join(INDUCTOR_MODES)}")
    chosen = read_options({"inductor": mode, **(options or {})})
    from ._backend import compile_graph

    return compile_graph(graph, example_inputs, chosen)
