"""The report, in a real browser that has no network."""

import itertools
import shlex
import shutil
from urllib.parse import quote

import numpy as np
import pytest
from matplotlib import colors

import moosearch as ms
from moosearch.design.formats import family_formats
from moosearch.search.need import parse_limit
from moosearch.views.layer_map import choice_colours, choice_columns
from moosearch.views.report import page_data as report_data
from moosearch.views.report.answers import answers_of

VERIFICATION = {
    "measured_by": "llama.cpp",
    "text": "held-out.txt",
    "tokens": 2040,
    "machine": "a CPU",
    "rows": [
        {
            "subject": "design",
            "quantity": "kl",
            "unit": "",
            "predicted": None,
            "measured": 0.0321,
            "standard_error": 0.001,
        }
    ],
    "warnings": ["<b>The text was used for the profile.</b>"],
    "notes": [],
}


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def open_report(browser, tmp_path):
    context = browser.new_context(viewport={"width": 1440, "height": 1000}, offline=True)
    context.set_default_timeout(90_000)
    faults = []

    def opened(run, width=1440):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 1000})
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url),
        )
        page.goto(ms.report(run, tmp_path / "report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield opened
    context.close()
    assert not faults


def drawn(page, *names):
    script = """names => document.getElementById('front').data.filter(trace => names.includes(trace.name))
        .flatMap(trace => trace.x.map((x, index) => [x, trace.y[index]]))"""
    return sorted(page.evaluate(script, list(names)))


def assert_points(found, table):
    assert found == [pytest.approx(point, rel=1e-8) for point in sorted(table.to_numpy().tolist())]


def hover(page, x, y):
    page.locator("#front").scroll_into_view_if_needed()
    script = """([x, y]) => { const plot = document.getElementById('front');
        const box = plot.getBoundingClientRect();
        const {xaxis, yaxis} = plot._fullLayout;
        return [box.x + xaxis._offset + xaxis.d2p(x), box.y + yaxis._offset + yaxis.d2p(y)]; }"""
    page.mouse.move(*page.evaluate(script, [x, y]))
    page.wait_for_selector("#front .hovertext")


def test_exploring_a_front(open_report, runs, tmp_path):
    run = ms.load(shutil.copytree(runs("serving").folder, tmp_path / "run"))
    pick = run.pick(minimize="cost", where="accuracy >= 96.3")
    run.attach("verifications", pick.name, VERIFICATION | {"design": pick.name})
    page = open_report(run)
    assert page.locator("#front .points path").count() >= len(run.front)

    page.select_option("#x", "cost")
    page.select_option("#y", "latency")
    assert page.text_content("#front .xtitle") == "cost (USD/1M requests)"
    assert page.is_checked("#x-log")
    assert drawn(page, "picks") == [pytest.approx([pick.cost, pick.latency])]
    device = ms.pareto_front(run.front, minimize="latency")["hardware"].iloc[0]
    page.get_by_role("checkbox", name=device, exact=True).uncheck()
    page.get_by_label("accuracy (%)").fill("95")
    passing = run.front[(run.front["hardware"] != device) & (run.front["accuracy"] >= 95)]
    best = ms.pareto_front(passing, minimize=["cost", "latency"])
    assert 0 < len(drawn(page, "front", "best")) == len(passing) < len(run.front)
    assert_points(drawn(page, "best"), best[["cost", "latency"]].drop_duplicates())

    page.check("#only-best")
    page.uncheck("#show-baselines")
    design = run.design(best.sort_values("latency")["name"].iloc[0])
    hover(page, design.cost, design.latency)
    assert page.text_content("#design h2") == design.name
    assert design.number_text("latency").partition("(")[2].rstrip(")") in page.inner_text("#design")
    cells = page.eval_on_selector(
        "#layers .map", "map => [...map.querySelectorAll('.cell')].map(c => c.title)"
    )
    assert cells == [
        f"{row['layer']}: {'dropped' if row['pruning'] == 'drop' else row['precision']}"
        for row in design.plan
    ]
    page.mouse.down()
    page.mouse.up()
    assert drawn(page, "kept") == [pytest.approx([design.cost, design.latency])]
    page.check("#error-bars")
    assert page.locator("#front .errorbar").count() >= len(drawn(page, "best"))

    page.click("#picks button[data-design]")
    assert pick.need in page.inner_text("#design")
    assert "Memory parts" in page.inner_text("#design")
    assert page.locator("#discovered button").all_inner_texts() == run.discovered()["name"].tolist()
    assert page.locator("#assumptions li").all_inner_texts() == run.notes
    assert "0.0321" in page.inner_text("#verifications")
    assert VERIFICATION["warnings"][0] in page.inner_text("#verifications")
    assert page.locator("#progress .js-plotly-plot").count() == 8
    page.click("#no-groups")
    assert page.inner_text("#count").startswith("0 of")
    assert (drawn(page, "kept"), page.inner_text("#design")) == ([], "No design is chosen.")
    page.click("#clear")
    assert page.inner_text("#count").startswith(f"{len(run.front):,} of")
    assert page.text_content("#design h2") == pick.name


@pytest.fixture(scope="module")
def picked(tmp_path_factory):
    keys = {"model": "smollm2-135m", "hardware": ["a10", "l40s", "t4"], "requests_per_second": 300}
    run = ms.optimize(**keys, batch=[1, 16], budget="700evals", out=tmp_path_factory.mktemp("picked"))
    return run, run.pick(minimize="usd_per_month", where="accuracy >= 90")


def axis_ranges(page):
    return page.evaluate("['xaxis', 'yaxis'].map(a => document.getElementById('front')._fullLayout[a].range)")


def listed(page):
    return page.locator("#list button[data-design]").all_inner_texts()


def test_the_page_that_one_sends(open_report, picked, cli, monkeypatch):
    run, pick = picked
    monkeypatch.chdir(run.folder.parent)
    page = open_report(run)
    assert "300 requests a second" in page.inner_text("header")
    for meaning in ("Kullback-Leibler divergence", "balances the objectives best"):
        assert meaning in " ".join(page.locator("dd").all_text_contents())
    assert "throughput, one replica" in page.inner_text(".answer")
    names = page.locator("#picks table button").all_inner_texts()
    beside_it = [design.name for design in (pick.plain, pick.best_mix) if design]
    assert names == list(dict.fromkeys([pick.name, *beside_it, *pick.alternatives["name"]]))

    # A baseline opens like any design, and every command that the page gives runs.
    page.check("#only-best")
    page.click("#picks table tr:last-child button")
    commands = [page.text_content("#design code"), page.text_content(".answer code")]
    page.click("#design [data-compare]")
    page.goto(page.url.replace("design=", f"design={quote(baseline_key(run))}&before="))
    page.wait_for_selector("#pair table")
    assert "baseline: " in page.inner_text("#design")
    assert page.locator("#pair .map").count() >= 2
    for command in [*commands, page.text_content("#design code")]:
        assert cli(*shlex.split(command)[1:]).status == 0, command
    page.click("#stop-comparing")

    # The selection follows the filters, and the panel goes back to the ring.
    page.click(".answer > button")
    page.get_by_role("checkbox", name=pick.hardware, exact=True).uncheck()
    kept = page.text_content("#design h2")
    assert run.design(kept).hardware != pick.hardware
    hover(page, *next(point for point in drawn(page, "best") if point not in drawn(page, "kept")))
    page.mouse.move(0, 0, steps=3)
    page.wait_for_function("name => document.querySelector('#design h2').textContent == name", arg=kept)

    page.uncheck("#show-baselines")
    page.get_by_role("button", name="latency (ms)").press("Enter")
    latencies = [run.design(name).latency for name in listed(page)]
    assert latencies == sorted(latencies)
    assert latencies[0] <= run.front.query("hardware != @pick.hardware")["latency"].min()
    before = listed(page), page.inner_text("#count"), kept
    page.reload()
    page.wait_for_selector("body[data-ready]")
    assert (listed(page), page.inner_text("#count"), page.text_content("#design h2")) == before

    page.select_option("#x", "cost")
    page.check("#x-log")
    ticks = page.locator("#front .xtick").all_text_contents()
    assert (numbers := [float(tick.replace(",", "")) for tick in ticks]) == sorted(set(numbers))
    whole = axis_ranges(page)
    for reset in ('[data-title="Reset axes"]', None):
        page.locator("#front").scroll_into_view_if_needed()
        box = page.locator("#front").bounding_box()
        page.mouse.move(box["x"] + 200, box["y"] + 150)
        page.mouse.down()
        page.mouse.move(box["x"] + 400, box["y"] + 300, steps=3)
        page.mouse.up()
        page.wait_for_function(
            "low => document.getElementById('front').layout.xaxis.range[0] > low", arg=whole[0][0]
        )
        page.click(reset) if reset else page.evaluate(
            "document.getElementById('front').emit('plotly_doubleclick')"
        )
        page.wait_for_function(
            "low => document.getElementById('front').layout.xaxis.range[0] == low", arg=whole[0][0]
        )
        assert axis_ranges(page) == whole


def baseline_key(run):
    row = run.baselines.query("meets_limits").iloc[0]
    return f"{row['baseline']}: {row['name']}"


def test_on_a_phone_limits_read_as_on_the_command_line(open_report, picked):
    run = picked[0]
    page = open_report(run, 390)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.locator("#discovered button").last.click()
    assert abs(page.locator("#design").bounding_box()["y"]) < 5
    for figure in page.locator("#discovered tbody tr:first-child td").all():
        box = figure.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 390

    typed = {
        "latency": ["0.3s", "0,3 Seconds", "1,200.5", "3 parsecs", "1,200", "-1"],
        "accuracy": ["97,5", "97.5%", "0.97"],
        "usd_per_month": ["$900/month", "900 USD per month"],
    }
    for name, texts in typed.items():
        box, operator = page.locator(f"[name=limit-{name}]"), ">=" if name == "accuracy" else "<="
        for text in texts:
            box.fill(text)
            try:
                limit = parse_limit(f"{name} {operator} {text}", run.metrics)
                expected = (limit.excess(run.front[name].to_numpy()) <= 0).sum(), "false"
            except ms.InputError:
                expected = len(run.front), "true"
            count = int(page.inner_text("#count").split()[0].replace(",", ""))
            assert (count, box.get_attribute("aria-invalid")) == expected, text
        box.fill("")


def test_neighbouring_formats_differ_in_colour():
    shades = map(colors.to_rgb, choice_colours("precision", family_formats("ggml")).values())
    assert min(np.linalg.norm(np.subtract(*pair)) for pair in itertools.pairwise(shades)) > 0.2


def test_a_placed_design_names_its_machine_and_its_unknown_errors(open_report, root, tmp_path):
    page = open_report(shutil.copytree(root / "tests/fixtures/runs-v1/placement-language", tmp_path / "run"))
    assert "machine" in page.inner_text("#design")
    assert "not known" in page.inner_text("#design")
    assert " MB" in page.inner_text("#design")


@pytest.mark.parametrize(
    ("kind", "place", "words"),
    [
        ("graph", "#design", ["Report", "launches_saved", "Memory pool"]),
        ("placement", "#layers", ["precision", "device"]),
        ("single", "#layers", ["describes no layers"]),
    ],
)
def test_other_problems(open_report, runs, kind, place, words):
    text = open_report(runs(kind)).inner_text(place)
    assert [word for word in words if word not in text] == []


def test_text_stays_text(open_report, runs, hostile_text):
    run = runs("hostile")
    page = open_report(run)
    hover(page, *run.front[[metric.name for metric in run.objectives]].iloc[-1].tolist())
    page.click("#layers summary")
    for place in (
        "h1",
        "#groups",
        "#limits",
        "#design",
        "#layers",
        ".answer > p",
        ".answer .figures",
        "#discovered thead",
        "#discovered tbody",
        "#assumptions",
        "#front .xtitle",
    ):
        assert hostile_text in page.text_content(place), place
    assert hostile_text in page.locator("#discovered td.number").first.get_attribute("data-heading")
    hover(page, *run.baselines[[metric.name for metric in run.objectives]].iloc[0].tolist())
    assert page.text_content("#front .hovertext").count("baseline: ") == 2
    assert "On the same point" in page.inner_text("#design")
    assert page.locator("img").count() == 0
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize("kind", ["serving", "htp", "graph", "tiers", "placement"])
def test_outlines_agree_with_the_full_descriptions(runs, kind):
    run = runs(kind)
    outlines = list(run.outlines())
    assert len(outlines) == len(run.front)
    for row in range(0, len(outlines), 1 + len(outlines) // 12):
        design = run.design(run.front["name"][row])
        columns = ["layer", *choice_columns(design.plan)]
        assert [[layer[column] for column in columns] for layer in outlines[row].layers] == design.layers[
            columns
        ].to_numpy().tolist()


def test_past_the_limit_only_featured_designs_keep_their_layers(runs, monkeypatch):
    monkeypatch.setattr(report_data, "MOST_LAYERS_IN_A_REPORT", 0)
    data = report_data.report_data(runs("htp"), answers_of(runs("htp")))
    kept = {name for name, plan in zip(data["labels"]["name"], data["plans"], strict=True) if plan}
    assert kept == set(runs("htp").discovered()["name"])


def test_verb(cli, runs, tmp_path):
    folder = runs("own").folder
    assert cli("report", folder, "--json").json == {"path": str(folder / "report.html")}
    assert (folder / "report.html").stat().st_size < 2_500_000
    assert str(folder) not in (folder / "report.html").read_text(encoding="utf-8")
    assert "must end in .html" in cli("report", folder, "--out", folder / "run.json").err
    assert "not a run" in cli("report", tmp_path).err


def test_a_run_with_traffic_states_it_and_shows_the_load(tmp_path):
    traffic = {"requests_per_second": 2, "prompt_tokens": {"mean": 200, "p99": 600}, "output_tokens": 20}
    keys = {"model": "smollm2-135m", "hardware": "l40s", "batch": 8, "traffic": traffic}
    text = ms.report(ms.optimize(**keys, budget="200evals", out=tmp_path)).read_text(encoding="utf-8")
    assert "Traffic: requests per second 2," in text
    assert "prompt tokens (mean 200, p99 600)" in text
    assert '<section id="load">' in text


def test_the_sketch_behind_a_pick_is_not_passed_off_as_the_best_of_each_objective(tmp_path):
    folder = tmp_path / "my run"
    ms.pick(model="llama-3.1-8b", hardware=["a10", "l40s"], minimize="cost", out=folder)
    page = ms.report(folder).read_text(encoding="utf-8")
    answer, _, discovered = page.partition('<section id="discovered">')
    assert "only a sketch" not in answer
    assert "only a sketch" in discovered.partition("<table")[0]
    assert str(tmp_path) not in page

    resumed = ms.resume(folder, budget="20000evals")
    assert "only a sketch" not in ms.report(resumed).read_text(encoding="utf-8")
