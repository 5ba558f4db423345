"""Remembers how nodes depend on the arguments of a function that is being differentiated.

There is no list of tapes. Each node carries those whose inputs it depends on, so a differentiation concerns only the
threads that work on its values. Evaluation makes a node forget its arguments, and so lets these tapes look first.
What a tape holds counts as in use, and no kernel overwrites it.

In a *stretch*, which is a call of a checkpointed function, the tape holds a pending *twin* in place of each new node.
The node itself can then be overwritten or freed, and the twin is computed when a derivative reads it.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lazyarr.core.context import answers, lock
from lazyarr.core.fingerprint import Graph
from lazyarr.core.node import Trace, scalar
from lazyarr.graph.layout import dense
from lazyarr.graph.node import BUFFER, EXTERN, RESULT, VIEW, Node, stored
from lazyarr.ir.tuples import NamedTuple

# The form of a node that has outlived its stretch. Its argument is its twin.
CHECKPOINT = "checkpoint"

_levels = itertools.count()


class Form(NamedTuple):
    """What a node was before its evaluation."""

    kind: str
    attr: Any
    args: tuple[Node, ...]


class History:
    """What a tape has seen."""

    def __init__(self) -> None:
        self.forms: dict[Node, Form] = {}  # arguments before their consumers
        self.pauses: set[int] = set()  # how many forms there were at each evaluation
        self.twins: list[Node] = []  # in the same order, with those that have no derivative

    def copy(self) -> History:
        """One that a pass can use up. It has twins of its own, so that those here stay pending and take no memory."""
        copy, renamed = History(), dict[Node, Node]()

        def all_renamed(nodes: Iterable[Node]) -> tuple[Node, ...]:
            return tuple([renamed.get(node, node) for node in nodes])

        for twin in self.twins:
            renamed[twin] = twin.twin(all_renamed(twin.args)) if twin.args else twin
        cuts: dict[int, list[tuple[Node, ...]]] = {}
        for node, (kind, attr, args) in self.forms.items():
            if kind == CHECKPOINT:
                if id(attr) not in cuts:  # All that outlive one stretch share its cuts.
                    cuts[id(attr)] = [all_renamed(cut) for cut in attr]
                attr = cuts[id(attr)]
            copy.forms[renamed.get(node, node)] = Form(kind, attr, all_renamed(args))
        copy.pauses = self.pauses
        return copy


class _Stretch:
    def __init__(self, start: int) -> None:
        self.start = start  # Its nodes have higher serial numbers.
        self.twins: WeakKeyDictionary[Node, Node] = WeakKeyDictionary()
        self.cuts: list[tuple[Node, ...]] = []  # the twins of what each evaluation took from the earlier ones


class Tape(Trace):
    """Open while the function runs. Of nested ones, the inner has the higher `level`."""

    def __init__(self) -> None:
        self.level = next(_levels)
        self._history = History()
        self._stretch: _Stretch | None = None

    def add_input(self, node: Node) -> Node:
        """A node with the same values that nothing else uses, since other uses of the same array are constants."""
        own = alias(node, (*node.traces, self))
        self._history.forms[own] = Form(BUFFER, None, ())
        return own

    def add(self, nodes: Sequence[Node], form: Form) -> None:
        """Say that new nodes, whose own form does not show it, are a function of others."""
        with lock:
            self.follow(form.args)
            twins: Any = self._stretch.twins if self._stretch else {}
            form = form._replace(args=tuple([twins.get(arg, arg) for arg in form.args]))
            for node in nodes:
                node.traces = (*node.traces, self)
                self._history.forms[node] = form

    def follow(self, roots: Iterable[Node]) -> None:
        """Take in the pending nodes between the inputs and `roots`."""
        with lock:
            self._take(Graph(dict.fromkeys(roots)).nodes)

    def finish(self) -> History:
        """Close it. Its marks stay on the nodes, and so it must not hold them."""
        with lock:
            self.close()
            history, self._history, self._stretch = self._history, History(), None
        return history

    def _take(self, nodes: Sequence[Node]) -> None:
        forms, stretch = self._history.forms, self._stretch
        if stretch and (cut := tuple([stretch.twins[x] for x in nodes if not x.args and x in stretch.twins])):
            stretch.cuts.append(cut)
        for node in sorted(nodes, key=operator.attrgetter("serial")):
            if not node.args or node in forms:
                continue
            if stretch and node.serial > stretch.start and node.kind not in (EXTERN, RESULT):
                if node in stretch.twins:
                    continue
                stretch.twins[node] = node = node.twin(tuple([stretch.twins.get(arg, arg) for arg in node.args]))
                self._history.twins.append(node)
            if self in node.traces:
                forms[node] = Form(node.kind, node.attr, (*node.args,))  # Its own tuple would add no references.

    def begin_stretch(self) -> bool:
        """False within another one, which this is then a part of."""
        if self._stretch:
            return False
        self._stretch = _Stretch(scalar(np.False_).serial)
        return True

    def end_stretch(self) -> None:
        with lock:
            stretch, self._stretch = self._stretch, None
            assert stretch is not None
            for node, twin in list(stretch.twins.items()):
                if twin in self._history.forms:
                    self._history.forms[node] = Form(CHECKPOINT, stretch.cuts, (twin,))
            self._history.pauses.add(len(self._history.forms))


def alias(node: Node, traces: Iterable[Tape]) -> Node:
    """Another node with the same values, which only these tapes follow."""
    traces = tuple(traces)
    if node.buffer is not None and not any(tape in traces for tape in node.traces):
        other = stored(node.buffer, node.shape, node.dtype)
    else:
        other = Node(VIEW, dense(node.shape), (node,), node.shape, node.size, node.dtype)
    other.traces = traces
    return other


def tapes_of(nodes: Iterable[Node]) -> list[Tape]:
    """Those that follow any of the nodes, the innermost last."""
    return sorted({tape for node in nodes for tape in node.traces}, key=operator.attrgetter("level"))


@answers
def before_evaluating(nodes: Sequence[Node]) -> None:
    for tape in tapes_of(nodes):
        tape._take(nodes)
        tape._history.pauses.add(len(tape._history.forms))
