"""Time single calls on small data beside NumPy: operators, indexing, recording, and a sweep of the namespace."""

import argparse
import statistics
import timeit
import warnings

import numpy

import lazyarr

HEADLINE = ["a + b", "2.5 * a + b", "a += b", "np.sqrt(a)", "a.sum()", "a @ b", "np.where(m, a, b)"]
INDEXING = ["M[i, :k]", "M[i]", "M[i, j]", "M[i, j] = c", "M[i, :k] -= c * M[j, :k]"]
RECORDED = ["a + b", "a * 2.5", "np.sqrt(a)", "a > b", "a**2"]
# Every public function is tried with these arguments, until NumPy takes some.
ARGUMENTS = ["(a)", "(a, b)", "(M)", "(M, M)", "(5)", "(n)", "(n, n)", "([a, b])", "(a, 2)", "(m, a, b)", "(a, 0, 1)"]
NOT_CALLED = "info save savez savez_compressed savetxt show_config show_runtime test setbufsize set_printoptions seterr"
OTHERS = """
    a[3]; a[1:]; a[n]; a[m]; a[::-1]; M[:, 1]; M[n % 9]; a[3] = 1.0; a[1:] = 0; a[m] = 1; a[n] = b; M[1] = M[2]
    len(a); M.T; a.shape; a.dtype; a.real; list(a); -a; a**2; a**3; a**0.5; a > b
    m & m; ~m; n * 2; n / 2; a * n; a * m; M + M[0]
    M @ M; M @ M[0]; abs(a); a.sum() * 2; a.max() > 1; float(a.sum()); a[0] * a; a[0] + a[1]; M.sum(axis=0); M.mean(1)
    a.astype(int); a.reshape(10, 10); a.view(); a.item(0); a.fill(1); np.array([1.0, 2.0, 3.0]); np.array([a, b])
    np.zeros((3, 3)); np.full(3, 1.0); np.linspace(0, 1, 9); np.arange(0, 1, 0.1); np.sqrt(2.0); np.asarray(a, float)
    np.add(a, b, out=a); np.add.reduce(a); np.add.at(a, n, 1); np.einsum("ij,jk", M, M); np.cross(a[:3], b[:3])
    np.r_[a, b]
    rng.random(); rng.random(3); rng.normal(size=3); rng.integers(9); rng.choice(a); np.random.rand(3)
    np.random.randn()
"""


def names_in(np, size, side=10):
    rng = numpy.random.default_rng(0)
    data = {"a": rng.random(size), "b": rng.random(size), "m": rng.random(size) < 0.5, "n": numpy.arange(size)}
    data["M"] = rng.random((side, side)) + side * numpy.eye(side)
    arrays = {name: np.array(values) for name, values in data.items()}
    return arrays | {"np": np, "rng": np.random.default_rng(0), "i": 3, "j": 4, "k": 8, "c": 1e-9}


def nanoseconds(*cases):
    """The best time of each (statement, names), taken in turns."""
    timers = [timeit.Timer(x, ";".join(f"{k} = G['{k}']" for k in names), globals={"G": names}) for x, names in cases]
    number = min(int(3e-4 / (timers[0].timeit(3) / 3)) + 1, 400)
    return [min(times) / number * 1e9 for times in zip(*([x.timeit(number) for x in timers] for _ in range(25)))]


def speed_up(statement, *sizes):
    theirs, ours = nanoseconds(*((statement, names_in(np, *sizes)) for np in (numpy, lazyarr)))
    return theirs / ours


def calls_that_work():
    owners = {"np": numpy, "np.linalg": numpy.linalg, "np.fft": numpy.fft, "a": numpy.ndarray}
    for prefix, owner in owners.items():
        for name in getattr(owner, "__all__", dir(owner)):
            thing = getattr(owner, name)
            if name[0] == "_" or not callable(thing) or isinstance(thing, type) or name in NOT_CALLED.split():
                continue
            for arguments in ["()", "(2)", "(b)"] if prefix == "a" else ARGUMENTS:
                try:
                    eval(call := f"{prefix}.{name}{arguments}", names_in(numpy, 100))
                except Exception:
                    continue
                yield from [call] * (name not in ("tofile", "dump", "resize"))
                break


def speed_ups():
    """Rows of a statement, the sizes that it is timed at, and how many times as fast as NumPy it is at each."""
    rows = [(x, "3, 100, 3,000", [speed_up(x, size) for size in (3, 100, 3000)]) for x in HEADLINE]
    rows += [(x, "50², 2,000²", [speed_up(x, 9, side) for side in (50, 2000)]) for x in INDEXING]
    for statement in RECORDED:
        theirs, ours = nanoseconds(("a + b", names_in(numpy, 1)), (statement, names_in(lazyarr, 100_000)))
        rows.append((statement, "Recorded, beside NumPy's `a + b` of one element", [theirs / ours]))
    return [[f"`{statement}`", sizes, ", ".join(f"{x:.2f}x" for x in ratios)] for statement, sizes, ratios in rows]


def sweep():
    """The speed-up of each call on 100 elements, worst first."""
    with warnings.catch_warnings(action="ignore"):
        calls = [*calls_that_work(), *(x.strip() for line in OTHERS.strip().splitlines() for x in line.split(";"))]
        return dict(sorted(((x, speed_up(x, 100)) for x in calls), key=lambda item: item[1]))


def verdict(ratios):
    slow = [call for call, ratio in ratios.items() if ratio < 0.8]
    return (
        f"Over {len(ratios)} calls on 100 elements the geometric mean is "
        f"**{statistics.geometric_mean(ratios.values()):.2f}x** NumPy. {len(slow)} are below 0.8x, and the worst are "
        f"{', '.join(f'`{call}` ({ratios[call]:.2f}x)' for call in slow[:5])}."
    )


def main():
    argparse.ArgumentParser(prog="python -m benchmarks.small_calls", description=__doc__).parse_args()
    for statement, sizes, ratios in speed_ups():
        print(f"{statement:28} {ratios:22} {sizes}")
    ratios = sweep()
    print(verdict(ratios))
    print(", ".join(f"{call} {ratio:.2f}" for call, ratio in ratios.items() if ratio < 0.9))


if __name__ == "__main__":
    main()
