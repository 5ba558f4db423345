"""Our named tuples stand in for the standard ones."""

from __future__ import annotations

import collections
import pickle

import pytest

from lazyarr.ir import tuples


class Span(tuples.NamedTuple):
    start: int
    stop: int
    step: int = 1


def test_they_compare_hash_and_print_as_the_standard_ones():
    theirs = collections.namedtuple("Span", "start stop step")(1, 5, 1)
    for ours in (Span(1, 5), Span(1, 5, 1), Span(stop=5, start=1), Span(1, 9)._replace(stop=5)):
        assert (ours, hash(ours), repr(ours), ours._fields) == (theirs, hash(theirs), repr(theirs), theirs._fields)
        assert (ours.start, ours.stop, ours.step) == theirs
        assert repr(pickle.loads(pickle.dumps(ours))) == repr(theirs)


def test_they_cannot_change():
    for name in ("start", "other"):
        with pytest.raises(AttributeError):
            setattr(Span(1, 5), name, 0)


@pytest.mark.parametrize(("values", "named"), [([1], {}), ([1] * 4, {}), ([1, 5], {"stop": 5}), ([1, 5], {"other": 5})])
def test_each_field_is_given_once(values, named):
    with pytest.raises(TypeError, match="Span takes"):
        Span(*values, **named)
