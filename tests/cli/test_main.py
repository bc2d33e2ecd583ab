import configparser
import re
import subprocess
import sys

import pytest

from moosearch.cli.main import VERBS


def test_help_needs_no_heavy_import():
    script = "import sys; from moosearch.cli.main import main; main(['--help']); print(*sys.modules)"
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert set(VERBS) <= set(printed.split())
    assert not re.search(r"\w\.\.\.$", printed, re.MULTILINE)
    assert not {"numpy", "pandas", "pymoo", "scipy", "matplotlib", "pydantic", "torch"} & set(printed.split())


@pytest.mark.parametrize(
    "arguments",
    [
        ["runn"],
        ["run"],
        ["run", "--bugdet", "1s"],
        ["run", "--set", "batch"],
        ["run", "--set", "out=x"],
        ["run", "--model", "gpt2", "--set", "batch=1", "--set", "Batch=2"],
        ["run", "--model", "gpt2", "--set", "model=gpt2"],
        ["show", "nowhere"],
    ],
)
def test_bad_usage_is_status_2_with_nothing_on_standard_output(cli, arguments):
    outcome = cli(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err


def test_markup_and_control_codes_in_a_name_stay_text(cli):
    said = cli("estimate", "--model", "llama-3.2-1b", "--hardware", "[bold]\x1b[2Jx[/]").err
    assert '"[bold] [2Jx[/]"' in said


def test_a_narrow_terminal_breaks_no_name_or_number(cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "80")
    printed = re.sub(r"\x1b\[[\d;]*m", "", cli("list", "models").out)
    assert max(map(len, printed.splitlines())) <= 80
    assert {"mistral-nemo-12b", "671,026,404,352"} <= set(printed.split())


def test_json_is_alone_on_standard_output_and_progress_is_not(cli, tmp_path):
    outcome = cli("run", "--model", "llama-3.2-1b", "--budget", "2000evals", "--out", tmp_path, "--json")
    assert outcome.json["evaluations"] == 2000
    assert "evaluations" in outcome.err


def test_the_solvers_own_prints_never_reach_standard_output():
    script = (
        "import ctypes; from moosearch.search.exact.quiet import native_output_discarded as quiet\n"
        "with quiet(): ctypes.CDLL('ucrtbase' if __import__('os').name == 'nt' else None).puts(b'noise')\n"
        "print('result')"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "result\n"


def test_setup_lists_every_package(root):
    setup = configparser.ConfigParser()
    if not setup.read(root / "setup.cfg"):
        pytest.skip("the tests run apart from the source")
    found = {
        ".".join([name, *marker.parent.relative_to(root / folder).parts])
        for name, folder in (("moosearch", "moosearch"), ("moosearch_problems", "problems"))
        for marker in (root / folder).rglob("*.py")
    }
    assert set(setup["options"]["packages"].split()) == found
