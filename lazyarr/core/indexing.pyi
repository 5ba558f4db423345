from typing import Any

from lazyarr.core.layout import Layout

def narrowed(layout: Layout, key: Any) -> Layout | Any: ...
