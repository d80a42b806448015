import numpy as np
import pyarrow as pa
import pytest

from clusterql.udfs import frames
from clusterql.udfs.frames import Lists, Texts

LISTS = [[1.0], None, [2.0, 3.0], [4.0], None, [5.0, 6.0, 7.0]]


@pytest.mark.parametrize("type", [pa.int8(), pa.uint16(), pa.int64(), pa.uint64(), pa.float32(), pa.float64()])
@pytest.mark.parametrize("values", [[9, 1, 2, 3], [None, 1, 2, 3], [9, 1, None, 3], [9]])
def test_a_slice_of_numbers_arrives_as_pyarrow_would_convert_it(type, values):
    array = pa.array(values, type)[1:]
    np.testing.assert_array_equal(frames.from_arrow(array), array.to_numpy(zero_copy_only=False), strict=True)


def test_a_slice_of_vectors_of_one_size_arrives_as_lists():
    lists = frames.from_arrow(pa.array([[1, 2], [3, 4], [5, 6], [7, 8]], pa.list_(pa.float32(), 2))[1:3])
    assert (lists.values.tolist(), lists.offsets.tolist()) == ([3, 4, 5, 6], [0, 2, 4])


def test_nan_and_masked_values_leave_as_null():
    values = np.ma.array(np.r_[np.arange(9.0), np.nan, 10], mask=np.arange(11) == 2)
    assert frames.to_arrow(values, pa.float64()).to_pylist() == [0, 1, None, *range(3, 9), None, 10]
    assert frames.to_arrow(np.ma.array(np.arange(6))[::2], pa.int32()).to_pylist() == [0, 2, 4]


@pytest.mark.parametrize("rows", [slice(2, 5), slice(4, 2), slice(-2, 99), slice(0, 6, 2), np.array([5, 1, 0, 5])])
def test_lists_are_taken_as_pyarrow_takes_them(rows):
    array = pa.array(LISTS)
    taken = frames.to_arrow(frames.from_arrow(array)[rows], array.type)
    taken.validate(full=True)
    assert taken.to_pylist() == [LISTS[row] for row in np.arange(len(LISTS))[rows]]


def test_parts_join_again_and_keep_one_copy_of_their_words():
    groups = np.array([2, 1, 2, 3, 1])
    frame = {"group": groups, "row": np.arange(5), "text": Texts.of(["a", None, "b", "c", "d"])}
    frame["list"] = Lists.of_rows(np.arange(10).reshape(5, 2))
    parts = dict(frames.split(frame, "group"))
    assert {group: part["row"].tolist() for group, part in parts.items()} == {1: [1, 4], 2: [0, 2], 3: [3]}
    joined = frames.by_row(frames.concatenate(list(parts.values())), "row")
    assert joined["text"].words == frame["text"].words
    assert joined["text"].codes.tolist() == frame["text"].codes.tolist()
    assert joined["list"].values.tolist() == list(range(10))
