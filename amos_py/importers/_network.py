"""What an importer finds in a model or a table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core import DEFAULT_DTYPE, LARGEST_SIZE, MOST_MODEL_NODES, InputError
from ..ir import choose_types, operand_type, quoted, suggestion

NO_PRODUCT = "it is no matrix product or convolution"

Dims = Mapping[str, int]  # a value for each symbolic size
ExampleInputs = Sequence[Any] | Mapping[str, Any]  # a module takes them by position or by keyword
_OWN_TYPES = {"float16": "fp16", "bfloat16": "bf16", "float64": "fp64", "int8": "int8"}


class Unsupported(Exception):
    """A layer is no workload, for the reason given. The rest of its model is still read."""


@dataclass(frozen=True)
class Layer:
    name: str
    workload: str  # the spelling is canonical
    dtype: str
    count: int = 1
    group: str = ""
    accumulate: str | None = None  # a source need not say
    out_dtype: str | None = None

    def unusual_types(self, accumulate: str | None = None, out_dtype: str | None = None) -> dict[str, Any]:
        """The layer's own types win over the given ones. A default becomes None, so that equal layers merge."""
        usual = choose_types(self.dtype, None, None)
        accumulate, out_dtype = self.accumulate or accumulate, self.out_dtype or out_dtype
        return {
            "accumulate": None if accumulate == usual.accumulate else accumulate,
            "out_dtype": None if out_dtype == usual.output else out_dtype,
        }


@dataclass
class Network:
    layers: list[Layer] = field(default_factory=list)
    skipped: dict[tuple[str, str], list[str]] = field(default_factory=dict)  # operator and reason are the key
    notes: list[str] = field(default_factory=list)  # each says what was assumed
    default_dtype: str = DEFAULT_DTYPE  # for a model's layers in float32
    is_suite: bool = False  # each row is then a case of its own, with a result of its own

    def skip(self, name: str, operator: str, reason: str) -> None:
        self.skipped.setdefault((operator, reason), []).append(name)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add_from_model(self, name: str, workload: str, type_name: str, dtype: str | None) -> None:
        """`type_name` is the model's own type, as NumPy spells it. `dtype` overrides it."""
        if dtype is None and type_name == "float32":
            dtype = self.default_dtype
            if dtype != "fp32":
                self.note(f"Layers in float32 are listed in {dtype}; --dtype tf32 keeps their tensors.")
        if dtype is None and type_name not in _OWN_TYPES:
            raise Unsupported(f"Tensor Cores do not multiply {type_name}; name a --dtype")
        self.add(Layer(name, workload, operand_type(dtype or _OWN_TYPES[type_name])))

    def fuses_chains(self, type_name: str, dtype: str | None) -> bool:
        """Only a GPU fuses a chain, and only in 16 bits. The CPU's default type is fp32."""
        listed = dtype or (self.default_dtype if type_name == "float32" else _OWN_TYPES.get(type_name))
        return self.default_dtype != "fp32" and listed in ("fp16", "bf16")

    def add(self, layer: Layer) -> None:
        """Add a layer of a model."""
        if "conv" in layer.workload.partition(":")[0]:
            self.note("Convolutions are listed with channels last, whatever the model's layout.")
        self.layers.append(layer)

    def to_dict(self) -> dict[str, Any]:
        """`amos workloads --json` prints this. Equal layers are one workload, in the order of first use."""
        equal: dict[tuple[str | None, ...], list[Layer]] = {}
        for layer in self.layers:
            equal.setdefault((layer.workload, layer.dtype, *layer.unusual_types().values()), []).append(layer)
        return {
            "workloads": [
                {
                    "workload": workload,
                    "dtype": dtype,
                    "accumulate": accumulate,
                    "out_dtype": out_dtype,
                    "count": sum(layer.count for layer in layers),
                    "layers": [layer.name for layer in layers if layer.name],
                }
                for (workload, dtype, accumulate, out_dtype), layers in equal.items()
            ],
            "skipped": [
                {"operator": operator, "count": len(names), "reason": reason, "layers": names}
                for (operator, reason), names in self.skipped.items()
            ],
            "notes": self.notes,
        }


def check_dims(dims: Dims, known: Collection[str], smallest: int = 1) -> None:
    """A size that nothing uses would be dropped in silence."""
    for name, size in dims.items():
        if name not in known:
            mend = (
                suggestion(str(name), map(quoted, known)) if known else "its sizes are fixed, so drop --dim"
            )
            raise InputError(f"it has no symbolic size {quoted(name)}; {mend}")
        if type(size) is not int or not smallest <= size <= LARGEST_SIZE:
            raise InputError(
                f"--dim {name} is {size!r}; give a whole number from {smallest} to {LARGEST_SIZE}"
            )


def require_node_count(count: int) -> None:
    if count > MOST_MODEL_NODES:
        raise InputError(
            f"it has more than {MOST_MODEL_NODES:,} nodes, which is the limit; export it in parts"
        )


def require_dims(missing: Collection[str]) -> None:
    if missing:
        flags = " ".join(f"--dim {quoted(f'{name}=N')}" for name in missing)
        raise InputError(f"its inputs have symbolic sizes; give {flags}")
