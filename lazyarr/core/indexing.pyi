from typing import Any

from numpy.typing import NDArray

from lazyarr.core.buffer import Buffer
from lazyarr.core.layout import Layout

def narrowed(layout: Layout, key: Any) -> Layout | Any: ...
