"""The number of cores, for the packages above. The threads themselves are in the core."""

from lazyarr.core.threads import available_cores

__all__ = ["available_cores"]
