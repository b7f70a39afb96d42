import pytest

import amos_py as amos


@pytest.fixture
def read(tmp_path):
    """It lists an ONNX model."""

    def read(model, **flags):
        (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
        return amos.workloads(tmp_path / "model.onnx", **flags)

    return read
