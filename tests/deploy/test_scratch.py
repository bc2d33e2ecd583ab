import contextlib
import subprocess
import sys

import pytest

import moosearch as ms
from moosearch.deploy.scratch import resumable_folder, scratch_folder

BUILD = """
import sys
from pathlib import Path
from moosearch.deploy.scratch import resumable_folder, scratch_folder
with scratch_folder(Path(sys.argv[1])) as scratch:
    (scratch / "model-f16.gguf").write_bytes(bytes(1000))
    print(flush=True)
    sys.stdin.read()
"""


def start_build(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", BUILD, folder], **pipes)
    process.stdout.readline()
    return process


def test_the_next_build_removes_what_a_killed_one_left_and_not_what_a_running_one_uses(tmp_path):
    mine = tmp_path / "moosearch-scratch-mine" / "README.txt"
    mine.parent.mkdir()
    mine.write_text("mine")
    with start_build(tmp_path) as process:
        with scratch_folder(tmp_path):
            pass
        (left,) = tmp_path.rglob("*.gguf")
        process.kill()
    assert left.exists()
    assert not any(part.startswith(".") for part in left.relative_to(tmp_path).parts)
    with scratch_folder(tmp_path) as scratch:
        assert not left.exists()
        assert list(scratch.iterdir()) == []
    assert sorted(tmp_path.rglob("*")) == [mine.parent, mine]


def test_an_export_that_builds_nothing_removes_it_too(root, tmp_path):
    with start_build(tmp_path) as process:
        process.kill()
    run = ms.load(root / "tests/fixtures/run-v1")
    ms.export(run, run.front.name[0], to="plan", out=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".moosearch", "plan.csv"]


def interrupted(folder, job):
    """Start ``job``, leave a finished step, and fail. Returns the names that were there at the start."""
    with contextlib.suppress(KeyboardInterrupt), resumable_folder(folder, job) as work:
        found = sorted(path.name for path in work.iterdir())
        (work / f"step of {job}").write_text("done")
        (work / ".large.gguf.0123.partial").write_text("half")
        raise KeyboardInterrupt
    return found


def test_a_resumable_folder_keeps_the_steps_of_its_own_job_until_that_succeeds(tmp_path):
    assert [interrupted(tmp_path, job) for job in "aaba"] == [[], ["step of a"], [], []]
    with resumable_folder(tmp_path, "a") as work:
        with pytest.raises(ms.MoosearchError, match="another build"), resumable_folder(tmp_path, "b"):
            pass
        assert (work / "step of a").exists()
    assert list(tmp_path.iterdir()) == []


def test_a_users_folder_of_the_resumable_name_is_refused_and_kept(tmp_path):
    mine = tmp_path / "moosearch-unfinished" / "files" / "notes.txt"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(ms.InputError, match="did not make this"), resumable_folder(tmp_path, "a"):
        pass
    assert mine.read_text() == "mine"
