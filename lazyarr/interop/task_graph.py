"""Rewrites a Dask graph so that the operations on each chunk make one task."""

from __future__ import annotations

import functools
import operator
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.blockwise import Blockwise
from dask.core import flatten, get, get_dependencies, istask
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Alias, DataNode, GraphNode, Task, TaskRef

from lazyarr.interop.chunks import Chain
from lazyarr.interop.reach import Reach, package_of

Key = Any

_TAKE_ANY_ARRAY = sys.stdlib_module_names | {"dask", "distributed", "lazyarr", "numpy", "toolz", "xarray"}
_LATER_STAGE = re.compile("-(partial|aggregate)-")


def fuse_together(arrays: Sequence[Any]) -> list[Any]:
    outputs = dict.fromkeys(flatten([x.__dask_keys__() for x in arrays]))
    graph = HighLevelGraph.merge(*(x.__dask_graph__() for x in arrays)).cull(set(outputs))
    rewrite = _Rewrite(graph, outputs, tokenize([x.name for x in arrays]))
    fused = rewrite.graph()
    names = [rewrite.key(next(flatten(x.__dask_keys__())))[0] for x in arrays]
    return [x if name == x.name else da.Array(fused, name, x.chunks, meta=x._meta) for x, name in zip(arrays, names)]


def _node(graph: dict[Key, Any], key: Key) -> Any:
    """Dask's older way to write a task, as nested tuples, becomes a `Task`. None if the data is on a cluster."""
    value = graph[key]
    if isinstance(value, TaskRef):
        value = Alias(key, value.key)
    if isinstance(value, GraphNode):
        return None if isinstance(value, Alias) and value.target == key else value
    sources = list(get_dependencies(graph, key))
    if not (sources or istask(value) or type(value) is list):
        return DataNode(key, value)
    if sources and type(value) is type(sources[0]) and not istask(value):
        return Alias(key, value)
    return Task(key, functools.partial(_run_tuples, key, value, sources), *map(TaskRef, sources))


def _run_tuples(key: Key, task: Any, sources: list[Key], *values: Any) -> Any:
    return get({key: task}, [key], dict(zip(sources, values)))[0]


