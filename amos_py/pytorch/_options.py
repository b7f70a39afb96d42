"""The `options` of torch.compile."""

import contextlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from ..core import InputError
from ..evaluators import choose_evaluator
from ..ir import quoted, suggestion
from ..report import print_compilation
from ..tasks import DEFAULT_TRIALS, FilePath, SearchOptions

INDUCTOR_MODES = ("default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def _print_summary(summary: dict[str, Any]) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        print_compilation(summary)


@dataclass(frozen=True)
class BackendOptions:
    trials: int = 0  # each workload that has no record gets this many
    time: float | None = None  # all the searches of one graph share these seconds
    db: FilePath | None = None
    emulate: str | None = None  # CPU tensors run in the emulator of this model device
    inductor: bool | str | None = None  # it compiles the rest, by default on a GPU; text names its mode
    only_wins: bool = True  # Inductor keeps the layers that it runs faster
    chains: bool | str = True  # those that cost no accuracy and have static sizes; "all" adds the rest
    frozen: bool = False  # the weights no longer change
    dependent_launch: bool = True  # a kernel starts beside the one before it, where that is faster
    cpu: bool = False  # CPU tensors run in kernels for this machine's processor
    # None keeps groups apart. With True, PyTorch keeps the layers that may still multiply by added zeros.
    contain_infinities: bool | None = None
    progress: bool = True
    summary: Callable[[dict[str, Any]], object] | None = _print_summary


def read_options(given: Mapping[str, Any]) -> BackendOptions:
    known = [each.name for each in fields(BackendOptions)]
    for name in given:
        if name not in known:
            raise InputError(
                f"the amos back end has no option {quoted(name)}; {suggestion(str(name), known)}"
            )
    options = BackendOptions(**given)
    if options.time is not None and "trials" not in given:  # a time alone is a budget too
        options = replace(options, trials=DEFAULT_TRIALS)
    SearchOptions(trials=options.trials, seconds=options.time)  # this refuses a senseless budget
    for name in ("only_wins", "frozen", "dependent_launch", "cpu", "contain_infinities"):
        value = getattr(options, name)
        if not isinstance(value, bool | None if name == "contain_infinities" else bool):
            raise InputError(f"the option {name} is {value!r}; give True or False")
    if not isinstance(options.chains, bool) and options.chains != "all":
        raise InputError(f"the option chains is {options.chains!r}; give True, False or 'all'")
    if not isinstance(options.inductor, bool | None) and options.inductor not in INDUCTOR_MODES:
        raise InputError(
            f"the option inductor is {options.inductor!r}; give True, False or one of {', '.join(INDUCTOR_MODES)}"
        )
    if options.cpu and options.emulate is not None:
        raise InputError("the options cpu and emulate both say what runs CPU tensors; give one of them")
    if options.summary is not None and not callable(options.summary):
        raise InputError("the option summary takes a function, which gets a dict for each graph, or None")
    if options.emulate is not None:
        if not str(options.emulate).startswith("model:"):
            raise InputError(
                f"the option emulate is {quoted(options.emulate)}; name a model, as in model:h100"
            )
        choose_evaluator(options.emulate)
    return options
