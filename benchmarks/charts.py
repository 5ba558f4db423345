"""Draws the two charts of the docs."""

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from benchmarks.engines import TITLES
from benchmarks.timing import over_numpy

# A marker as well as a colour for each engine, so that they can be told apart in grey.
STYLES = {
    "lazyarr": {"color": "#0072B2", "marker": "o"},
    "numexpr": {"color": "#E69F00", "marker": "s"},
    "numba": {"color": "#009E73", "marker": "^"},
    "jax": {"color": "#CC79A7", "marker": "D"},
    "torch": {"color": "#D55E00", "marker": "v"},
    "ceiling": {"color": "#444444", "marker": "|", "markeredgewidth": 2},
}


def _new_axes(height, title, machine):
    figure = Figure(figsize=(8, height), dpi=120, layout="constrained")
    figure.suptitle(title, fontweight="bold")
    axes = figure.subplots()
    axes.set_title(machine, fontsize=9, color="#555555")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    axes.set_axisbelow(True)
    return axes


def _show_factors(axis):
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x" if value >= 0.25 else f"1/{1 / value:g}x"))
    axis.set_minor_formatter(NullFormatter())


def _save(axes, path):
    axes.figure.legend(loc="outside lower center", ncols=len(STYLES), frameon=False)
    axes.figure.savefig(path)


def draw_workloads(table, machine, path):
    names = sorted(table, key=lambda name: over_numpy(table[name]))
    axes = _new_axes(1.8 + 0.25 * len(names), "Speed-up over NumPy, by workload", machine)
    for engine, style in STYLES.items():
        if points := [(over_numpy(table[x], engine), y) for y, x in enumerate(names) if engine in table[x]]:
            emphasis = {"markersize": 9, "zorder": 3} if engine == "lazyarr" else {"markersize": 6, "alpha": 0.85}
            axes.plot(*zip(*points), linestyle="", label=TITLES[engine], **style, **emphasis)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set_xlabel("NumPy's time over the engine's, warm (further right is faster)")
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(-0.7, len(names) - 0.3)
    _show_factors(axes.xaxis)
    _save(axes, path)


def draw_sizes(table, machine, path):
    axes = _new_axes(4.5, "Speed-up over NumPy of ten operations, by size", machine)
    for engine, style in STYLES.items():
        if points := [(size, over_numpy(row, engine)) for size, row in table.items() if engine in row]:
            emphasis = {"linewidth": 2.5, "zorder": 3} if engine == "lazyarr" else {"linewidth": 1, "markersize": 4}
            axes.plot(*zip(*points), label=TITLES[engine], **style, **emphasis)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_yscale("log", base=2)
    axes.set_xlabel("Elements (float64)")
    axes.set_ylabel("NumPy's time over the engine's, warm")
    _show_factors(axes.yaxis)
    _save(axes, path)
