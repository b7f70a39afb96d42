"""Reading the files that users name, each up to a size."""

import codecs
import os
import re
from collections.abc import Callable
from typing import Any

from ._errors import InputError

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CHUNK_BYTES = 1 << 20


def require_size(what: str, size_bytes: int, most_bytes: int) -> None:
    if size_bytes > most_bytes:
        raise InputError(
            f"{what} holds more than {most_bytes >> 20} MiB, which is the limit; give a smaller one"
        )


def read_bytes(
    path: str | os.PathLike[str],
    most_bytes: int,
    opener: Callable[..., Any] = open,
    mend: str = "check the path",
) -> bytes:
    """`opener` may decompress: the limit is on what comes out, and nothing past it is read."""
    name, content = os.fspath(path), bytearray()
    try:
        require_size(name, os.path.getsize(path), most_bytes)
        with opener(path, "rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                content += chunk
                require_size(name, len(content), most_bytes)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', error)}; {mend}") from None
    return bytes(content)


def read_text(path: str | os.PathLike[str], most_bytes: int, mend: str) -> str:
    """As editors and spreadsheets save it. `mend` is for a file that is no text."""
    data = read_bytes(path, most_bytes)
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")  # what Excel writes on Windows
    text = text.replace("\ufeff", "").rstrip("\0\x1a")
    if "\0" in text:
        raise InputError(f"{os.fspath(path)} is no text file; {mend}")
    # Without the look behind, a long run of returns would take quadratic time.
    return re.sub("(?<!\r)\r+\n", "\n", text).replace("\r", "\n")
