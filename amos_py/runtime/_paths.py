"""Where we keep files."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """AMOS_CACHE_DIR, else `amos-py` in the XDG cache folder. It may not exist yet."""
    if chosen := os.environ.get("AMOS_CACHE_DIR"):
        return Path(chosen).expanduser()
    base = os.environ.get("XDG_CACHE_HOME", "")
    # The XDG specification says to ignore a relative path.
    return (Path(base) if os.path.isabs(base) else Path.home() / ".cache") / "amos-py"
