from lazyarr.core.buffer import Buffer
from lazyarr.core.node import Node

def old_values(node: Node) -> Buffer: ...
