import os
import subprocess
import sys
from pathlib import Path

import pytest

import moosearch as ms

pytestmark = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a shell and /dev/full")


def shell(line, **environment):
    command = ["bash", "-o", "pipefail", "-c", f'"$0" -m moosearch {line}', sys.executable]
    return subprocess.run(command, capture_output=True, env=os.environ | environment, check=False)


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("--help >/dev/full", 2, b"Standard output cannot be written: No space left on device.\n"),
        ("--version >&-", 0, b""),
        ("--help | true", 0, b""),
        ("nonsense 2>/dev/full", 2, b""),
    ],
)
def test_a_stream_that_fails_is_never_status_1(line, status, said):
    done = shell(line)
    assert (done.returncode, done.stderr) == (status, said)


def test_a_terminal_of_few_characters_shows_the_rest_as_escapes(tmp_path):
    (tmp_path / "t.csv").write_text("name,size\n\u6a21,1\n", encoding="utf-8")
    done = shell(f"front {tmp_path}/t.csv --minimize size", PYTHONIOENCODING="cp1252")
    assert (done.returncode, b"\\u6a21" in done.stdout) == (0, True)


@pytest.mark.parametrize("words", [["--out", ""], ["--out="], [" "]])
def test_an_empty_path_is_not_the_current_folder(cli, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    outcome = cli("run", "--model", "gpt2", *words)
    assert (outcome.status, "is empty" in outcome.err) == (2, True)
    with pytest.raises(ms.InputError, match="empty"):
        ms.optimize(model="gpt2", out="")
    assert not list(tmp_path.iterdir())
