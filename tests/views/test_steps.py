from types import SimpleNamespace

from moosearch.views.terminal import steps


def test_the_time_left_goes_by_the_steps_that_took_time(monkeypatch, capsys):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(steps, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    with steps.step_progress("Building") as progress:
        # An interrupted try had done 60 %. The next 20 % then take 40 s.
        for clock.seconds, done in [(1.0, 10), (1.1, 600), (5.0, 610), (41.1, 800)]:
            progress(done, 1000)
    assert capsys.readouterr().err.splitlines() == [
        "Building: 1 %",
        "Building: 60 %",
        "Building: 80 %, about 40 s left",
    ]
