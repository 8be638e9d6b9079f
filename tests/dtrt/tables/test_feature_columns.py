import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dtrt.errors import InputError
from dtrt.tables import ReadOptions
from dtrt.tables.readers.log import read_log

ONE = np.arcsinh(1)


def encode(log):
    return log.encode(np.ones(len(log.times), bool))


@pytest.fixture
def read_cells(read):
    def read_cells(cells, separator=",", **options):
        rows = [
            ("src", "dst", "time", "x"),
            *(("a", "b", str(i), f'"{cell}"') for i, cell in enumerate(cells)),
        ]
        return read("\n".join(map(separator.join, rows)), edge_features="x", **options)

    return read_cells


def test_columns_are_features_only_on_request(read):
    text = "src,dst,time,x,y\na,b,1,1,5\na,b,2,2,6\n"
    _, edge, node = encode(read(text))
    assert (edge.shape, node.shape) == ((2, 0), (2, 0))
    for wanted in ("all", "x,y", "4-5", ["X", 5]):
        assert encode(read(text, edge_features=wanted))[1].shape == (2, 2)
    with pytest.raises(InputError, match="is an id or the time"):
        read(text, edge_features="time")


def test_numbers_and_gaps(read_cells):
    _, edge, _ = encode(read_cells(["10", "20", "30", "", "n/a", "inf"]))
    assert edge.dtype == np.float32
    np.testing.assert_allclose(edge, [[-ONE, 0], [0, 0], [ONE, 0], [0, 1], [0, 1], [0, 1]], rtol=1e-6)


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,234.5", "2"], {}, [[1234.5], [2]]),
        (["1.234,5", "2,25"], {"separator": ";"}, [[1234.5], [2.25]]),
        (["1.5", "2.125"], {"separator": ";"}, [[1.5], [2.125]]),
        (["1,234", "2"], {"decimal": ","}, [[1.234], [2]]),
        (["1,234", "2"], {"decimal": "."}, [[1234], [2]]),
        (["1.5,2,3", "4,5e1,-6"], {}, [[1.5, 2, 3], [4, 50, -6]]),
        (["[1, 2]", "[3, null]", ""], {}, [[1, 2], [3, np.nan], [np.nan, np.nan]]),
        (["[ 1.  2.]", "3 4"], {}, [[1, 2], [3, 4]]),
    ],
)
def test_spellings_of_numbers(read_cells, cells, options, values):
    np.testing.assert_array_equal(read_cells(cells, **options).edge_columns[0].values, values)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "about 3"], 'line 4: "about 3" in column "x" is not a number'),
        (["1,234", "2"], "line 2: .*decimal"),
        (["$1", "$2"], "line 2: .*categories"),
        (["1,2,3", "1,2,3", "1,2,3,4"], "line 4: .* has 4 numbers where most rows have 3"),
        ([",".join(["0.5"] * 5000)], "over the limit"),
    ],
)
def test_bad_features(read_cells, cells, message):
    with pytest.raises(InputError, match=message):
        read_cells(cells)


def test_skipped_rows_leave_features_in_step(read_cells):
    log = read_cells(["1", "oops", "3"], skip_bad_rows=True)
    assert (log.edge_columns[0].values.tolist(), len(log.times)) == ([[1], [3]], 2)


def test_categories(read_cells):
    schema, edge, _ = encode(read_cells(["pay", "gift", "Pay ", "gift", "pay", "once", ""]))
    assert schema.edge_encoders[0].labels == ["pay", "gift"]
    assert edge[[0, 1, 2, 5, 6]].tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]]
    assert schema.describe_features() == ["Encoded edge features: x 3"]
    assert encode(read_cells("7788", categories="x"))[0].edge_encoders[0].labels == ["7", "8"]
    with pytest.raises(InputError, match="not a feature"):
        read_cells("78", categories="y")


@pytest.mark.parametrize("cells", [["p|q", "q", "p"], ["['p', 'q']", "['q']", "['p']"], ["p, q", "q", "p"]])
def test_tags(read_cells, cells):
    assert encode(read_cells(cells))[1].tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 0]]


