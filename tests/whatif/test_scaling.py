"""The solver against trying every assignment, and the reading of strides against NumPy at two batch sizes."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from memtrace_analysis.whatif.scaling.degrees import HIGHEST, Degrees
from memtrace_analysis.whatif.scaling.dimensions import Factors, shape_of, variables_of
from memtrace_analysis.whatif.shapes import Layout

SUMS = st.lists(st.integers(1, 4), max_size=3).map(tuple)


@given(st.lists(st.tuples(SUMS, SUMS), max_size=3), st.tuples(st.integers(1, 4), st.integers(0, 1)), SUMS)
def test_bounds_hold_for_every_solution_and_a_refused_assumption_changes_nothing(equations, assumed, asked):
    degrees = Degrees()
    variables = [degrees.new() for _ in range(4)]
    whole = degrees.whole_of(tuple(variables[:2]))
    for left, right in equations:
        degrees.equate(left, right)
    before = degrees.bounds(asked)
    is_accepted = degrees.assume({assumed[0]: (assumed[1],) * 2, whole: (1, 1)})
    solutions = [
        values
        for values in itertools.product([0], *[range(HIGHEST + 1)] * 4)
        if values[assumed[0]] == assumed[1] and values[1] + values[2] == 1
        if all(sum(values[n] for n in left) == sum(values[n] for n in right) for left, right in equations)
    ]
    low, high = degrees.bounds(asked)
    assert is_accepted or (not solutions and (low, high) == before)
    assert all(low <= sum(values[n] for n in asked) <= high for values in solutions)


def viewed(array, steps):
    """Each step swaps two neighbouring dimensions, or merges them if that needs no copy."""
    for kind, position in steps:
        axis, shape = position % array.ndim, array.shape
        if kind == "transpose":
            array = array.swapaxes(axis, axis - 1)
        elif kind == "merge" and axis and array.strides[axis - 1] == array.strides[axis] * shape[axis]:
            array = array.reshape(*shape[: axis - 1], -1, *shape[axis + 1 :])
    return array


@given(
    st.lists(st.sampled_from([2, 4, 8]), min_size=1, max_size=3),
    st.integers(0, 3),
    st.sampled_from([2, 4, 8]),
    st.lists(st.tuples(st.sampled_from(["transpose", "merge"]), st.integers(0, 5)), max_size=5),
)
def test_a_view_has_the_batch_in_the_dimension_that_grows_with_it(sizes, position, batch, steps):
    axis = position % (len(sizes) + 1)
    stored, larger = (np.empty([*sizes[:axis], size, *sizes[axis:]]) for size in (batch, 7 * batch))
    seen, factors = viewed(stored, steps), Factors()
    dimensions = tuple(factors.free(size) if n == axis else factors.fixed(size) for n, size in enumerate(stored.shape))
    view = factors.view(dimensions, Layout(stored.shape, stored.strides), Layout(seen.shape, seen.strides))
    assert shape_of(view.dimensions) == seen.shape
    assert [bool(variables_of(each)) for each in view.dimensions] == [
        size % 7 == 0 for size in viewed(larger, steps).shape
    ]
