"""The native core, in Cython: mechanism only, one job a module. It imports nothing from the rest of lazyarr."""