def test_lists_in_frames():
    frame = pd.DataFrame(
        {"src": "a", "dst": "b", "time": [1, 2], "v": [[0.5, 1], [1.5, 0]], "k": [["p", "q"], ["p"]]}
    )
    np.testing.assert_allclose(
        encode(read_log(frame, ReadOptions(edge_features="v,k")))[1],
        [[-ONE, ONE, 1, 1], [ONE, -ONE, 1, 0]],
        rtol=1e-6,
    )


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.lists(st.tuples(st.floats(), st.sampled_from("pqr")), min_size=4, max_size=20), st.randoms())
def test_only_training_rows_count_and_their_order_does_not(rows, random):
    frame = pd.DataFrame(rows, columns=["x", "k"]).assign(src="a", dst="b", time=range(len(rows)))
    training, options = np.arange(len(rows)) < len(rows) - 2, ReadOptions(edge_features="x,k")
    schema, edge, _ = read_log(frame, options).encode(training)
    assert (abs(edge) <= 10).all()

    frame.loc[~training, ["x", "k"]] = [1e9, "later"]
    order = np.array(random.sample(range(len(rows)), len(rows)))
    other, shuffled, _ = read_log(frame.iloc[order], options).encode(training[order])
    assert other == schema
    assert shuffled[np.argsort(order)][training].tobytes() == edge[training].tobytes()


def test_jodie(read):
    text = "user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n"
    text += "0,0,0.0,0,1,9\n1,0,5.0,1,3,7\n"
    np.testing.assert_allclose(encode(read(text))[1], [[-ONE, ONE], [ONE, -ONE]], rtol=1e-6)
    assert encode(read(text, edge_features="none"))[1].shape == (2, 0)


def test_dyglib(save, tmp_path):
    path = save(",u,i,ts,label,idx\n0,1,2,0.0,0,2\n1,2,1,5.0,0,1\n", "ml_toy.csv")
    np.save(tmp_path / "ml_toy.npy", [[0.0, 0], [1, 0], [3, 0]])
    np.save(tmp_path / "ml_toy_node.npy", [[0.0], [5], [7]])
    _, edge, node = encode(read_log(path))
    np.testing.assert_allclose(np.hstack([edge, node]), [[ONE, -ONE], [-ONE, ONE]], rtol=1e-6)
    np.save(tmp_path / "ml_toy.npy", np.zeros((2, 1)))
    with pytest.raises(InputError, match='line 2: idx "2" is not a row'):
        read_log(path)


def test_arrays_are_checked(read, tmp_path):
    text = "src,dst,time\n0,1,1\n1,5,2\n"
    np.save(tmp_path / "three.npy", np.zeros((3, 2)))
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match="3 rows for 2 edges"):
        read(text, edge_features=tmp_path / "three.npy")
    with pytest.raises(InputError, match='none for node "5"'):
        read(text, node_features=tmp_path / "three.npy")
    with pytest.raises(InputError, match="not a plain"):
        read(text, edge_features=tmp_path / "objects.npy")


LOG = "src,dst,time\na,b,1\nb,c,2\nc,d,3\n"


@pytest.mark.parametrize(
    "text",
    [
        "id,age\nb,30\nz,1000\na,10\nc,20\n",
        "age;who\n30;b\n1000;z\n10;a\n20;c\n",
        "z 1000\nb 30\na 10\nc 20\n",
    ],
)
def test_node_features(read, save, text):
    log = read(LOG, node_features=save(text, "nodes.csv"))
    _, _, node = log.encode(np.array([True, True, False]))
    assert log.nodes.ids == ["a", "b", "c", "d", "z"]
    np.testing.assert_allclose(node[:, 0], np.arcsinh([-1, 1, 0, 0, 98]), rtol=1e-6)
    assert "cover 3 of the 4 nodes" in log.notes[-1]


def test_node_features_of_each_side(read):
    text = "userId,movieId,time\n1,1,1\n2,2,2\n"
    users, films = pd.DataFrame({"user": [1, 2], "x": [1, 3]}), pd.DataFrame({"item_id": [1, 2], "y": [3, 1]})
    _, _, node = encode(read(text, node_features=[users, films]))
    np.testing.assert_allclose(
        node, [[-ONE, 0, 0, 1], [ONE, 0, 0, 1], [0, 1, ONE, 0], [0, 1, -ONE, 0]], rtol=1e-6
    )
    either = pd.DataFrame({"id": [1, 3], "x": [1, 3]})
    with pytest.raises(InputError, match="node_side="):
        read(text, node_features=either)
    assert read(text, node_features=either, node_side="dst").nodes.ids == ["1", "2", "1", "2", "3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\na,1\na,2\n", 'line 3: node "a" already has a row'),
        ("id,x\nA,1\n", "none of its ids"),
        ("id\na\n", "needs features"),
    ],
)
def test_bad_node_features(read, save, text, message):
    with pytest.raises(InputError, match=f"nodes.csv.*{message}"):
        read(LOG, node_features=save(text, "nodes.csv"))
