"""The timer of whole programs finds them, runs each under both libraries, and refuses a wrong answer."""

import pytest

from benchmarks import whole_programs
from benchmarks.whole_programs import Times


def program(folder, body):
    (path := folder / "field" / "model.py").parent.mkdir()
    path.write_text(f"import os\nimport numpy as np\n{body}\n")
    return path


def test_every_program_has_the_import_that_is_changed():
    assert len(whole_programs.PROGRAMS) >= 30
    assert all(whole_programs.IMPORT.search(path.read_text("utf-8")) for path in whole_programs.PROGRAMS.values())


def test_a_new_folder_is_found(tmp_path):
    path = program(tmp_path, "print(1)")
    assert whole_programs.find_programs(tmp_path) == {"field/model": path}


def test_each_round_runs_numpy_then_an_empty_cache_then_a_filled_one(tmp_path):
    log = tmp_path / "log"
    note = f"print(np.__name__, os.path.exists(os.environ['LAZYARR_CACHE_DIR']), file=open({str(log)!r}, 'a'))"
    compiled = "getattr(np, 'get', float)(np.sin(np.arange(1e5)).sum())"
    whole_programs.measure(program(tmp_path, f"{note}\nprint({compiled})"), rounds=2)
    assert log.read_text().splitlines() == ["numpy False", "lazyarr False", "lazyarr True"] * 2


def test_each_column_is_the_best_of_its_runs(monkeypatch):
    seconds = iter([3, 9, 4, 2, 8, 5, 4, 7, 6])
    monkeypatch.setattr(whole_programs, "run", lambda *_: (next(seconds), [1.0]))
    assert whole_programs.measure(None) == Times(numpy=2, cold=7, warm=4)


@pytest.mark.parametrize(
    ("body", "why"), [("print(len(np.__name__))", "under lazyarr, but"), ("pass", r"prints \[\]"), ("1 / 0", "Zero")]
)
def test_a_wrong_answer_or_a_failure_gives_no_time(tmp_path, body, why):
    with pytest.raises(SystemExit, match=why):
        whole_programs.measure(program(tmp_path, body))


def test_the_verdict_has_the_means_and_the_worst():
    verdict = whole_programs.verdict({"a/x": Times(4, 8, 1), "a/y": Times(2, 1, 2)})
    assert "**1.00x** as fast as NumPy cold" in verdict and "**2.00x** warm" in verdict
    assert "0.50x (`a/x`) cold and 1.00x (`a/y`) warm" in verdict