class _Rewrite:
    def __init__(self, graph: Any, outputs: dict[Key, None], token: str) -> None:
        self.old, self.outputs, self.token = graph, outputs, token
        self.layer_of = {key: name for name, layer in graph.layers.items() for key in layer}
        tasks = dict(graph)
        self.nodes = {key: node for key in tasks if (node := _node(tasks, key)) is not None}
        self.verdicts: dict[str, bool] = {}  # of `takes_ours`, by layer
        self.consumers: defaultdict[Key, list[Key]] = defaultdict(list)
        for key, node in self.nodes.items():
            for source in node.dependencies:
                self.consumers[source].append(key)
        self.order = self.sorted_keys()
        self.lazy = {key for key in self.nodes if self.runs_lazily(key)}
        # A task that may differ from the user's needs a key of its own. The data that it starts from keeps its keys.
        self.changed = {self.layer_of[key] for key, node in self.nodes.items() if node.dependencies}

    def sorted_keys(self) -> list[Key]:
        """Sources before their consumers."""
        waiting = {key: sum(x in self.nodes for x in node.dependencies) for key, node in self.nodes.items()}
        order = [key for key, count in waiting.items() if not count]
        for key in order:
            for consumer in self.consumers[key]:
                waiting[consumer] -= 1
                if not waiting[consumer]:
                    order.append(consumer)
        return order

    def is_blockwise(self, key: Key) -> bool:
        return key in self.layer_of and isinstance(self.old.layers[self.layer_of[key]], Blockwise)

    def runs_lazily(self, key: Key) -> bool:
        """Blockwise tasks do, and so does a task that alone reads one of them, as the first stage of `argmax`."""
        node = self.nodes[key]
        if not isinstance(node, Task | Alias):
            return False
        if self.is_blockwise(key):
            return True
        sources = list(node.dependencies)
        return len(sources) == 1 and self.is_blockwise(sources[0]) and len(self.consumers[sources[0]]) == 1

    def takes_ours(self, key: Key) -> bool:
        """Not if other code in its layer names NumPy's class, as in a test that a lazy array would fail."""
        if (layer := self.layer_of[key]) not in self.verdicts:
            reach = Reach([self.nodes[key]], lambda x: package_of(x) not in _TAKE_ANY_ARRAY, ("func", "args", "kwargs"))
            self.verdicts[layer] = "ndarray" not in reach.names and all(x is not np.ndarray for x in reach.objects)
        return self.verdicts[layer]

    def starts_a_reduction(self, key: Key) -> bool:
        """Dask tells the later stages of a reduction by their names alone."""
        users = self.consumers[key]
        later = all(x not in self.lazy and _LATER_STAGE.search(self.layer_of[x]) for x in users)
        return key in self.lazy and key not in self.outputs and later

    def chains(self) -> dict[Key, list[Key]]:
        """For each task that is left, the keys that it computes, in order."""
        end: dict[Key, Key] = {}
        leaders: dict[Any, Key] = {}
        # Blocks of one array that meet in a task, as in a contraction, are computed in parallel.
        meeting = {key: Counter(map(self.layer_of.get, self.nodes[key].dependencies)) for key in self.lazy}
        for key in reversed(self.order):
            users, layer = self.consumers[key], self.layer_of[key]
            joins = (
                key in self.lazy
                and key not in self.outputs
                and len({end[x] for x in users}) == 1
                and all(x in self.lazy and meeting[x][layer] == 1 for x in users)
                and self.annotations(layer) == self.annotations(self.layer_of[end[users[0]]])
            )
            end[key] = end[users[0]] if joins else key
            if self.starts_a_reduction(key) and not self.annotations(layer):
                # Reductions of one chunk, such as its mean and its variance, share their passes over it.
                end[key] = leaders.setdefault(frozenset(self.nodes[key].dependencies), key)
        chains = defaultdict(list)
        for key in self.order:
            chains[end[key]].append(key)
        return chains

    def annotations(self, layer: str) -> Any:
        return getattr(self.old.layers.get(layer), "annotations", None) or None

    def name(self, name: Any) -> str:
        return f"{name}-lazyarr-{self.token}" if isinstance(name, str) else tokenize(name, self.token)

    def key(self, key: Key) -> Key:
        if self.layer_of.get(key) not in self.changed:
            return key
        return (self.name(key[0]), *key[1:]) if isinstance(key, tuple) else self.name(key)

    def tasks(self, keys: list[Key]) -> Iterator[tuple[str, Any, set[str]]]:
        """What takes the place of a chain: tasks, each with its layer and the layers that it reads."""
        last, layer, inside = self.nodes[keys[-1]], self.layer_of[keys[-1]], set(keys)
        sources = list(dict.fromkeys(x for key in keys for x in self.nodes[key].dependencies if x not in inside))
        needs = {self.layer_of[x] for x in sources if x in self.layer_of}
        if len(keys) == 1 and isinstance(last, Alias):  # Its own `substitute` may ignore the new key.
            yield layer, Alias(self.key(keys[0]), self.key(last.target)), needs
            return
        if len(keys) == 1 and not (keys[0] in self.lazy and sources):
            yield layer, last.substitute({x: self.key(x) for x in sources}, key=self.key(keys[0])), needs
            return
        results = [key for key in keys if key in self.outputs or not inside.issuperset(self.consumers[key])]
        chain = Chain(sources, [(key, self.nodes[key], self.takes_ours(key)) for key in keys], results)
        arguments = [TaskRef(self.key(x)) for x in sources]
        if len(results) == 1:
            yield layer, Task(self.key(keys[-1]), chain, *arguments), needs
            return
        together = f"reductions-{tokenize(sorted(self.layer_of[x] for x in results))}"
        shared = Task((self.name(together), tokenize(results)), chain, *arguments)
        yield together, shared, needs
        for number, key in enumerate(results):
            yield self.layer_of[key], Task(self.key(key), operator.getitem, shared.ref(), number), {together}

    def graph(self) -> Any:
        tasks: defaultdict[str, dict[Key, Any]] = defaultdict(dict)
        needs: defaultdict[str, set[str]] = defaultdict(set)
        for keys in self.chains().values():
            for layer, task, sources in self.tasks(keys):
                tasks[layer][task.key] = task
                needs[layer] |= sources - {layer}
        # A layer of futures has no tasks, and it keeps its data alive.
        used = {*tasks, *(name for names in needs.values() for name in names)}
        # Dask expects the layer of an array to have the array's name, which culling has changed.
        names = {x: self.name(x) for x in used} | {self.layer_of[key]: self.key(key)[0] for key in self.outputs}
        layers = {
            names[x]: MaterializedLayer(tasks[x], self.annotations(x))
            if x in self.changed or x not in self.old.layers
            else self.old.layers[x]
            for x in sorted(used)
        }
        return HighLevelGraph(layers, {names[x]: {names[source] for source in needs[x]} for x in used})
