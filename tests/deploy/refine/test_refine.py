import itertools
import shutil

import numpy as np
import pytest

import moosearch as ms
from moosearch.deploy.refine.corrections import Corrections, Measurement
from moosearch.deploy.refine.race import Race
from moosearch.deploy.refine.refine import held_limits, verdict
from moosearch.deploy.refine.space import PlanSpace
from moosearch.search.budget import Budget

KEYS = {
    "engine": "generic",
    "hardware": "a10",
    "batch": 1,
    "constraints": "accuracy >= 0",
    "budget": "300evals",
}


@pytest.fixture(scope="module")
def dropping(llama, tmp_path_factory):
    """A need that only dropping three of twelve blocks meets, and the plans that are open to it."""
    keys = KEYS | {"precisions": ["FP16"], "pruning": ["none", "drop"], "objectives": ["accuracy", "size"]}
    run = ms.optimize(model=str(llama), **keys, out=tmp_path_factory.mktemp("dropping"))
    design = run.pick(maximize="accuracy", where=f"size <= {0.77 * run.front['size'].max()}")
    space = PlanSpace(run.problem, run.problem.additive, run.genes(design.name), held_limits(run, design))
    return run, design, space


def costlier_together(space, plans):
    """A KL that no sum gives: neighbours that are both dropped cost three times their geometric mean more."""
    terms = space.terms(plans)[:, space.layers :]
    return terms.sum(axis=1) + 3 * np.sqrt(terms[:, 1:] * terms[:, :-1]).sum(axis=1)


def raced(space, measurements, race=None):
    def measure(plans, window):
        return list(costlier_together(space, plans) * (1 + 0.2 * np.sin(window)))

    race = race or Race(space, windows=10, seed=1)
    race.run(Budget(evaluations=measurements), measure, lambda: None)
    return race


def test_the_terms_add_up_to_the_problems_kl(llama, tmp_path):
    run = ms.optimize(model=str(llama), **KEYS, out=tmp_path)
    space = PlanSpace(run.problem, run.problem.additive, run.genes(run.front.name[0]), [])
    plans = np.random.default_rng(0).integers(space.options, size=(20, len(space.options)))
    assert space.terms(plans).sum(axis=1) == pytest.approx(space.evaluated(plans).scores[:, 0])


def test_it_finds_the_optimum_of_a_loss_that_is_no_sum(dropping):
    space = dropping[2]
    every = np.tile(space.start, (2**12, 1))
    every[:, space.layers :] = list(itertools.product(*[range(2)] * 12))
    every = every[(every < space.options).all(axis=1)]
    best = costlier_together(space, every[space.evaluated(every).violation <= 0]).min()
    race = raced(space, 50)
    before, after = costlier_together(space, np.array([space.start, race.winner()]))
    assert before > 1.3 * best
    assert after == pytest.approx(best, rel=0.02)
    plans = np.array([each.plan for each in race.measurements])
    assert len(plans) == 50
    assert (space.evaluated(plans).violation <= 0).all()


def test_one_windows_difficulty_is_not_put_down_to_the_plans_measured_on_it(dropping):
    space = dropping[2]
    other = space.start.copy()
    other[space.layers :] = np.roll(other[space.layers :], -1)
    seen = [(space.start, window, 0.4 if window < 4 else 2.0) for window in range(8)]
    seen += [(other, window, 1.5) for window in range(4, 8)]
    corrections = Corrections(space, [Measurement(tuple(plan), *rest) for plan, *rest in seen])
    start, rival = corrections.expected(np.array([space.start, other]))
    assert rival < start


def test_what_a_design_was_picked_for_is_held(dropping):
    run = dropping[0]
    design = run.pick(minimize="latency", where=["accuracy >= 1.5", "memory <= 20"], nominal=True)
    assert [(own.metric.name, own.value) for own in held_limits(run, design)] == [
        ("memory", 20),
        ("latency", design.latency),
    ]
    safe = run.pick(minimize="latency", where=["accuracy >= 1.5", "memory <= 20"])
    assert ("memory", safe.memory) in [(limit.metric.name, limit.value) for limit in held_limits(run, safe)]
    design = run.design(run.front.name[1])
    assert [(own.metric.name, own.value) for own in held_limits(run, design)] == [("size", design.size)]


def test_a_loss_on_held_out_text_is_reported_as_one():
    summary = {"start": "A", "kl_before": 0.5, "kl_after": 0.55, "held_out_tokens": 4096, "plans": 9}
    assert "10.0% more (standard error 3.0%). Keep A." in verdict(
        summary | {"gain": -0.1, "gain_standard_error": 0.03}
    )


def test_bad_input_is_refused_before_any_model_is_loaded(cli, dropping, texts):
    run, design, _ = dropping
    for arguments, message in [
        ((design.name, "--budget", "5000evals"), "at most 2,000"),
        ((design.name, "--budget", "200"), "needs a unit"),
        ((design.name, "--tokens", "4"), "from 32 to 512"),
        ((run.front.name[0],), "nothing to refine"),
    ]:
        outcome = cli("refine", run.folder, *arguments, "--text", texts[1])
        assert (outcome.status, message in outcome.err) == (2, True), outcome.err


@pytest.mark.real
def test_it_measures_what_verify_does_and_resumes(cli, make_llama, texts, tmp_path):
    model = make_llama(num_hidden_layers=3)
    run = ms.optimize(model=str(model), **KEYS, objectives=["accuracy", "size"], out=tmp_path / "a")
    design = run.pick(maximize="accuracy", where=f"size <= {0.24 * run.front['size'].max()}")
    assert set(design.layers.pruning) != {"none"}
    twin = shutil.copytree(run.folder, tmp_path / "b")
    # A byte is a token but for "th", so these are four windows, of which the last two are held out.
    text = texts[1].read_text("utf-8").encode("ascii", "ignore").decode().replace("th", "t")[:256]
    (tmp_path / "text.txt").write_text(text)
    (tmp_path / "held.txt").write_text(text[128:192])
    options = {"text": tmp_path / "text.txt", "budget": "20evals", "tokens": 64}

    def interrupt(done, count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="goes on"):
        ms.refine(run, design, **options, progress=interrupt)
    refined = ms.refine(run, design, **options)
    flags = [part for key, value in options.items() for part in (f"--{key}", value)]
    assert cli("refine", twin, design.name, *flags, "--json").json["refinement"] == refined.refinement
    assert refined.size <= 0.24 * run.front["size"].max()
    assert ms.load(run.folder).design(refined.name).refinement["measurements"] == 20

    (saved,) = run.attachments("refinements").values()
    checked = ms.verify(run, refined, text=tmp_path / "held.txt", tokens=64, speed=False).to_dict()["rows"]
    kl = next(row["measured"] for row in checked if (row["subject"], row["quantity"]) == ("design", "kl"))
    assert saved["held_out"][0][1] == pytest.approx(kl, rel=0.02)
    with pytest.raises(ms.InputError, match="too short"):
        ms.refine(run, design, text=tmp_path / "held.txt")
