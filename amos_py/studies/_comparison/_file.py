"""A study's result on disk: JSON to read back, and CSV for other programs."""

import json
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from ...core import FORMAT_VERSION as FEATURES_FORMAT_VERSION
from ...core import MOST_COMPARISON_BYTES, InputError, csv_text, read_bytes, write_whole
from ...runtime import cache_folder
from ._networks import NETWORK_FORMAT, NETWORK_FORMAT_VERSION
from ._statistics import with_statistics

FORMAT, FORMAT_VERSION = "amos-comparison", 1
MAPPING_FORMAT, MAPPING_FORMAT_VERSION = "amos-mapping-study", 1

_XZ_MAGIC = b"\xfd7zXZ"

ResultKind = Literal["strategies", "schedulers", "mappings", "features", "profile"]
_VERSIONS = {
    "strategies": FORMAT_VERSION,
    "schedulers": NETWORK_FORMAT_VERSION,
    "mappings": MAPPING_FORMAT_VERSION,
    "features": FEATURES_FORMAT_VERSION,
    "profile": FEATURES_FORMAT_VERSION,
}


def latest_path() -> Path:
    return cache_folder() / "comparison.json"


def save_result(result: dict[str, Any], path: Path) -> None:
    """A name that ends in .xz asks for compression."""
    content = json.dumps(result, separators=(",", ":")).encode() + b"\n"
    write_whole(path, lzma.compress(content) if path.suffix.lower() == ".xz" else content)


def _read_json(path: Path) -> Any:
    content = read_bytes(path, MOST_COMPARISON_BYTES, mend="`amos compare` writes the results")
    try:
        if content.startswith(_XZ_MAGIC):  # A stored file's name need not say whether it is compressed.
            content = read_bytes(path, MOST_COMPARISON_BYTES, lzma.open)
        return json.loads(content)
    except InputError:
        raise
    except (ValueError, RecursionError, lzma.LZMAError, EOFError) as error:
        raise InputError(
            f"{path} is not JSON, or is cut short; `amos compare --out` writes the results"
        ) from error


def without_schedules(comparison: dict[str, Any]) -> dict[str, Any]:
    """They make up most of a comparison's bytes."""

    def without(values: dict[str, Any], unwanted: str) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key != unwanted}

    return comparison | {
        "spaces": [without(space, "schedules") for space in comparison["spaces"]],
        "runs": [without(run, "tried") for run in comparison["runs"]],
    }


def save_curves(comparison: dict[str, Any], path: Path) -> None:
    """`amos report` computes the statistics again, so these are all that a published study needs."""
    curves = without_schedules(comparison)
    for run in curves["runs"]:
        # The last digits of a clock are noise, which no compression removes.
        run["by_seconds"] = [[round(seconds, 2), share] for seconds, share in run["by_seconds"]]
    save_result({key: value for key, value in curves.items() if key not in ("results", "overall")}, path)


def load_result(path: Path, baseline: str | None) -> tuple[ResultKind, dict[str, Any]]:
    """Read what any study wrote. A comparison's statistics are computed again from its runs."""
    stored = _read_json(path)
    if isinstance(stored, dict) and "im2col_trials" in stored:  # The first mapping studies state no format.
        stored = {"format": MAPPING_FORMAT, "version": 1, **stored}
    kind = _kind_of(stored) if isinstance(stored, dict) else None
    if kind is None:
        raise InputError(f"{path} holds no comparison, nor another study; `amos compare --out` writes one")
    version = stored.get("version", stored.get("format_version"))
    if version != _VERSIONS[kind]:
        raise InputError(
            f"{path} has format {version!r}, and this release reads {_VERSIONS[kind]}; upgrade amos-py"
        )
    if kind != "strategies":
        if baseline is not None:
            raise InputError(f"--baseline is for a comparison of strategies, and {path} is none; drop it")
        return kind, stored
    with blaming(path):
        return kind, with_statistics(stored, baseline or stored["baseline"])


def _kind_of(stored: dict[str, Any]) -> ResultKind | None:
    if stored.get("format") == FORMAT:
        return "strategies"
    if stored.get("format") == NETWORK_FORMAT:
        return "schedulers"
    if stored.get("format") == MAPPING_FORMAT:
        return "mappings"
    # The two results of `profile-features` state no format's name.
    return "features" if "profiles" in stored else "profile" if "extractors" in stored else None


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """For work on what the file held."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}); compare again") from error


def save_csv(comparison: dict[str, Any], path: Path) -> None:
    rows = [
        {"format_version": FORMAT_VERSION, **row, "baseline": comparison["baseline"]}
        for row in comparison["results"]
    ]
    # The scores come last, so that the columns before them keep their places.
    rows = [dict(sorted(row.items(), key=lambda cell: cell[0].startswith("score"))) for row in rows]
    write_whole(path, csv_text(rows).encode(errors="replace"))
