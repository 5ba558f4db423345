import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import lazyarr as la
from lazyarr.engine import settings


def launches():
    with la.profile() as p:
        (la.ones(100, device="cpu") + 1).get()
    return len(p.launches)


def test_config_nests_and_is_undone_by_an_error():
    with pytest.raises(KeyError), la.config(eager_size=101), la.config(threads=3):
        assert (launches(), settings.thread_count()) == (0, 3)
        raise KeyError
    assert launches() == 1


def test_config_is_local_to_its_thread():
    seen = []
    with la.config(threads=999):
        thread = threading.Thread(target=lambda: seen.append(settings.thread_count()))
        thread.start()
        thread.join()
    assert seen != [999]


@pytest.mark.parametrize(
    ("options", "error", "why"),
    [
        ({"threads": 0}, ValueError, "threads must be at least 1"),
        ({"threads": 10**6}, ValueError, "at most"),
        ({"eager_size": -1}, ValueError, "eager_size"),
        ({"eager_size": 1.5}, TypeError, "integer"),
        ({"device": "tpu"}, ValueError, "unknown device 'tpu'"),
        ({"thread": 1}, TypeError, "argument 'thread'"),
    ],
)
@pytest.mark.parametrize("function", [la.config, la.set_config])
def test_a_bad_setting_is_refused_at_the_call(function, options, error, why):
    before = settings.current().scalars
    with pytest.raises(error, match=why):
        function(scalars="numpy", **options)
    assert settings.current().scalars == before


def test_config_without_a_block_warns_and_as_a_decorator_applies():
    with pytest.warns(RuntimeWarning, match="set_config"):
        la.config(threads=1)
    assert la.config(threads=7)(settings.thread_count)() == 7 != settings.thread_count()


def test_set_config_lasts_and_reaches_other_threads():
    program = """if True:
        import concurrent.futures, lazyarr as la
        from lazyarr.engine.settings import thread_count
        with la.config(eager_size=5):
            la.set_config(threads=9)
            print(thread_count())
        la.set_config(eager_size=0)
        with la.profile() as p:
            (la.ones(3) + 1).get()
        print(concurrent.futures.ThreadPoolExecutor().submit(thread_count).result(), len(p.launches))
    """
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"9", b"9", b"1"]


def in_process(**variables):
    script = """if True:
        import lazyarr as la
        from lazyarr.engine.settings import current
        la.ones(1)
        print(current().threads, current().cpu_eager_size, current().eager_size, current().mode)
    """
    return subprocess.run([sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True)


def test_defaults_come_from_the_environment():
    variables = {"LAZYARR_THREADS": "5", "LAZYARR_EAGER_SIZE": "7", "LAZYARR_FUSION": "0", "LAZYARR_CHECKED": "1"}
    assert in_process(LAZYARR_DEVICE="cpu", **variables).stdout.startswith("5 7 7 Mode(fusion=False, checked=True,")
    assert "LAZYARR_THREADS must be an integer, not 'many'" in in_process(LAZYARR_THREADS="many").stderr


def test_a_profile_prints_each_event_with_the_users_line():
    with la.profile() as p:
        la.trim_zeros(la.arange(99.0) * 2)
    assert [event.name for event in p.fallbacks] == ["trim_zeros"]
    assert p.launches[0].bytes_written == 99 * 8
    assert all(f"{__file__}:" in line for line in str(p).split("\n\n")[0].splitlines()[1:])


@pytest.mark.parametrize("eager_size", [0, 8192])
@pytest.mark.parametrize("size", [10, 400_000])
@pytest.mark.parametrize(
    "call",
    ["x.sum()", "xp.std(x)", "x.argmax()", "(x > 0).any()", "x @ x", "xp.linalg.norm(x)", "xp.add.reduce(x) * 2"],
)
def test_reductions_can_give_numpys_own_scalars(call, size, eager_size):
    with la.config(eager_size=eager_size, scalars="numpy"):
        got = eval(call, {"xp": la, "x": la.arange(size) % 4 * 1.0})
    want = eval(call, {"xp": np, "x": np.arange(size) % 4 * 1.0})
    assert type(got) is type(want) and got == pytest.approx(want)


def test_the_kind_of_scalars_is_checked_and_comes_from_the_environment():
    with (
        pytest.raises(ValueError, match="scalars must be 'lazy' or 'numpy', not 'python'"),
        la.config(scalars="python"),
    ):
        pass
    assert "LAZYARR_SCALARS must be" in in_process(LAZYARR_SCALARS="1").stderr
    program = "import json, lazyarr as la; print(json.dumps(la.ones(99_999).sum()))"
    done = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"LAZYARR_SCALARS": "numpy"})
    assert done == b"99999.0\n"


@pytest.mark.parametrize(("name", "value"), [("threads", 1.5), ("eager_size", "0")])
def test_an_option_of_the_wrong_type_is_named(name, value):
    with pytest.raises(TypeError, match=name):
        la.set_config(**{name: value})
