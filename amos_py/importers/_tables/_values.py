"""The values in cells, as people, spreadsheets and libraries spell them.

Each reader takes a column's heading and a cell. It raises InputError for a cell that is no such value, and
Unsupported for a value that no workload can have.
"""

import re
import unicodedata
from collections.abc import Callable
from typing import Any, NamedTuple

from ...core import InputError
from ...ir import ACCUMULATORS, FROM_TVM, quoted, suggestion
from ...operators import EPILOGUE_STEPS
from .._network import Unsupported

Reader = Callable[[str, str], Any]

_WHOLE_NUMBER = re.compile(
    r"""\+?(?:
        (?P<plain>[0-9]+)(?:[.,]0*)?
        | (?P<grouped>[1-9][0-9]{0,2}(?P<mark>[,. '\u2019_])[0-9]{3}(?:(?P=mark)[0-9]{3})*)(?:(?!(?P=mark))[.,]0+)?
        | (?P<first>[1-9])(?:[.,](?P<rest>[0-9]+))?[eE]\+?(?P<exponent>[0-9]{1,2})
    )""",
    re.VERBOSE,
)

# Libraries write these around a type's name, as in torch.half, CUDA_R_16F, f16_r and cutlass::half_t.
_TYPE_AFFIXES = re.compile(
    r"^((at|torch|c10)::k|k(?=half|b?float|double)|(<class ')?(\w+(\.|::))+|(cuda_|hip_)?r_|cudnn_data_|c_|__(nv_)?"
    r"|(cu|hip|roc|c)blas_?(compute_|datatype_)?)"
    r"|(_r|_t|_tc|_pedantic|tensor|'>|(?<=gemm)_?(strided)?_?batched)$|(?<=[a-z])[ -](?=[0-9])"
)
_TYPE_SPELLINGS = {
    "fp16": "half f16 16f h hgemm",
    "bf16": "bfloat 16bf",
    "fp32": "float single f32 32f s sgemm",
    "tf32": "tfloat32 tensorfloat32 xf32 32f_fast_tf32",
    "fp64": "double f64 64f d dgemm",
    "fp8": "fp8(e4m3) float8 f8 e4m3 e4m3fn fe4m3 f8e4m3 f8e4m3fn fp8_e4m3 fp8_e4m3fn float8_e4m3 float_e4m3 8f_e4m3",
    "e5m2": "fp8(e5m2) fe5m2 f8e5m2 fp8_e5m2 float_e5m2 8f_e5m2",
    "e4m3e5m2": "",
    "e5m2e4m3": "",
    "int32": "int i32 s32 32i",
    "int8": "i8 s8 8i qint8 char",
    "uint8": "u8 8u quint8",
    "u8s8": "",
    "s8u8": "",
    "int4": "i4 s4 4i int4b",
    "bin1": "b1 uint1b",
}
_TYPES = {word: name for name, words in _TYPE_SPELLINGS.items() for word in (name, *words.split())} | FROM_TVM
_OTHER_TYPES = re.compile(
    r"(q?u?int|(mx|nv)?fp|b?float|c?t?b?f|[usi])(2|4|6|8|16|32|64)(_\w+)?|.*(e\dm\d|complex).*|\d+u"
    r"|(cuda|hip)_c_\w+|\w+_c|[cz](gemm)?|32f_fast_\w+|w\d+a\d+"
)
ACTIVATIONS = tuple(name for name, step in EPILOGUE_STEPS.items() if step.tensor is None)
_ACTIVATION_SPELLINGS = {
    "silu": "swish",
    "hardswish": "hswish",
    "gelu_tanh": "gelunew gelufast gelupytorchtanh",
}
_OTHER_ACTIVATIONS = {
    *("leaky", "leakyrelu", "prelu", "elu", "clamp", "quick", "quickgelu"),
    *("hardsigmoid", "hardtanh", "mish", "swiglu", "geglu", "softmax"),
}


