"""Rewrites a Dask graph so that the operations on each chunk make one task."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import dask.array as da
from dask._task_spec import convert_legacy_graph
from dask.base import tokenize
from dask.blockwise import Blockwise
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Alias, Task, TaskRef

from lazyarr.interop.chunks import Chain

Key = Any


def fuse_together(arrays: Sequence[Any]) -> list[Any]:
    outputs = dict.fromkeys(flatten([x.__dask_keys__() for x in arrays]))
    graph = HighLevelGraph.merge(*(x.__dask_graph__() for x in arrays)).cull(set(outputs))
    rewrite = _Rewrite(graph, outputs, tokenize([x.name for x in arrays]))
    fused = rewrite.graph()
    names = [rewrite.key(next(flatten(x.__dask_keys__())))[0] for x in arrays]
    return [x if name == x.name else da.Array(fused, name, x.chunks, meta=x._meta) for x, name in zip(arrays, names)]


class _Rewrite:
    def __init__(self, graph: Any, outputs: dict[Key, None], token: str) -> None:
        self.old, self.outputs, self.token = graph, outputs, token
        self.layer_of = {key: name for name, layer in graph.layers.items() for key in layer}
        self.nodes = convert_legacy_graph(dict(graph))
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

    def chains(self) -> dict[Key, list[Key]]:
        """For each task that is left, the keys that it computes, its own last."""
        end: dict[Key, Key] = {}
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
        chains = defaultdict(list)
        for key in self.order:
            chains[end[key]].append(key)
        return chains

    def annotations(self, layer: str) -> Any:
        return self.old.layers[layer].annotations or None

    def name(self, name: Any) -> str:
        return f"{name}-lazyarr-{self.token}" if isinstance(name, str) else tokenize(name, self.token)

    def key(self, key: Key) -> Key:
        if self.layer_of.get(key) not in self.changed:
            return key
        return (self.name(key[0]), *key[1:]) if isinstance(key, tuple) else self.name(key)

    def task(self, keys: list[Key]) -> Any:
        last = self.nodes[keys[-1]]
        if keys[-1] not in self.lazy or (len(keys) == 1 and not (isinstance(last, Task) and last.dependencies)):
            return last.substitute({x: self.key(x) for x in last.dependencies}, key=self.key(keys[-1]))
        inside = set(keys)
        sources = list(dict.fromkeys(x for key in keys for x in self.nodes[key].dependencies if x not in inside))
        chain = Chain(sources, [(key, self.nodes[key]) for key in keys])
        return Task(self.key(keys[-1]), chain, *(TaskRef(self.key(x)) for x in sources))

    def graph(self) -> Any:
        tasks: defaultdict[str, dict[Key, Any]] = defaultdict(dict)
        needs: defaultdict[str, set[str]] = defaultdict(set)
        # Dask expects the layer of an array to have the array's name, which culling has changed.
        renamed = {name: self.name(name) for name in self.old.layers}
        renamed |= {self.layer_of[key]: self.key(key)[0] for key in self.outputs}
        for last, keys in self.chains().items():
            layer = self.layer_of[last]
            tasks[layer][self.key(last)] = self.task(keys) if layer in self.changed else self.nodes[last]
            sources = {x for key in keys for x in self.nodes[key].dependencies}.difference(keys)
            needs[layer].update(self.layer_of[x] for x in sources if x in self.layer_of)
        # A layer of futures has no tasks, and it keeps its data alive.
        used = {*tasks, *(name for names in needs.values() for name in names)}
        layers = {
            renamed[name]: MaterializedLayer(tasks[name], self.annotations(name)) if name in self.changed else layer
            for name, layer in self.old.layers.items()
            if name in used
        }
        return HighLevelGraph(layers, {renamed[name]: {renamed[x] for x in needs[name] - {name}} for name in used})
