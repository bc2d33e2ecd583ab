"""A run's folder under any order of running, resuming, overwriting, picking and deleting."""

import contextlib
import random
import shutil
from pathlib import Path

import moocore
import numpy as np
import pytest

import moosearch as ms
from moosearch.runs import runner
from moosearch.runs.stored.folder import PICTURES
from moosearch.views.plots import pictures

SMALL = {"model": "smollm2-135m", "batch": 1, "objectives": ["size", "kl"]}
OWN = ("inputs/mine.json", "inputs/notes.txt", "picks/mine.json", "verifications/log.txt", "layers.png")


class Folder:
    """Takes steps on one folder, and keeps its own account of what must still be true."""

    def __init__(self, path, seed):
        self.path, self.random = path, random.Random(seed)
        self.own, self.held, self.generation = set(), [], 0
        self.overwrite()

    def overwrite(self):
        self.generation += 1
        self.meanings, self.picks, self.best = {}, set(), np.empty((0, 2))
        keys = {"hardware": self.random.choice(["a10", "l40s"]), "seed": self.random.randrange(2)}
        self.hold(ms.optimize(**SMALL, **keys, budget="150evals", out=self.path, overwrite=True))
        assert not (self.path / "report.html").exists()

    def hold(self, run):
        self.held = [*self.held[-2:], (self.generation, run)]

    def any_held(self):
        generation, run = self.random.choice(self.held)
        is_stale = generation != self.generation
        return run, pytest.raises(ms.InputError, match="replaced") if is_stale else contextlib.nullcontext()

    def resume(self):
        run, outcome = self.any_held()
        with outcome:
            self.hold(ms.resume(run, budget="400evals"))

    def pick(self):
        run, outcome = self.any_held()
        with outcome:
            design = run.pick(minimize="size", where=f"accuracy >= {self.random.choice([85, 90, 95])}")
            self.picks.add(design.name)
            self.note(design.name, design.size, design.kl)

    def lose_a_file(self):
        name = self.random.choice(["checkpoint.npz", "plans.npz", "front.csv", "config.yaml"])
        if name != "plans.npz" or (self.path / "checkpoint.npz").exists():
            (self.path / name).unlink(missing_ok=True)
            self.hold(ms.resume(self.path))

    def lose_a_pick(self):
        if self.picks:
            self.picks.remove(name := min(self.picks))
            (self.path / "picks" / f"{name}.json").unlink()

    def save_own_file(self):
        self.own.add(path := self.path / self.random.choice(OWN))
        path.parent.mkdir(exist_ok=True)
        path.write_text("{}")

    def note(self, name, *numbers):
        assert self.meanings.setdefault(name, numbers) == pytest.approx(numbers), name

    def check(self):
        run = ms.load(self.path)
        assert all(path.read_text() == "{}" for path in self.own)
        assert set(run.attachments("picks")) == self.picks
        for row in run.front[["name", "size", "kl"]].itertuples(index=False):
            self.note(*row)
        front = run.front[["size", "kl"]].to_numpy()
        assert moocore.is_nondominated(np.vstack([front, self.best]), keep_weakly=True)[: len(front)].all()
        assert all((front <= point).all(axis=1).any() for point in self.best)
        self.best = front


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_lost_and_no_name_changes_its_meaning(tmp_path, seed):
    folder = Folder(tmp_path, seed)
    steps = [folder.overwrite, folder.lose_a_pick] * 2
    steps += [folder.resume, folder.pick, folder.lose_a_file, folder.save_own_file] * 4
    folder.random.shuffle(steps)
    for step in steps:
        folder.check()
        step()
    folder.check()


def test_overwriting_removes_all_of_a_released_run_and_nothing_else(root, tmp_path):
    path = shutil.copytree(root / "tests/fixtures/runs-v1/htp-table", tmp_path / "run")
    ms.report(path)
    pictures.write_picture(ms.load(path), "progress", None)
    (path / "inputs/profile.json").write_text('{"format": "moosearch-profile"}')
    (path / "front.png").write_text("mine")
    ms.optimize(**SMALL, hardware="a10", budget="50evals", out=path, overwrite=True)
    fresh = ms.optimize(**SMALL, hardware="a10", budget="50evals", out=tmp_path / "fresh").folder

    def files(folder):
        return {file.relative_to(folder) for file in folder.rglob("*") if file.is_file()}

    assert files(path) == files(fresh) | {Path("inputs/profile.json"), Path("front.png")}
    assert set(pictures._RUN_PLOTS) <= set(PICTURES)


@pytest.mark.parametrize("name", ["run.json", "front.csv", "inputs/problem.json"])
def test_a_users_file_under_one_of_our_names_is_refused(tmp_path, name):
    (tmp_path / "inputs").mkdir()
    for file in (name, ".lock"):
        (tmp_path / file).write_text("{}")
    with pytest.raises(ms.InputError, match=f"{name}: moosearch has no record"):
        ms.optimize(**SMALL, hardware="a10", budget="50evals", out=tmp_path, overwrite=True)


def test_a_released_run_keeps_its_names_and_its_front_without_a_checkpoint(root, tmp_path):
    path = shutil.copytree(root / "tests/fixtures/runs-v1/htp-table", tmp_path / "run")
    before = ms.load(path)
    (path / "checkpoint.npz").unlink()
    after = ms.resume(path, budget="5evals")
    assert after.info["evaluations"] == before.info["evaluations"] + 5
    both = before.front.merge(after.front, on="name")
    assert len(both) >= len(before.front) - 5
    assert both["size_x"].equals(both["size_y"])
    for name in ("checkpoint.npz", "plans.npz"):
        (path / name).unlink()
    with pytest.raises(ms.InputError, match="cannot go on"):
        ms.resume(path)


def test_a_pick_does_not_bring_back_a_deleted_folder(tmp_path):
    run = ms.optimize(**SMALL, hardware="a10", budget="50evals", out=tmp_path / "run")
    shutil.rmtree(run.folder)
    assert "not saved" in run.pick(minimize="size").warnings[-1]
    assert not run.folder.exists()


def test_a_budget_that_the_set_up_spends_is_said_to_have_run_out(tmp_path, study, monkeypatch):
    charge = runner.Search.charge
    with monkeypatch.context() as patch:
        patch.setattr(runner.Search, "charge", lambda search, seconds: charge(search, 60.0))
        run = ms.optimize(**study | {"budget": "30s"}, out=tmp_path / "some")
        with pytest.raises(ms.NoDesignError, match="the budget ran out"):
            ms.optimize(**study | {"budget": "30s"}, constraints="size <= 1MB", out=tmp_path / "none")
    assert "the budget ran out" in run.headline()[-1]
    assert "ran out" not in " ".join(ms.resume(run, budget="20000evals").headline())
