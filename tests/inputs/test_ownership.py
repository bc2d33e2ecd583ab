"""The rule for files by itself: what counts as ours, and that this survives faults, copies and rivals."""

import errno
import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from moosearch.errors import StorageError
from moosearch.inputs import record
from moosearch.inputs.ownership import FileInTheWayError, OutputFile, OutputFolder


@pytest.fixture
def folder(tmp_path):
    folder = OutputFolder(tmp_path / "out", "export")
    folder.write({"a.txt": "first", "sub/b.txt": "second"})
    return folder


def test_our_unchanged_files_are_replaced_and_removed(folder):
    folder.write({"a.txt": "new"})
    assert (folder.path / "a.txt").read_text() == "new"
    assert folder.remove(["a.txt", "sub/b.txt", "absent.txt"]) == []
    assert [path.name for path in folder.path.iterdir()] == [".moosearch"]


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed_and_nothing_is_written(folder):
    path = folder.path / "a.txt"
    before = path.stat()
    path.write_text("First")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(FileInTheWayError, match=r"a\.txt: this file has changed"):
        folder.write({"other.txt": "new", "a.txt": "new"})
    assert folder.remove(["a.txt"]) == ["a.txt"]
    assert (path.read_text(), (folder.path / "other.txt").exists()) == ("First", False)


def test_every_file_in_the_way_is_named(folder):
    for name in ("x", "y", "z"):
        (folder.path / name).write_text("mine")
    with pytest.raises(FileInTheWayError, match=r"x: moosearch has no record.* Also in the way: y, z\."):
        folder.require_replaceable(["a.txt", "x", "y", "z"])


def test_a_users_file_with_the_same_content_passes_and_stays_theirs(folder):
    (folder.path / "mine.txt").write_text("same")
    folder.write({"mine.txt": "same"})
    assert folder.remove(["mine.txt"]) == ["mine.txt"]


def test_one_verb_does_not_replace_what_another_wrote(folder):
    with pytest.raises(FileInTheWayError, match="the result of `moosearch export`"):
        OutputFile(folder.path / "a.txt", "profile")


def test_an_input_stays_even_if_it_is_ours_and_is_named_through_a_link(folder, tmp_path):
    (tmp_path / "link").symlink_to(folder.path / "a.txt")
    reading = OutputFolder(folder.path, "export", inputs=[tmp_path / "link"])
    with pytest.raises(FileInTheWayError, match="this is an input"):
        reading.write({"a.txt": "new"})
    assert reading.remove(["a.txt"]) == ["a.txt"]


@pytest.mark.parametrize("obstacle", ["link", "dangling link", "folder", "pipe"])
def test_what_is_no_plain_file_is_never_ours(folder, tmp_path, obstacle):
    path = folder.path / "a.txt"
    path.rename(tmp_path / "moved.txt")
    if obstacle == "folder":
        path.mkdir()
    elif obstacle == "pipe":
        os.mkfifo(path)
    else:
        path.symlink_to(tmp_path / ("moved.txt" if obstacle == "link" else "absent.txt"))
    with pytest.raises(FileInTheWayError, match=r"a\.txt: this is"):
        folder.write({"a.txt": "new"})
    assert folder.remove(["a.txt"]) == ["a.txt"]
    assert (tmp_path / "moved.txt").read_text() == "first"


def test_nothing_outside_the_folder_is_touched_whatever_the_record_says(folder, tmp_path):
    (folder.path / "sub").rename(tmp_path / "elsewhere")
    (folder.path / "sub").symlink_to(tmp_path / "elsewhere")
    outside = tmp_path / "elsewhere" / "b.txt"
    entry = {"sha256": hashlib.sha256(b"second").hexdigest(), "size_bytes": 6, "verb": "export"}
    with (folder.path / ".moosearch/written.jsonl").open("a") as file:
        for name in ("../elsewhere/b.txt", str(outside), "", 7):
            file.write(json.dumps(entry | {"name": name}) + "\n")
        file.write('[1]\n{"name": "cut sho')
    folder.remove(entry.name for entry in folder.recorded())
    assert (outside.read_text(), (folder.path / "a.txt").exists()) == ("second", False)


def test_the_record_holds_in_a_copy_of_the_folder(folder, tmp_path):
    copy = OutputFolder(shutil.copytree(folder.path, tmp_path / "copy", copy_function=shutil.copy), "export")
    copy.write({"sub/b.txt": "new"})
    assert [(each.path / "sub/b.txt").read_text() for each in (folder, copy)] == ["second", "new"]


def test_a_full_disk_at_any_step_leaves_every_file_whole_and_ours(folder, monkeypatch):
    steps_left = 0

    def failing(function):
        def step(*arguments):
            nonlocal steps_left
            steps_left -= 1
            if steps_left < 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return function(*arguments)

        return step

    seen = set()
    # Two files and the record are each flushed and renamed.
    for allowed_steps in range(6):
        folder.write({"a.txt": "old", "sub/b.txt": "old"})
        steps_left = allowed_steps
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", failing(os.fsync))
            patch.setattr(Path, "replace", failing(Path.replace))
            with pytest.raises(StorageError, match="No space left"):
                folder.write({"a.txt": "new", "sub/b.txt": "new"})
        folder.require_replaceable(["a.txt", "sub/b.txt"])
        seen.add(((folder.path / "a.txt").read_text(), (folder.path / "sub/b.txt").read_text()))
        assert not list(folder.path.rglob("*.partial"))
    assert seen == {("old", "old"), ("new", "old")}


def test_the_record_does_not_grow_with_the_writes(folder):
    for number in range(20):
        folder.write({"a.txt": str(number)})
    assert [entry.name for entry in folder.recorded()].count("a.txt") == 2


def test_two_processes_that_share_a_folder_and_a_file_lose_no_entry(folder):
    program = (
        "import sys\n"
        "from moosearch.inputs.ownership import OutputFolder\n"
        "folder = OutputFolder(sys.argv[1], 'export')\n"
        "print(flush=True)\n"
        "sys.stdin.read()\n"
        "for number in range(25):\n"
        "    name = f'{sys.argv[2]}{number}'\n"
        "    folder.write({name: name, 'a.txt': name})\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", program, folder.path, "x"], **pipes) as first,
        subprocess.Popen([sys.executable, "-c", program, folder.path, "y"], **pipes) as second,
    ):
        for process in (first, second):
            process.stdout.readline()
        for process in (first, second):
            process.stdin.close()
    assert (first.returncode, second.returncode) == (0, 0)
    names = [path.name for path in folder.path.iterdir() if path.is_file()]
    assert (len(names), folder.remove(names)) == (51, [])


def test_a_large_file_is_read_again_only_once_it_may_have_changed(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(record, "LARGE_FILE_BYTES", 100)
    (tmp_path / "built").write_bytes(bytes(1000))
    folder.write({"model": tmp_path / "built"})
    reads, digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda file, name: reads.append(name) or digest(file, name))
    moved = OutputFolder(folder.path.rename(tmp_path / "moved"), "export")
    moved.require_replaceable(["model"])
    assert len(reads) == 0

    copy = OutputFolder(shutil.copytree(moved.path, tmp_path / "copy"), "export")
    copy.require_replaceable(["model"])
    assert (copy.remove(["model"]), len(reads)) == ([], 1)

    (moved.path / "model").write_bytes(bytes(1001))
    assert (moved.remove(["model"]), len(reads)) == (["model"], 1)
