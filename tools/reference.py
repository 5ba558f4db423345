"""Prints docs/reference.md: our own names from their docstrings, and which of NumPy's have a version of ours.

Run `python -m tools.reference > docs/reference.md` after changing a public name or docstring, a routine or a ufunc.
"""

import importlib
import inspect
import re

import lazyarr as la
from tools import coverage_lists

HEAD = """\
# Reference

The names that lazyarr adds to NumPy's, and [which of NumPy's functions](#numpys-functions) have a version of our own.
`from lazyarr import *` imports only NumPy's. `python -m tools.reference` writes this page from the docstrings."""

# Each section's title, the page that teaches it, and its names.
SECTIONS = [
    ("Computing and settings", "getting-started", "get eval config set_config devices"),
    ("Looking inside", "laziness", "profile explain"),
    ("Existing code", "existing-code", "fuse"),
    ("Your own operations", "kernels", "vectorize reduce scan intrinsic schedule"),
    ("Kernels", "kernels", "kernel lang"),
    ("Gradients", "gradients", "grad value_and_grad jvp vjp jacobian hessian checkpoint custom_vjp stop_gradient"),
    ("Random numbers", "random", "random.counter_rng"),
    ("Sparse, packed and mesh data", "storage", "sparse packed mesh"),
    ("Files and clusters", "scale-out", "open store dask"),
]
ARRAY_METHODS = "get eval to_device to_pyopencl to_pycuda"
# Functions make these, and their constructors are private.
NOT_CALLED = {"sparse.SparseArray", "packed.PackedArray"}


def find(name):
    module, _, attribute = f"lazyarr.{name}".rpartition(".")
    return getattr(importlib.import_module(module), attribute, None) or importlib.import_module(f"lazyarr.{name}")


def call(name, value):
    """How it is called, without the annotations."""
    if not callable(value) or name in NOT_CALLED:
        return name
    parameters = inspect.signature(value).parameters.values()
    signature = inspect.Signature([x.replace(annotation=x.empty) for x in parameters if x.name != "self"])
    return name + re.sub(r"<class '(.*?)'>", r"\1", str(signature))


def entries(name, value):
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from entries(f"{name}.{member}", getattr(value, member))
        return
    summary, *rest = inspect.getdoc(value).split("\n\n")
    yield "\n\n".join([f"**`{call(name, value)}`**\\\n{summary}", *rest])
    if name == "random.counter_rng":
        value = type(value(0))
    if inspect.isclass(value):
        yield methods(value, [x for x, y in vars(value).items() if x[0] != "_" and _has_own_text(y)])


def _has_own_text(member):
    return (inspect.isfunction(member) or inspect.isdatadescriptor(member)) and member.__doc__


def methods(kind, names):
    members = [(name, getattr(kind, name)) for name in names]
    return "\n".join(f"- `.{call(name, x)}`: {' '.join(inspect.getdoc(x).split())}" for name, x in members)


def own_names():
    parts = [HEAD, "## Methods of arrays", methods(type(la.zeros(1 << 20)), ARRAY_METHODS.split())]
    for title, page, names in SECTIONS:
        parts += [f"## {title}", f"See [the manual]({page}.md)."]
        parts += [text for name in names.split() for text in entries(name, find(name))]
    return "\n\n".join(filter(None, parts))


if __name__ == "__main__":
    print(own_names(), coverage_lists.section(), sep="\n\n")
