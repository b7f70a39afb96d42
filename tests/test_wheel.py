"""What a user installs. `tools/check_install.py` goes on to use it in fresh environments."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_the_whole_package_and_nothing_else(tmp_path):
    copy = tmp_path / "checkout"  # a build leaves files behind, and packs those of an earlier one
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info"))
    build = "import setuptools.build_meta as backend; backend.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=copy, check=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
        assert any(name.endswith("/LICENSE") for name in wheel.namelist())
    assert packed == {str(path.relative_to(copy)) for path in (copy / "amos_py").rglob("*") if path.is_file()}
    assert {"amos_py/search/_pomo/policy.npz", "amos_py/recorded/spaces/conv.json.xz"} <= packed
