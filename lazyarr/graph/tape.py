"""Remembers how nodes depend on the arguments of a function that is being differentiated.

Evaluation makes a node forget its arguments, so every evaluation lets the tapes look first. What a
tape holds counts as in use, and so no kernel overwrites it.
"""

from __future__ import annotations

from _thread import RLock  # threading's own, without the millisecond that it takes to import
from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

from lazyarr.core.context import answers, tapes
from lazyarr.graph.node import BUFFER, Node
from lazyarr.ir.tuples import NamedTuple


class Form(NamedTuple):
    """What a node was before its evaluation."""

    kind: str
    attr: Any
    args: tuple[Node, ...]


class Tape:
    """Dependence ends at integers and booleans, which have no derivative to lose."""

    def __init__(self, inputs: Iterable[Node]) -> None:
        self.forms = dict.fromkeys(inputs, Form(BUFFER, None, ()))  # arguments before their consumers
        self.pauses: set[int] = set()  # how many forms there were at each evaluation
        self._constants: WeakSet[Node] = WeakSet()
        self._lock = RLock()

    def follows(self, root: Node) -> bool:
        """Whether `root` depends on an input. All the nodes between them are then among the forms."""
        with self._lock:
            stack = [root]
            while stack:
                node = stack.pop()
                if self._is_known(node):
                    continue
                if unknown := [arg for arg in node.args if not self._is_known(arg)]:
                    stack += [node, *reversed(unknown)]
                elif not self.add(node, Form(node.kind, node.attr, node.args)):
                    self._constants.add(node)
            return root in self.forms

    def _is_known(self, node: Node) -> bool:
        return node in self.forms or not node.args or node in self._constants

    def add(self, node: Node, form: Form) -> bool:
        """Take in a node whose arguments have been followed, if it depends on an input."""
        depends = node.dtype.kind in "fc" and any(arg in self.forms for arg in form.args)
        if depends:
            self.forms[node] = form._replace(args=(*form.args,))  # The node's own tuple would add no references.
        return depends


def is_followed(node: Node) -> bool:
    return any(tape.follows(node) for tape in tapes.copy())


@answers
def before_evaluating(roots: Iterable[Node]) -> None:
    for root in roots:
        for tape in tapes.copy():
            tape.follows(root)
    for tape in tapes.copy():
        tape.pauses.add(len(tape.forms))
