import functools
import gc
import json
import os

import pytest
from threadpoolctl import threadpool_limits

from amos_py.cli import main
from amos_py.core._errors import AmosError
from amos_py.runtime._compiler import nvrtc_available
from amos_py.runtime._cuda._discovery import find_gpu


@functools.cache
def why_no_gpu():
    try:
        return None if find_gpu() else "needs an NVIDIA GPU"
    except AmosError as error:
        return f"the GPU is unusable: {error}"


def pytest_configure():
    # The other worker has the other core, so a library's threads must not spin while they wait for it.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="passive")
    threadpool_limits(1, "blas")  # this process has loaded NumPy's already
    # With Python's 700, the collector keeps walking all that TVM and PyTorch have imported.
    gc.set_threshold(20_000)


def pytest_addoption(parser):
    parser.addoption("--refresh-golden", action="store_true", help="write the golden files anew")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        pytest.skip(reason)
    if item.get_closest_marker("nvrtc") and not nvrtc_available():
        pytest.skip("needs NVRTC, from the cu13 or cu12 extra")


@pytest.fixture(scope="session", autouse=True)
def temporary_cache_folder(tmp_path_factory):
    """Tests never touch the user's records or cubins."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AMOS_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    return module


@pytest.fixture
def rough_surrogates(monkeypatch):
    """A fit to a shipped space takes seconds, and few tests depend on how good it is."""
    monkeypatch.setattr("amos_py.evaluators._surrogate._perceptrons._STEPS", (100, 100))


@pytest.fixture
def amos(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("AMOS_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("AMOS_TRACEBACK", raising=False)

    def run(*arguments, status=0):
        actual = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert actual == status, printed.err
        return json.loads(printed.out) if "--json" in arguments else printed

    return run
