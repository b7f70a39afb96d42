"""A program as a CUDA file and a C header. The file launches as `_launcher` does, through the runtime API."""

import os
import re
import shutil
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from string import Template

from ..core import InputError, Tensor
from ..ir import Launch, Program, TensorMap, quoted
from ._arguments import ALIGNMENT_BYTES
from ._cuda._launcher import _PORTABLE_CLUSTER_BLOCKS
from ._export_templates import ENCODERS, HEADER, MARK, SOURCE
from ._kernel import Kernel

_LONGEST_NAME = 200
_KERNEL = re.compile(r'^extern "C" (__global__ [^\n]*\{)\n(.*?)^\}$', re.MULTILINE | re.DOTALL)

NOT_FOR_THE_CPU = (
    "export writes CUDA, so it takes a GPU's kernel; `amos show --stage llvm` prints one for the CPU"
)


def export(kernel: Kernel, folder: str | os.PathLike[str] = ".", *, name: str | None = None) -> list[Path]:
    """Write NAME.cu and NAME.h, which build with nvcc alone, and return their paths.

    `name` also starts the name of each C function. Only files of an earlier export are replaced.
    """
    if not isinstance(kernel, Kernel):
        raise InputError(f"export takes a Kernel, not a {type(kernel).__name__}; get one from load or tune")
    if kernel.program.is_for_cpu:
        raise InputError(NOT_FOR_THE_CPU)
    if name is None:
        name = re.sub("[^a-z0-9]+", "_", f"{kernel.operator.name} {kernel.operator.dtype}".replace("=", ""))
    paths = export_paths(folder, name)
    fields = _fields(kernel, name)
    try:
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        for path, template in zip(paths, (SOURCE, HEADER), strict=True):
            path.write_text(Template(template).substitute(fields), encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}; name another folder") from None
    return paths


def export_paths(folder: str | os.PathLike[str], name: str) -> list[Path]:
    """Raises for a name that C cannot take, and where a file of the user's stands."""
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name) or len(name) > _LONGEST_NAME:
        raise InputError(
            f"{quoted(name)} cannot name C functions; give a --name of up to {_LONGEST_NAME} letters, "
            "digits and underscores, that starts with a letter"
        )
    paths = [Path(folder).expanduser() / f"{name}{suffix}" for suffix in (".cu", ".h")]
    for path in paths:
        if os.path.lexists(path) and not _is_ours(path):
            raise InputError(f"{path} exists, and no export wrote it; move it, or give another --name")
    return paths


