"""NumPy's functions by topic, written over the graph's few node kinds. Importing a module registers its functions."""

from lazyarr.frontend.api import indexing, methods, operators, protocols  # noqa: F401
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

methods.install()
