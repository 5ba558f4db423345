"""`python -m lazyarr` runs whole programs as Python does."""

import re

import pytest

import lazyarr as la

SCIENCE = """
import hashlib, io, json
import matplotlib
matplotlib.use("Agg")
import matplotlib.pyplot as plt
import numpy as np
from numpy.linalg import norm
from scipy import integrate, ndimage, optimize

t = np.linspace(0, 10, 40_000)
signal = 3 * np.exp(-0.4 * t) + 0.05 * np.random.default_rng(1).standard_normal(t.size)
smooth = ndimage.gaussian_filter1d(signal, 25)
smooth -= smooth.min()
(height, rate), _ = optimize.curve_fit(lambda t, a, k: a * np.exp(-k * t), t, signal, p0=(1, 1))
path = integrate.solve_ivp(lambda _, y: np.array([y[1], -y[0]]), (0, 3), [1.0, 0.0], rtol=1e-8)
print(f"{height:.5f} {rate:.5f} {path.y[0, -1]:.5f} {integrate.simpson(signal, x=t):.5f} {norm(smooth):.5f}")
print(json.dumps({"peak": (t * t).max(), "count": int((signal > 1).sum()), "mean": round((t + 1).mean(), 6)}))
figure, (left, right) = plt.subplots(1, 2, figsize=(3, 2), dpi=40)
left.plot(t, t * t - t)
right.imshow((t * 2).reshape(200, 200))
figure.savefig(picture := io.BytesIO(), format="raw")
print(hashlib.sha256(picture.getvalue()).hexdigest())
"""

PROCESSES = """
import multiprocessing, sys
import numpy as np

def work(part):
    print("worker has", np.__name__, file=sys.stderr)
    part = np.asarray(part)
    part *= 2
    return part + 1, (part * part).max()

if __name__ == "__main__":
    values = np.sqrt(np.arange(80_000.0))
    print((values * 2).max())
    for method in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context(method).Pool(1) as pool:
            parts, peaks = zip(*pool.map(work, np.split(values + 1, 2)))
        print(method, np.concatenate(parts)[::20_000], peaks)
"""

SURROUNDINGS = """
import atexit, pickle, sys, threading
import numpy

class Point:
    pass

def late():
    print(type(pickle.loads(pickle.dumps(Point()))).__name__, sys.argv)

print(sys.argv, sys.path[0], __name__, __file__, __spec__ and __spec__.name, __package__, numpy.__version__)
print(sorted(globals()))
atexit.register(late)
sys.exit(3)
"""

FAILING = """
import numpy as np

def step(x):
    return x + np.ones(3)

try:
    import absent_module
except ImportError:
    step(np.zeros(50_000) + 1)
"""

WHO_GETS_WHAT = """
import importlib, json, sys
sys.path.append("env/site-packages")
import numpy as np, numpy.fft, numpy.linalg as linalg
from numpy import *
from numpy.lib.stride_tricks import sliding_window_view
from numpy._core import multiarray
from numpy.core import array as old_array
import library, neighbour

real = library.numpy
print(np.__name__, numpy.__name__, neighbour.numpy.__name__, real.__name__, linalg.solve is not real.linalg.solve)
print(type(zeros(3)).__module__, multiarray.array is real.array is old_array)
host = real.zeros(50_000)
print(np.asarray(host) is host, np.array(host) is host)
for x in (np.ones(3), np.ones(50_000) * 2):
    values = [x.sum(), np.mean(x), x @ x, np.add.reduce(x), x[x > 0].max(), linalg.norm(x)]
    print({type(value) is real.float64 for value in values}, json.dumps(x.sum()))
"""

MAPPED = """
import mmap, numpy as np
np.save("m.npy", np.ones(200_000))
m, writer = np.load("m.npy", mmap_mode="r"), np.load("m.npy", mmap_mode="r+")
with open("m.npy", "rb") as file:
    raw = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), offset=writer.offset)
own = np.ones(200_000)
results = [m * 1, np.sqrt(m), own * m, np.asarray(m) * own, np.where(own, m, 0), raw * own]
writer[:] = 0
print([float(x[5]) for x in results], type(m).__name__)
"""

PROFILED = """\
import statistics, threading
import numpy as np
x = np.linspace(0, 1, 100_000)
y = np.sin(x) * 3
if y.max() > 1:
    np.ediff1d(x * 2)
thread = threading.Thread(target=lambda: print(y.min(), x.device))
thread.start()
statistics.fmean(y[:20_000] + 1)
"""


@pytest.fixture
def both(python, tmp_path):
    def run(source, *args):
        (tmp_path / "program.py").write_text(source)
        args = args or ("program.py",)
        return python(*args), python("-m", "lazyarr", *args)

    return run


def test_scipy_and_matplotlib_give_the_same_output(both):
    pytest.importorskip("scipy")
    pytest.importorskip("matplotlib")
    plain, ours = both(SCIENCE)
    assert plain.returncode == ours.returncode == 0, ours.stderr
    assert ours.stdout == plain.stdout


