"""Suite files: a `group,workload,dtype` table, or a workload on each line."""

import codecs
import csv
import difflib
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..core._errors import InputError
from ._library import DEFINITIONS
from ._types import operand_type, quoted
from ._workload import read_workload

LARGEST_FILE_BYTES = 16 << 20
_DELIMITERS = ",;\t|"
_COLUMNS = ("group", "workload", "dtype")
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

Row = tuple[int, dict[str, str]]  # its line number, and its cell in each column


@dataclass(frozen=True)
class Case:
    group: str  # empty when the file gives none
    workload: str  # in its canonical spelling
    dtype: str


def read_suite(path: str | os.PathLike[str], dtype: str = "fp16") -> list[Case]:
    """The cases of a suite file, each checked. `dtype` is for those that name none."""
    dtype = operand_type(dtype)
    text = _read_text(path)
    cases = []
    try:
        for number, cells in _rows(text):
            try:
                workload = read_workload(cells["workload"])
                operand = operand_type(cells.get("dtype") or dtype)
            except InputError as error:
                raise InputError(f"row {number}: {error}") from None
            cases.append(Case(cells.get("group", ""), workload.name, operand))
    except InputError as error:
        raise InputError(f"{os.fspath(path)}, {error}") from None
    if not cases:
        raise InputError(
            f"{os.fspath(path)} holds no workloads; write one on each line, or a table with a workload column"
        )
    return cases


def _read_text(path: str | os.PathLike[str]) -> str:
    name = os.fspath(path)
    try:
        with open(path, "rb") as file:
            data = file.read(LARGEST_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', error)}; check the path") from None
    if len(data) > LARGEST_FILE_BYTES:
        raise InputError(f"{name} is larger than {LARGEST_FILE_BYTES >> 20} MiB; split it")
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # what Excel writes on Windows
    text = text.replace("\ufeff", "").rstrip("\0\x1a")
    if "\0" in text:
        raise InputError(f"{name} is no text file; save it as CSV")
    return re.sub("\r+\n|\r", "\n", text)


def _split(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, without comments."""
    lines = ("\n" if line.lstrip().startswith("#") else line for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error:
        raise InputError(f"row {number}: a cell does not end; close its quotation mark") from None


def _column_names(cells: list[str]) -> list[str]:
    return [cell.lower().removesuffix("s") for cell in cells]


def _rows(text: str) -> Iterator[Row]:
    """The header is the last line above the first workload that names a workload column."""
    lines = text.split("\n")
    header = None
    for position, line in enumerate(lines):
        if re.search(r":\s*\w+\s*=", line) and not line.lstrip().startswith("#"):
            break
        for delimiter in reversed(_DELIMITERS):  # a lone column fits them all, and gets the comma
            if any("workload" in _column_names(cells) for _, cells in _split(line, delimiter)):
                header = position, delimiter
    if header is None:
        return _listed_rows(lines)
    position, delimiter = header
    return _table_rows("\n" * position + "\n".join(lines[position:]), delimiter)


def _listed_rows(lines: list[str]) -> Iterator[Row]:
    started = False
    for number, line in enumerate(lines, start=1):
        workload = line.partition("#")[0].strip().strip(_DELIMITERS).strip("\"'")
        # What comes before the first workload is a title.
        started = started or "=" in workload or workload.partition(":")[0].lower() in DEFINITIONS
        if workload and started:
            if re.search(f"[{_DELIMITERS}]", workload.partition(":")[0]) and ":" in workload:
                raise InputError(
                    f"row {number}: this table has no workload column; head it {','.join(_COLUMNS)}"
                )
            yield number, {"workload": workload}


def _table_rows(text: str, delimiter: str) -> Iterator[Row]:
    rows = _split(text, delimiter)
    number, header = next(rows)
    names = _column_names(header)
    _check_header(number, names)
    at = names.index("workload")
    for number, cells in rows:
        if _column_names(cells) == names:
            continue  # files that were joined repeat their header
        # An unquoted workload has been cut at its own commas.
        while delimiter == "," and len(cells) > at + 1 and _continues_workload(cells, names):
            cells[at : at + 2] = [f"{cells[at]},{cells[at + 1]}"]
        if any(cells[len(names) :]):
            raise InputError(f"row {number}: it has more cells than the header; put the workload in quotes")
        row = dict(zip(names, cells, strict=False))
        if not row.get("workload"):
            raise InputError(f"row {number}: its workload is empty; fill it in or delete the row")
        yield number, row


def _continues_workload(cells: list[str], names: list[str]) -> bool:
    after = names.index("workload") + 1
    return "=" in cells[after] and (len(cells) > len(names) or names[after] == "dtype")


def _check_header(number: int, names: list[str]) -> None:
    """Other columns are ignored, but a mistyped one would silently change what is tuned."""
    for name in names:
        if name in _COLUMNS and names.count(name) > 1:
            raise InputError(f"row {number}: there are two {name} columns; keep one")
        if near := difflib.get_close_matches(
            name, [column for column in _COLUMNS if column not in names], n=1
        ):
            raise InputError(f"row {number}: unknown column {quoted(name)}; did you mean {near[0]}?")
