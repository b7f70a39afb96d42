"""A bounded cache of bytes on disk, shared by any number of processes. It never fails: it misses."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size
_SHARDS = 256


class DiskCache:
    """Each shard has its share of the limit, so that a write lists one small folder, not the cache."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self._folder = folder
        self._shard_limit_bytes = limit_bytes // _SHARDS

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            entry = path.read_bytes()
        except OSError:
            return None
        digest, value = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        if digest != _checksum(path, value):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return value

    def put(self, key: str, value: bytes) -> None:
        path = self._path(key)
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor, temporary = tempfile.mkstemp(dir=path.parent)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(_checksum(path, value) + value)
                os.replace(temporary, path)
            except OSError:
                os.unlink(temporary)
                raise
            self._evict_beside(path)

    def _path(self, key: str) -> Path:
        name = hashlib.sha256(key.encode()).hexdigest()
        return self._folder / name[:2] / name[2:]

    def _evict_beside(self, newest: Path) -> None:
        others = [(path.stat(), path) for path in newest.parent.iterdir() if path != newest]
        kept_bytes = newest.stat().st_size
        for status, path in sorted(others, key=lambda other: other[0].st_mtime, reverse=True):
            kept_bytes += status.st_size
            if kept_bytes > self._shard_limit_bytes:
                path.unlink(missing_ok=True)


def _checksum(path: Path, value: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + value).digest()