def test_multiprocessing_gives_the_same_output_and_its_workers_get_lazyarr(both):
    plain, ours = both(PROCESSES)
    assert plain.returncode == ours.returncode == 0, ours.stderr
    assert ours.stdout == plain.stdout
    assert set(re.findall(r"worker has (\w+)", ours.stderr)) == {"lazyarr"}


@pytest.mark.parametrize("start", [["program.py"], ["-m", "program"], ["folder"]], ids=" ".join)
def test_arguments_globals_and_the_exit_code_are_pythons(both, start, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "__main__.py").write_text(SURROUNDINGS)
    plain, ours = both(SURROUNDINGS, *start, "--profile", "--", "-m", "two words")
    assert (ours.stdout, ours.stderr, ours.returncode) == (plain.stdout, "", 3)


@pytest.mark.parametrize("source", [FAILING, "x = (1,\n", "raise KeyboardInterrupt"], ids=["chain", "syntax", "ctrl-c"])
def test_tracebacks_are_pythons(both, source):
    plain, ours = both(source)
    assert plain.returncode != 0
    assert (ours.stderr, ours.returncode) == (plain.stderr, plain.returncode)


def test_a_result_does_not_see_a_later_write_to_a_mapped_file(both):
    plain, ours = both(MAPPED)
    assert ours.stdout == plain.stdout == f"{[1.0] * 6} memmap\n", ours.stderr


def test_only_the_programs_own_modules_get_lazyarr_and_never_a_lazy_scalar(python, tmp_path):
    (tmp_path / "env" / "site-packages").mkdir(parents=True)
    (tmp_path / "env" / "site-packages" / "library.py").write_text("import numpy")
    (tmp_path / "neighbour.py").write_text("import numpy")
    (tmp_path / "program.py").write_text(WHO_GETS_WHAT)
    done = python("-m", "lazyarr", "program.py")
    expected = ["lazyarr lazyarr lazyarr numpy True", "lazyarr True", "True False", "{True} 3.0", "{True} 100000.0"]
    assert done.stdout.splitlines() == expected, done.stderr


def test_the_profile_says_what_each_line_cost_and_what_forced_it(python, tmp_path):
    (tmp_path / "program.py").write_text(PROFILED)
    done = python("-m", "lazyarr", "--profile", "--device", "cpu", "program.py", LAZYARR_CACHE_DIR=str(tmp_path / "c"))
    assert done.stdout == "0.0 cpu\n", done.stderr
    heading, *lines = done.stderr.splitlines()
    rows = {line.split()[0]: line for line in lines}
    assert list(rows) == [*(f"program.py:{n}" for n in (3, 4, 5, 6, 7, 9)), "all", "profiling", "remainder", "total"]
    columns = "line (ms) recording planning compiling kernels NumPy sum launches GB/s fallbacks forced by"
    assert heading.split() == columns.split()
    assert re.fullmatch(r"program.py:4( +\d+\.\d\d){2}", rows["program.py:4"])
    assert re.fullmatch(r"program.py:5( +\d+\.\d\d){4,5} +1 +\d+\.\d +y\.max\(\)", rows["program.py:5"])
    assert re.search(r" ediff1d +np\.ediff1d\(x \* 2\)$", rows["program.py:6"])
    assert rows["program.py:9"].endswith("statistics.fmean(y[:20_000] + 1)")


def test_the_profile_has_no_line_of_a_library_outside_the_programs_folder(python, tmp_path):
    for folder in "app", "elsewhere":
        (tmp_path / folder).mkdir()
    (tmp_path / "elsewhere" / "library.py").write_text("def peak(x):\n    return (x * 2).max()")
    source = "import sys; sys.path.append('elsewhere')\nimport library, numpy\nlibrary.peak(numpy.ones(100_000))"
    (tmp_path / "app" / "program.py").write_text(source)
    done = python("-m", "lazyarr", "--profile", "app/program.py")
    assert re.findall(r"^\S+:\d+", done.stderr, re.MULTILINE) == ["program.py:3"], done.stderr


def test_the_device_holds_in_the_programs_threads(python, tmp_path):
    device = [name for name in la.devices() if not name.startswith("cuda")][-1]
    (tmp_path / "program.py").write_text(
        "import numpy, threading; threading.Thread(target=lambda: print(numpy.ones(5).device)).start()"
    )
    done = python("-m", "lazyarr", f"--device={device}", "program.py")
    assert done.stdout == f"{device}\n", done.stderr
    assert device in python("-m", "lazyarr", "--devices").stdout


@pytest.mark.parametrize(
    ("args", "words"),
    [([], "name a script"), (["absent.py"], "can't open file"), (["--device", "abacus", "x.py"], "abacus")],
)
def test_a_bad_command_line_is_explained(python, args, words):
    done = python("-m", "lazyarr", *args)
    assert done.returncode == 2 and words in done.stderr and "Traceback" not in done.stderr
