"""Text, cells and numbers, as editors and spreadsheets save them."""

import codecs
import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterator

from ...core._errors import InputError
from .._types import quoted

LARGEST_FILE_BYTES = 16 << 20
DELIMITERS = ",;\t|"
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

_WHOLE_NUMBER = re.compile(
    r"""\+?(?:
        (?P<plain>[0-9]+)(?:[.,]0*)?
        | (?P<grouped>[1-9][0-9]{0,2}(?P<mark>[,. '\u2019_])[0-9]{3}(?:(?P=mark)[0-9]{3})*)(?:(?!(?P=mark))[.,]0+)?
        | (?P<first>[1-9])(?:[.,](?P<rest>[0-9]+))?[eE]\+?(?P<exponent>[0-9]{1,2})
    )""",
    re.VERBOSE,
)


def read_text(path: str | os.PathLike[str]) -> str:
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
        raise InputError(f"{name} is no text file; save a table as CSV, or name a model .onnx or .pt2")
    return re.sub("\r+\n|\r", "\n", text)


def split(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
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


def whole_number(column: str, cell: str) -> int:
    """4096, 4,096, 4 096, 4096.0 and 4.096E+03 are one number."""
    text = unicodedata.normalize("NFKC", cell).strip("'\"= ")
    if not text:
        raise InputError(f"its {column} is empty; fill it in or delete the row")
    if re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", text):
        raise InputError(
            f"{column} is {quoted(cell)}, where the point may mark thousands or a fraction; write digits alone"
        )
    if re.fullmatch(r"[1-9][0-9]{0,2},000", text):  # thousands, and not a decimal comma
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
