import os

import pytest

from amos_py import InputError
from amos_py.core._files import require_writable, write_whole


def test_a_file_that_is_replaced_keeps_its_permissions(tmp_path):
    path = tmp_path / "private.csv"
    path.touch(0o600)
    write_whole(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_read_only_file_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "kept.csv"
    path.touch()
    monkeypatch.setattr(os, "access", lambda name, mode: name != path)  # root may write to any file
    with pytest.raises(InputError, match="read-only"):
        require_writable(path)
