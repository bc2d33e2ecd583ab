"""The report, in a real browser that has no network."""

import shutil

import pytest

import moosearch as ms
from moosearch.views.layer_map import choice_columns
from moosearch.views.report import page_data as report_data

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

    def opened(run):
        page = context.new_page()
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
    page.keyboard.press("Enter")
    passing = run.front[(run.front["hardware"] != device) & (run.front["accuracy"] >= 95)]
    best = ms.pareto_front(passing, minimize=["cost", "latency"])
    assert 0 < len(drawn(page, "front", "best")) == len(passing) < len(run.front)
    assert_points(drawn(page, "best"), best[["cost", "latency"]].drop_duplicates())

    page.check("#only-best")
    page.uncheck("#show-baselines")
    design = run.design(best.sort_values("latency")["name"].iloc[0])
    hover(page, design.cost, design.latency)
    assert page.text_content("#design h2") == design.name
    assert f"\u00b1{design.errors['latency']:.0%}" in page.inner_text("#design")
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

    page.click("#picks button")
    assert pick.need in page.inner_text("#design")
    assert "Memory parts" in page.inner_text("#design")
    assert page.locator("#discovered button").all_inner_texts() == run.discovered()["name"].tolist()
    assert page.locator("#assumptions li").all_inner_texts() == run.notes
    assert "0.0321" in page.inner_text("#verifications")
    assert VERIFICATION["warnings"][0] in page.inner_text("#verifications")
    assert page.locator("#progress .js-plotly-plot").count() == 8
    page.click("#no-groups")
    assert page.inner_text("#count").startswith("0 of")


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
        "#discovered",
        "#assumptions",
        "#front .xtitle",
    ):
        assert hostile_text in page.text_content(place), place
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
        assert outlines[row].errors == pytest.approx(design.errors)


def test_past_the_limit_only_featured_designs_keep_their_layers(runs, monkeypatch):
    monkeypatch.setattr(report_data, "MOST_LAYERS_IN_A_REPORT", 0)
    data = report_data.report_data(runs("htp"), [])
    kept = {name for name, plan in zip(data["labels"]["name"], data["plans"], strict=True) if plan}
    assert kept == set(runs("htp").discovered()["name"])


def test_verb(cli, runs, tmp_path):
    folder = runs("own").folder
    assert cli("report", folder, "--json").json == {"path": str(folder / "report.html")}
    assert (folder / "report.html").stat().st_size < 2_500_000
    assert str(folder) not in (folder / "report.html").read_text(encoding="utf-8")
    assert "must end in .html" in cli("report", folder, "--out", folder / "run.json").err
    assert "not a run" in cli("report", tmp_path).err