class TensorType(NamedTuple):
    dtype: str
    layout: str  # it is empty when the cell gives none


def whole_number(column: str, cell: str) -> int:
    """4096, 4,096, 4 096, 4096.0 and 4.096E+03 are one number."""
    text = unicodedata.normalize("NFKC", cell).strip("'\"= ")
    if re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", text):
        raise InputError(
            f"{column} is {quoted(cell)}, where the point may mark thousands or a fraction; write digits alone"
        )
    if re.fullmatch(r"[1-9][0-9]{0,2},000", text):  # this comma marks thousands, not a fraction
        return int(text.replace(",", ""))
    match = _WHOLE_NUMBER.fullmatch(text) if len(text) < 40 else None
    if match and not match["first"]:
        return int(re.sub("[^0-9]", "", match["plain"] or match["grouped"]))
    if match:
        digits, length = match["first"] + (match["rest"] or ""), int(match["exponent"]) + 1
        if len(digits) < length:
            raise InputError(f"{column} is {quoted(cell)}, which may have been rounded; write all its digits")
        if not digits[length:].strip("0"):
            return int(digits[:length])
    raise InputError(f"{column} is {quoted(cell)}, which is no positive whole number; write it in digits")


def whole_numbers(column: str, cell: str) -> tuple[int, ...]:
    """A cell holds one number, or one for each axis, as in 2x1 and (2, 1)."""
    is_bracketed = cell[0] in "(["
    parts = re.split("[,xX*\u00d7]" if is_bracketed else "[xX*\u00d7]", cell.strip("()[], "))
    return tuple(whole_number(column, part) for part in parts)


def padding(column: str, cell: str) -> tuple[int, ...] | str:
    word = cell.lower()
    return word if word == "same" else whole_numbers(column, "0" if word == "valid" else cell)


