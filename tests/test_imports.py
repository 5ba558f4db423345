"""No module needs another that needs it, even inside a function or only for its types."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parent.parent
# These three are written with lazyarr's own names, among which type checkers must find them.
FOR_TYPES_ONLY = {("lazyarr", f"lazyarr.{name}") for name in ("sparse", "packed", "mesh")}


def imports(folder):
    """Of each module. `from a import b` has both `a.b` and `a` as candidates."""
    for path in (ROOT / folder).rglob("*.py"):
        parts, found = path.relative_to(ROOT).with_suffix("").parts, []
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                found += [[x.name] for x in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = ".".join([*parts[: -node.level], *filter(None, [node.module])])
                found += [[f"{base}.{x.name}", base] for x in node.names]
        yield ".".join(parts).removesuffix(".__init__"), found


def test_imports_have_no_circles():
    modules = dict(x for folder in ("lazyarr", "benchmarks", "asv_bench", "tools") for x in imports(folder))
    edges = {
        (name, needed)
        for name, found in modules.items()
        for candidates in found
        if (needed := next(filter(modules.__contains__, candidates), name)) != name
    }
    assert edges > FOR_TYPES_ONLY
    folders = {(a.partition(".")[0], b.partition(".")[0]) for a, b in edges}
    for graph in (edges - FOR_TYPES_ONLY, {(a, b) for a, b in folders if a != b}):
        order = graphlib.TopologicalSorter()
        for name, needed in graph:
            order.add(name, needed)
        order.prepare()  # Its error names a circle.