def find_nvcc() -> str | None:
    """As a shell would name it. The extra `nvcc` does not put its compiler on the path."""
    if shutil.which("nvcc"):
        return "nvcc"
    return shutil.which("nvcc", path=Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin"))


def nvcc_flag(arch: str) -> str:
    return f"-gencode=arch={arch.replace('sm_', 'compute_')},code={arch}"


def _is_ours(path: Path) -> bool:
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(len(MARK)) == MARK.encode()


def _fields(kernel: Kernel, name: str) -> dict[str, object]:
    program = kernel.program
    capability = int(program.arch.removeprefix("sm_").rstrip("af"))
    suits = f"__CUDA_ARCH__ >= {capability}0"
    if program.arch.endswith("a"):
        suits = f"defined(__CUDA_ARCH_FEAT_SM{capability}_ALL)"
    tensors = (*program.inputs, program.output)
    # A user's name for a tensor may be a keyword of C.
    pointers = [f"{tensor.name}_data" for tensor in tensors]
    declarations = [f"const void *{pointer}" for pointer in pointers[:-1]] + [f"void *{pointers[-1]}"]
    arguments = (argument for launch in program.launches for argument in launch.arguments)
    has_maps = any(isinstance(argument, TensorMap) for argument in arguments)
    scratch = [f"context->scratch[{position}]" for position in range(len(program.scratch))]
    return {
        "name": name,
        "NAME": name.upper(),
        "workload": re.sub(r"[^\w:=,.+ -]", "?", f"{kernel.operator.name} in {kernel.operator.dtype}"),
        "arch": program.arch,
        "arch_number": 10 * capability,
        "nvcc_flag": nvcc_flag(program.arch),
        "suits": suits,
        # nvcc also builds for architectures that were not asked for, as compute_90 beside sm_90a.
        "device_code": _KERNEL.sub(r"\1\n#if AMOS_SUITS\n\2#endif\n}", program.source).strip(),
        "alignment": ALIGNMENT_BYTES,
        "sizes": "\n".join(_size_macro(name, tensor) for tensor in tensors),
        "parameters": ", ".join(declarations),
        "tensor_count": len(tensors),
        "tensor_bytes": _braced(f"{tensor.size_bytes}ull" for tensor in tensors),
        "buffers": _braced([*(f"(void *){pointer}" for pointer in pointers), *scratch]),
        "scratch_count": max(len(scratch), 1),
        "encoders": ENCODERS if has_maps else "",
        "set_up": _indented(_set_up(program, name, has_maps)),
        "launches": _indented(line for launch in program.launches for line in _launch(program, launch, name)),
    }


def _size_macro(name: str, tensor: Tensor) -> str:
    packing = ", packed along the last axis, lowest bits first" if tensor.bits < 8 else ""
    form = f"{tensor.dtype} {list(tensor.shape)}{packing}"
    return f"#define {name.upper()}_{tensor.name}_BYTES {tensor.size_bytes}ull /* {form} */"


def _set_up(program: Program, name: str, has_maps: bool) -> Iterable[str]:
    if has_maps:
        yield 'AMOS_TRY(find_in_driver("cuTensorMapEncodeTiled", &context->encode_tiled));'
        yield 'AMOS_TRY(find_in_driver("cuTensorMapEncodeIm2col", &context->encode_im2col));'
    for kernel in dict.fromkeys(launch.kernel for launch in program.launches):
        launches = [launch for launch in program.launches if launch.kernel == kernel]
        settings = {
            "MaxDynamicSharedMemorySize": max(launch.shared_bytes for launch in launches),
            "NonPortableClusterSizeAllowed": any(
                launch.cluster_blocks > _PORTABLE_CLUSTER_BLOCKS for launch in launches
            ),
        }
        for attribute, value in settings.items():
            if value:
                function = f"(const void *){name}_device::{kernel}"
                yield f"AMOS_TRY(cudaFuncSetAttribute({function}, cudaFuncAttribute{attribute}, {value:d}));"
    for position, scratch in enumerate(program.scratch):
        yield f"AMOS_TRY(cudaMalloc(&context->scratch[{position}], {scratch.size_bytes}ull));  // {scratch.name}"
        if scratch.zeroed:
            yield f"AMOS_TRY(cudaMemset(context->scratch[{position}], 0, {scratch.size_bytes}ull));"


def _launch(program: Program, launch: Launch, name: str) -> Iterable[str]:
    buffers = [each.name for each in (*program.inputs, program.output)] + [
        each.name for each in program.scratch
    ]
    values = []
    yield "{"
    for position, argument in enumerate(launch.arguments):
        if isinstance(argument, TensorMap):
            buffer = f"buffers[{buffers.index(argument.buffer)}]"
            yield f"  alignas(64) CUtensorMap map{position};"
            yield f"  AMOS_TRY(encode(context, &map{position}, {buffer}, {_map_settings(argument)}));"
            values.append(f"&map{position}")
        else:
            values.append(f"&buffers[{buffers.index(argument)}]")
    yield f"  void *arguments[] = {_braced(values)};"
    grid = f"{launch.blocks}, {launch.threads}, {launch.cluster_blocks}, {launch.shared_bytes}"
    yield f"  AMOS_TRY(launch((const void *){name}_device::{launch.kernel}, {grid}, arguments, stream));"
    yield "}"


def _map_settings(tensor_map: TensorMap) -> str:
    swizzle = f"{tensor_map.swizzle_bytes}B" if tensor_map.swizzle_bytes else "NONE"
    arrays = (tensor_map.sizes, tensor_map.strides_bytes, tensor_map.box, tensor_map.element_strides)
    return _braced(
        [
            tensor_map.data_type,
            f"CU_TENSOR_MAP_SWIZZLE_{swizzle}",
            len(tensor_map.sizes),
            *map(_braced, arrays),
            str(tensor_map.is_im2col).lower(),
            *map(_braced, (tensor_map.lower_corner, tensor_map.upper_corner)),
        ]
    )


def _braced(values: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, values)) + "}"


def _indented(lines: Iterable[str]) -> str:
    return "".join(f"  {line}\n" for line in lines)
