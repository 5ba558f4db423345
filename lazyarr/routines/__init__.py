"""NumPy's functions by topic, written over the graph's few node kinds. Importing a module registers its functions."""

from lazyarr.routines import (  # noqa: F401
    binning,
    choosing,
    conversion,
    creation,
    files,
    formulas,
    grids,
    joining,
    products,
    reductions,
    scans,
    searching,
    statistics,
    stencils,
    ufunc_methods,
    views,
)
