"""NumPy's functions by topic, written over the graph's few node kinds. Importing a module registers its functions."""

from lazyarr.routines import binning, choosing, creation, joining, products, reductions, searching, ufunc_methods, views

__all__ = [
    "binning",
    "choosing",
    "creation",
    "joining",
    "products",
    "reductions",
    "searching",
    "ufunc_methods",
    "views",
]
