"""A profile charges each activity to the user's line, and `explain` names the lines. No test compares durations."""

import contextvars
import importlib.util
import re
import sys
import threading

import numpy as np
import pytest

import lazyarr as la
from lazyarr.engine import evaluation
from lazyarr.engine.profiling import ACTIVITIES, NO_LINE

pytestmark = pytest.mark.cpu_only
HOST = np.random.default_rng(0).random((750, 750))


def here(later=0):
    return f"{__file__}:{sys._getframe(1).f_lineno + later}"


def activities(profile, place):
    return {name for name, seconds in profile.lines[place].items() if seconds}


def installed(tmp_path, source):
    (path := tmp_path / "site-packages" / f"{tmp_path.name}.py").parent.mkdir()
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture
def x():
    with la.config(eager_size=16384):
        yield la.array(HOST).eval()


def test_each_activity_goes_to_its_line(x):
    evaluation.plans.clear()
    with la.profile() as profile:
        y, recorded = la.exp(x[1:] * 2), here()
        _, asked = la.eval(y), here()
        _, fell_back = la.unique(y), here()
        _, small = la.ones(3) + 1, here()
        _, multiplied = x @ x, here()
    assert list(profile.lines) == [recorded, asked, fell_back, small, multiplied]
    assert activities(profile, recorded) == {"recording"}
    assert activities(profile, asked) == {"planning", "compiling", "kernels"}
    assert [activities(profile, place) for place in (fell_back, small, multiplied)] == [{"numpy"}] * 3


def test_a_known_plan_is_not_compiled_again(x):
    la.eval(x * 3)
    with la.profile() as profile:
        la.eval(x * 3)
    assert profile.seconds["compiling"] == 0 and profile.seconds["kernels"] > 0


def test_an_extern_step_is_numpys_time_at_the_line_that_called_it(x):
    with la.profile() as profile:
        product, called = (x * 2) @ x, here()
        _, asked = la.eval(product + 1), here()
    assert activities(profile, called) == {"recording", "numpy"}
    assert "numpy" not in activities(profile, asked)


def test_a_graph_without_a_plan_is_kernels_time(x):
    with la.profile() as profile:
        _, place = (x[7:291] - 3)[5, 5], here()
    assert profile.unfused and not profile.launches
    assert "kernels" in activities(profile, place)


def test_the_parts_add_up_to_the_total_which_ends_with_the_block(x):
    with la.profile() as outer, la.profile() as inner:
        for k in range(5):
            la.unique(la.sort(x * k) @ x).sum()
        task = contextvars.copy_context()
    assert outer.lines == inner.lines
    seconds = inner.seconds
    task.run(lambda: la.eval(x + 1))
    assert inner.seconds == seconds
    assert list(seconds) == [*ACTIVITIES, "profiling", "remainder", "total"]
    assert seconds["remainder"] > 0 and seconds.pop("total") == pytest.approx(sum(seconds.values()))


def test_a_call_that_raises_is_charged_and_keeps_its_error(x):
    with la.profile() as profile, pytest.raises(ValueError, match="broadcast"):
        place = here(1)
        x + la.ones(7)
    assert list(profile.lines) == [place]


def test_another_thread_is_not_charged(x):
    with la.profile() as profile:
        (thread := threading.Thread(target=lambda: la.eval(x * 2))).start()
        thread.join()
    assert not profile.lines


def test_a_profile_does_not_move_the_cuts():
    def plans_of_a_loop():
        evaluation.plans.clear()
        y = la.array(HOST).eval()
        for _ in range(900):
            y = y * 0.5 + 1
        y.get()
        return list(evaluation.plans)

    plans_of_a_loop()  # It cuts off what other tests have left pending.
    plain = plans_of_a_loop()
    with la.profile():
        assert plans_of_a_loop() == plain


@pytest.mark.parametrize(
    ("module", "call"),
    [
        ("numpy", "module.ma.masked_less(x * 2, 1)"),
        ("statistics", "module.fmean((x * 2)[0])"),
        ("pandas", "module.DataFrame(x * 2).sum()"),
        ("xarray", "(module.DataArray(x) * 2).std('dim_0').values"),
    ],
)
def test_work_inside_a_library_goes_to_the_line_that_called_it(x, module, call):
    names = {"module": pytest.importorskip(module), "x": x}
    with la.profile() as profile:
        exec(compile(f"\n{call}", "script.py", "exec"), names)
    events = [*profile.launches, *profile.unfused, *profile.compiles, *profile.fallbacks]
    assert {event.place for event in events} == set(profile.lines) == {"script.py:2"}


@pytest.mark.parametrize("imports", ["", "import lazyarr"])
def test_an_installed_module_is_the_users_if_it_imports_lazyarr(x, tmp_path, imports):
    module = installed(tmp_path, f"{imports}\ndouble = lambda x: x * 2")
    with la.profile() as profile:
        _, place = module.double(x), here()
    assert list(profile.lines) == [f"{module.__file__}:2" if imports else place]


def test_a_librarys_own_thread_has_no_line(x, tmp_path):
    module = installed(tmp_path, "total = lambda x: float((x * 2).sum())")
    with la.profile() as profile:
        (thread := threading.Thread(target=contextvars.copy_context().run, args=(module.total, x))).start()
        thread.join()
    assert list(profile.lines) == [NO_LINE] and NO_LINE in str(profile)


def test_the_table_ends_with_the_remainder_and_the_total(x):
    with la.profile() as profile:
        _, place = x * 2, here()
    heading, *rows = str(profile).split("\n\n")[1].splitlines()
    assert heading.split()[2:] == ["recording", "planning", "compiling", "kernels", "NumPy", "sum"]
    assert [row.split("  ")[0] for row in rows] == [place, "all lines", "profiling", "remainder", "total"]


def test_explain_gives_each_kernel_the_lines_that_recorded_it(x):
    first = sys._getframe().f_lineno + 1
    y = la.exp(x)
    product = (y + 1) @ x
    z = product * 2
    z[1:] -= 1
    plan = la.explain(z.copy())
    before, *after = re.findall(rf"  from {re.escape(__file__)}:(.*)", str(plan))
    assert before == f"{first}, {first + 1}"
    assert set(", ".join(after).split(", ")) == {str(first + 2), str(first + 3)}
    step = rf"extern 1: matmul at \S+:{first + 1}\n  reads \$\d+ from kernel 1\n  gives \$\d+ to kernel 2"
    assert re.search(step, str(plan))
    assert "-> e1" in plan.dot() and "e1 ->" in plan.dot()
    assert "extern 1" in plan._repr_html_() and f"{__file__}:{before}" in plan._repr_html_()


def test_explain_knows_the_line_of_a_kernel_inside_one_function(x):
    mean, place = x.mean(), here()
    assert re.findall("from (.*)", str(la.explain(x - mean)))[0] == place
