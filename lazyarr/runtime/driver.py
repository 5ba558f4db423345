"""What the tables of a launch need from the driver, which is in the core."""

from lazyarr.core.driver import END, TURN

__all__ = ["END", "TURN"]
