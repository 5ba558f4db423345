"""Ways in for code that was written for NumPy, numexpr or Dask."""

from typing import Any


def register_sizeof(sizeof: Any) -> None:
    """Dask calls this in every process, by an entry point. It loads nothing until one of our arrays is met."""

    def register() -> None:
        from lazyarr.interop import chunks

        chunks.register()

    sizeof.register_lazy("lazyarr", register)
