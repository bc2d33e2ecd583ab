"""Checkpoints that the safetensors library wrote."""

import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from moosearch.errors import InputError
from moosearch.models.readers.safetensors_file import read_safetensors

ARRAYS = {
    "half": np.arange(6, dtype=np.float16).reshape(2, 3),
    "mask": np.array([True, False, True]),
    "empty": np.zeros((0, 4), dtype=np.float32),
    "shape": np.array([7, 9], dtype=np.int64),
    "scale": np.array(0.25, dtype=np.float32),
    "packed": np.arange(5, dtype=np.uint8),
}


@pytest.fixture
def path(tmp_path):
    save_file(ARRAYS, tmp_path / "model.safetensors", metadata={"format": "pt"})
    return tmp_path / "model.safetensors"


def test_each_tensor_lies_where_it_is_said_to(path):
    tensors, content = read_safetensors(path), path.read_bytes()
    for name, array in ARRAYS.items():
        assert tensors[name].shape == array.shape
        assert content[tensors[name].offset :][: array.nbytes] == array.tobytes()
    assert tensors["half"].read().tolist() == [[0, 1, 2], [3, 4, 5]]


def test_reading_headers_does_not_import_pytorch(path):
    program = (
        "import pathlib, sys\n"
        "from moosearch.models.readers.safetensors_file import read_safetensors\n"
        "read_safetensors(pathlib.Path(sys.argv[1]))\n"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, path]).returncode == 0


@pytest.mark.parametrize(
    ("kept_bytes", "cause"), [(0, "not a safetensors file"), (40, "truncated"), (-1, "truncated")]
)
def test_a_cut_file_is_refused_by_name(path, kept_bytes, cause):
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match=f"model.safetensors: {cause}"):
        read_safetensors(path)
