"""Layouts visit the same positions as NumPy's views of `arange`."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from lazyarr.graph.layout import Layout, box_of, coordinates, dense, flipped, reshaped, through

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
shapes = array_shapes(min_dims=1, max_dims=3, max_side=6)


def positions(layout):
    return layout.offset + sum(index * stride for index, stride in zip(np.indices(layout.shape), layout.strides))


def layout_of(view):
    return Layout(view.shape, tuple(stride // view.itemsize for stride in view.strides), int(view.flat[0]))


@st.composite
def views(draw, shape=None):
    """A view of the positions of a dense array, sliced and transposed."""
    shape = shape or draw(shapes)
    key = [slice(draw(st.integers(0, n - 1)), None, draw(st.sampled_from([1, 1, 2, -1]))) for n in shape]
    view = np.arange(math.prod(shape)).reshape(shape)[tuple(key)]
    view = view[tuple(slice(draw(st.integers(1, n))) for n in view.shape)]
    return view.transpose(draw(st.permutations(range(len(shape)))))


@st.composite
def shapes_of_size(draw, size):
    shape = []
    for _ in range(draw(st.integers(0, 2))):
        shape.append(draw(st.sampled_from([n for n in range(1, size + 1) if size % n == 0])))
        size //= shape[-1]
    return (*shape, size)


@quick
@given(views(), st.data())
def test_transposes_flips_and_broadcasts(view, data):
    layout, order = layout_of(view), data.draw(st.permutations(range(view.ndim)))
    wider = (2, *(3 if n == 1 else n for n in view.shape))
    np.testing.assert_array_equal(positions(layout.transposed(order)), view.transpose(order))
    np.testing.assert_array_equal(positions(flipped(layout, order[:2])), np.flip(view, order[:2]))
    np.testing.assert_array_equal(positions(layout.broadcast_to(wider)), np.broadcast_to(view, wider))
    assert layout.is_dense() == view.flags.c_contiguous


@quick
@given(views())
def test_collapsing_keeps_the_walk_and_leaves_nothing_to_collapse(view):
    collapsed = layout_of(view).collapsed()
    np.testing.assert_array_equal(np.ravel(positions(collapsed)), view.ravel())
    assert 1 not in collapsed.shape
    assert collapsed.collapsed() == collapsed


@quick
@given(views(), st.data())
def test_reshaping_succeeds_where_numpy_gives_a_view(view, data):
    shape = data.draw(shapes_of_size(view.size))
    found, expected = reshaped(layout_of(view), shape), view.reshape(shape)
    assert (found is not None) == np.shares_memory(view, expected)
    if found:
        np.testing.assert_array_equal(positions(found), expected)


@quick
@given(views(), st.data())
def test_composition_is_right_and_needs_no_copy_without_a_reshape(inner, data):
    shape = data.draw(st.just(inner.shape) | shapes_of_size(inner.size))
    outer = data.draw(views(shape))
    composed = through(layout_of(outer), layout_of(inner))
    assert composed or shape != inner.shape
    if composed:
        np.testing.assert_array_equal(positions(composed), inner.ravel()[outer])


@quick
@given(shapes, st.data())
def test_coordinates_are_found_exactly_where_they_are_linear(shape, data):
    walk = data.draw(views(data.draw(shapes_of_size(math.prod(shape)))))
    expected = np.stack(np.unravel_index(walk.ravel(), shape)).reshape(len(shape), *walk.shape)
    steps = [np.diff(index, axis=axis) for index in expected for axis in range(walk.ndim)]
    found = coordinates(layout_of(walk), shape)
    assert (found is not None) == all(len(np.unique(step)) <= 1 for step in steps)
    if found:
        np.testing.assert_array_equal([positions(x) for x in found], expected)


@quick
@given(shapes, st.data())
def test_box_is_found_exactly_where_a_region_is_one(shape, data):
    region = data.draw(views(data.draw(st.just(shape) | shapes_of_size(math.prod(shape)))))
    bounds = [(int(index.min()), int(index.max()) + 1) for index in np.unravel_index(region.ravel(), shape)]
    box = positions(dense(shape))[tuple(slice(*ends) for ends in bounds)]
    expected = (tuple(start for start, _ in bounds), box.shape) if np.array_equal(box.ravel(), region.ravel()) else None
    assert box_of(layout_of(region), shape) == expected
