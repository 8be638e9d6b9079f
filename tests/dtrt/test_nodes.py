import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dtrt.errors import InputError
from dtrt.schema.nodes import Nodes
from dtrt.tables.readers.queries import find_pairs

NODES = Nodes(["007", "7", "8", "NA", str(2**64 - 1), "é"])
COLUMNS = [list, tuple, np.array, pd.Series, pd.Index, pd.Categorical, pl.Series, pa.array]


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize("values", [[7, 8], [7.0, 8.0], ["7", " 8 "]])
@pytest.mark.parametrize("column", COLUMNS)
def test_an_id_is_its_text_in_any_column(column, values, repeats):
    ends = find_pairs(NODES, column(values * repeats), column(values[::-1] * repeats))
    assert ends.dtype == np.int64
    assert ends.tolist() == [[1, 2], [2, 1]] * repeats


@pytest.mark.parametrize("repeats", [1, 50])
def test_mixed_values(repeats):
    values = ["007", 7, 7.0, np.int8(8), b"NA", 2**64 - 1, "é"] * repeats
    assert find_pairs(NODES, values, "7")[:, 0].tolist() == [0, 1, 1, 2, 3, 4, 5] * repeats


@pytest.mark.parametrize("column", [list, lambda values: np.array(values, np.uint64)])
def test_long_integers_stay_exact(column):
    assert find_pairs(NODES, column([2**64 - 1, 7] * 40), 8)[:2, 0].tolist() == [4, 1]


def test_uuids():
    one = uuid.UUID(int=5)
    assert find_pairs(Nodes([str(one)]), one, pa.array([one.bytes], pa.uuid())).tolist() == [[0, 0]]


def test_scalars_are_repeated():
    assert find_pairs(NODES, 7, "8").tolist() == [[1, 2]]
    assert find_pairs(NODES, np.int64(7), [8, "NA"]).tolist() == [[1, 2], [1, 3]]
    assert find_pairs(NODES, [8, "NA"], pa.scalar(7)).tolist() == [[2, 1], [3, 1]]
    assert find_pairs(NODES, [], 7).shape == find_pairs(NODES, np.array([]), pa.array([])).shape == (0, 2)


def test_unknown_ids_match_within_a_call_and_are_forgotten():
    assert find_pairs(NODES, ["x", 9, "x"], ["9", "y", 7]).tolist() == [[6, 7], [7, 8], [6, 1]]
    assert find_pairs(NODES, "y", "y").tolist() == [[6, 6]]
    assert len(NODES) == 6


def test_bipartite_sides_are_apart():
    nodes = Nodes(["1", "2", "1"], np.array([False, False, True]))
    assert find_pairs(nodes, [1, 2, 5], [1, 2, 5]).tolist() == [[0, 2], [1, 4], [3, 5]]


@pytest.mark.parametrize("before", [1, 50])
@pytest.mark.parametrize("value", [None, float("nan"), " ", 2.0**53, np.float32(2**24), True, pd.NA, [1]])
def test_bad_ids_name_their_position(value, before):
    with pytest.raises(InputError, match=rf"dst\[{before}\] is"):
        find_pairs(NODES, 7, [7] * before + [value])


@pytest.mark.parametrize("column", [np.array, pd.Series, pl.Series, pa.array])
def test_gaps_in_columns(column):
    with pytest.raises(InputError, match=r"src\[50\] is missing"):
        find_pairs(NODES, column([7.0] * 50 + [None]), 7)


@pytest.mark.parametrize("src", [[7], [7, 7, 7], {7, 8}, np.zeros((2, 2))])
def test_shapes_must_agree(src):
    with pytest.raises(InputError):
        find_pairs(NODES, src, [7, 8])