def real_number(column: str, cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise InputError(f"{column} is {quoted(cell)}, which is no number; write it in digits") from None


def text(column: str, cell: str) -> str:
    return cell


def element_type(column: str, cell: str) -> str:
    name = _TYPE_AFFIXES.sub("", cell.lower()).replace(" ", "")
    if name in _TYPES:
        return _TYPES[name]
    if _OTHER_TYPES.fullmatch(name):
        ours = ", ".join(_TYPE_SPELLINGS)
        raise Unsupported(f"{column} is {quoted(cell)}, which is none of our types ({ours})")
    raise InputError(f"unknown {column} {quoted(cell)}; {suggestion(name, ACCUMULATORS)}")


def tensor(column: str, cell: str) -> TensorType | None:
    """A cell holds a type, perhaps with a layout as in CUTLASS's f16:row. A void tensor is None."""
    name, layout = (part.strip() for part in (*re.split("(?<!:):(?!:)", cell), "")[:2])
    return None if name.lower() == "void" else TensorType(element_type(column, name), layout.lower())


def runtime_type(column: str, cell: str) -> str | None:
    """The CUTLASS profiler writes `invalid` unless the kernel takes its type as it runs."""
    return None if cell.lower() == "invalid" else element_type(column, cell)


def either(yes: Any, no: Any = None) -> Reader:
    """A reader of a flag that stands for a value, as `use_fp8` stands for a type."""
    return lambda column, cell: yes if flag(column, cell) else no


def scale_mode(column: str, cell: str) -> bool:
    """hipBLASLt numbers its kinds of scale from 1."""
    return int(cell) > 0 if cell.isdecimal() and len(cell) == 1 else flag(column, cell)


def only(*words: str) -> Reader:
    """A reader of a setting of which the library has one value. `words` are its spellings."""

    def read(column: str, cell: str) -> None:
        if cell.lower() not in words:
            raise Unsupported(f"its {column} is {quoted(cell)}, but the library has only {words[0]}")

    return read


def epilogue(column: str, cell: str) -> tuple[str, ...]:
    steps = () if cell.lower() == "none" else tuple(step.strip() for step in cell.lower().split("+"))
    for step in steps:
        if step not in EPILOGUE_STEPS:
            if set(re.split(r"[\W_]+", step)) & {*EPILOGUE_STEPS, *_OTHER_ACTIVATIONS}:
                raise Unsupported(
                    f"{column} is {quoted(cell)}, which is no epilogue of ours; "
                    f"join steps with + in their order, from {', '.join(EPILOGUE_STEPS)}"
                )
            raise InputError(f"unknown {column} step {quoted(step)}; {suggestion(step, EPILOGUE_STEPS)}")
    return steps


def activation(column: str, cell: str) -> tuple[str, ...]:
    if set(re.split(r"[\W_]+", cell.lower())) & _OTHER_ACTIVATIONS:
        raise Unsupported(f"{column} is {quoted(cell)}, but the library has only {', '.join(ACTIVATIONS)}")
    return _own_activation(column, cell)


def choice(meanings: dict[str, Any]) -> Reader:
    """A reader of words. Each key lists the words for one meaning, the plainest first."""
    known = {word: meaning for words, meaning in meanings.items() for word in words.split()}
    plainest = ", ".join(dict.fromkeys(words.split()[0] for words in meanings))

    def read(column: str, cell: str) -> Any:
        word = re.sub(r"^torch\.|[\s_-]|[.,]0+$", "", cell.lower()) or cell
        if word not in known:
            raise InputError(f"unknown {column} {quoted(cell)}; use one of {plainest}")
        return known[word]

    return read


flag = choice({"yes y true t 1 on x \u2713": True, "no n false f 0 off none -": False})
_ORDERS = {"row rowmajor cblasrowmajor": "row", "column col colmajor columnmajor cblascolmajor": "column"}
order = choice(_ORDERS)
transpose = choice(
    {
        "n no false f 0 none notrans notranspose cblasnotrans cublasopn hipblasopn": "n",
        "t yes y true 1 c trans transpose transposed cblastrans cublasopt cublasopc hipblasopt": "t",
        "n rocblasoperationnone": "n",
        "t rocblasoperationtranspose": "t",
        **_ORDERS,
    }
)
_PRODUCT_LAYOUTS = ("nt", "nn", "tn", "tt")
product_layout = choice({layout: layout for layout in _PRODUCT_LAYOUTS})
any_layout = choice(
    {word: word for word in (*_PRODUCT_LAYOUTS, "nwc", "ncw", "nhwc", "nchw", "ndhwc", "ncdhw")}
)
# CUTLASS 3 and DeepGEMM name the contiguous axis of an operand.
major_of_a = choice({"k": "row", "m mn": "column", **_ORDERS})
major_of_b = choice({"k": "column", "n mn": "row", **_ORDERS})
image_layout = choice(
    {
        "nhwc nwc ndhwc channelslast channelslast3d": "last",
        "nchw ncw ncdhw channelsfirst contiguousformat": "first",
    }
)
_own_activation = choice(
    {"none identity linear no false 0 -": ()}
    | {
        f"{name} {name.replace('_', '')} {_ACTIVATION_SPELLINGS.get(name, '')}": (name,)
        for name in ACTIVATIONS
    }
)
convolution_kind = choice(
    {
        "fprop fwd forward conv conv1d conv2d conv3d convolution pointwise pw fc linear dense": "fprop",
        "dgrad bwddata backwarddata": "dgrad",
        "wgrad bwdfilter bwdweight bwdweights backwardfilter backwardweights": "wgrad",
        "transposed deconv convtranspose convtranspose2d conv2dtranspose convtranspose3d conv3dtranspose": "transposed",
        "depthwise dw dwconv depthwiseconv depthwiseconv2d": "depthwise",
        "pool pooling maxpool avgpool maxpool2d avgpool2d": "pool",
    }
)
