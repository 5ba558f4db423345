"""Keeps plans from passing between tests, which patch the compiler and count what it does."""

import contextlib
from unittest import mock

from lazyarr.engine import evaluation, stored


def without_stored_plans():
    return mock.patch.multiple(stored, load=lambda key: None, save=lambda key, runnable: None, index=_NoIndex())


@contextlib.contextmanager
def own_plans():
    """No plan from before is used, and none is left behind."""
    with without_stored_plans(), mock.patch.dict(evaluation.plans, clear=True):
        yield


class _NoIndex(frozenset):
    def add(self, number):
        pass
