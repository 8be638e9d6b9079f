import dataclasses
import json
from dataclasses import asdict

import click
import numpy as np
import pytest
from click.testing import CliRunner

from dtrt.cli.reading import log_options, pair_options
from dtrt.errors import InputError
from dtrt.schema import Schema
from dtrt.tables import ReadOptions
from dtrt.tables.parsing.ticks import read_span, read_ticks

T = 1_700_000_000


@pytest.mark.parametrize(
    ("text", "positions"),
    [
        (f"Timestamp,TARGET,Source\n{T},b,a", [2, 1, 0]),
        (f"rating,to_id,FromNodeId,created_at\n5,b,a,{T}", [2, 1, 3]),
        (f"from,to,subject,date\na,b,hi,{T}", [0, 1, 3]),
        (f"movieId,userId,rating,timestamp\n1,1,5,{T}", [1, 0, 3]),
        (f",u,i,ts,label,idx\n0,1,2,{T},0,1", [1, 2, 3]),
        ("hero,villain,met\nx,y,2024-01-01", [0, 1, 2]),
        (f"1 2 5 {T}\n2 3 -1 {T + 1}", [0, 1, 3]),
        (f"1,2,{T},5\n2,3,{T + 1},6", [0, 1, 2]),
        ("1 2\t1 21574\n1 3\t1 21570", [0, 1, 3]),
        ("% sym positive\n% 2 3 3\n1 2 5000 9\n1 3 6000 7", [0, 1, 3]),
        ("2024-01-01,a,b\n2024-01-02,b,c", [1, 2, 0]),
        (f"555-123-4567,555-123-9999,{T}", [0, 1, 2]),
        ("10.0.0.1 10.0.0.2 2024-01-01", [0, 1, 2]),
        ("1 2 0\n2 3 0\n1 3 1", [0, 1, 2]),
    ],
)
def test_columns_are_found(read, text, positions):
    log = read(text)
    assert log.layout.positions == positions


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("src,dst,weight\na,b,1\nb,c,2", "`time`"),
        ("1,2,5\n2,3,1\n1,3,4", "`time`"),
        ("1 2 1\n2 3 1", "`time`"),
        ("% asym positive\n1 2 5000\n1 3 6000", "`time`"),
        (f"1,2,{T},{T}\n2,3,{T},{T}", "`time`"),
        (f"{T},1,2\n{T + 1},2,3", "`time`"),
        ("31220 1558 1567\n31240 1567 1558\n31260 1558 1567", "`time`"),
        ("src,dst,date,time\na,b,2024-01-01,10:00", "`time`"),
        (f"source,sender,target,time\na,b,c,{T}", "`src`"),
        (f"x,y,z,time\na,b,c,{T}", "`src` and `dst`"),
        (f"from_date,to_date,p,q,time\n1,2,a,b,{T}", "`src` and `dst`"),
        (f"0,1,2\n5,6,{T}\n6,7,{T}", "header=True or header=False"),
    ],
)
def test_doubt_names_the_option(read, text, option):
    with pytest.raises(InputError, match=f"Pass {option}"):
        read(text)


def test_a_time_of_day_is_not_dropped_unasked(read):
    with pytest.raises(InputError, match="time=3"):
        read("a b 2024-01-01 10:00:00")


def test_columns_by_name_or_position(read, edges):
    text = "x,y,z,w\na,b,c,5\n"
    assert edges(read(text, src="Z", dst=1, time="4")) == [("c", "a", "5")]
    assert "Ignored columns: y (see --edge-features)" in read(text, src="z", dst="x", time="w").notes
    with pytest.raises(InputError, match=r'no column "when" for `time`. It has columns 1 "x", 2 "y"'):
        read(text, time="when")
    with pytest.raises(InputError, match="different columns"):
        read(text, src=1, dst="x")


def test_bipartite(read):
    text = "user,item,time\n2,1,1\n1,1,2\n"
    log = read(text)
    assert (log.nodes.ids, log.nodes.is_item().tolist()) == (["1", "2", "1"], [False, False, True])
    assert (log.ends.dtype, log.ends.tolist()) == (np.int32, [[1, 2], [0, 2]])
    assert read(text, bipartite=False).nodes.ids == ["1", "2"]
    assert read("% bip unweighted\n1 1 1 5\n").bipartite
    assert read("% sym unweighted\n1 2 1 5\n").undirected


@pytest.fixture
def read_times(read):
    return lambda times, **options: read("src,dst,time\n" + "".join(f"a,b,{t}\n" for t in times), **options)


@pytest.mark.parametrize(
    ("times", "options", "shown"),
    [
        ([T], {}, "2023-11-14 22:13:20"),
        ([f"{T}123"], {}, "2023-11-14 22:13:20.123"),
        ([f"{T}123456"], {}, "2023-11-14 22:13:20.123456"),
        ([f"{T}123456789"], {}, "2023-11-14 22:13:20.123456789"),
        ([f"{T}.123456789"], {}, "2023-11-14 22:13:20.123456789"),
        ([-T * 1000, 5], {}, "1916-02-18 01:46:40"),
        ([20240131, 20240201], {}, "2024-01-31"),
        ([20240131101500], {}, "2024-01-31 10:15:00"),
        (["1066-10-14", "2024-01-01"], {}, "1066-10-14"),
        (["01/02/2024", "13/02/2024"], {}, "2024-02-01"),
        (["01/02/2024", "02/13/2024"], {}, "2024-01-02"),
        (["01/02/2024"], {"time_format": "%d/%m/%Y"}, "2024-02-01"),
        (["01/02/03"], {"time_format": "year-first"}, "2001-02-03"),
        ([5 * 10**10], {"time_unit": "ms"}, "50000000000"),
        ([T * 1000], {"time_unit": "steps"}, str(T * 1000)),
        ([-3, 4], {}, "-3"),
    ],
)
def test_times(read_times, times, options, shown):
    log = read_times(times, **options)
    assert log.clock.show(log.times[0]) == shown
    assert read_ticks(log.clock, [str(time) for time in times]).tolist() == log.times.tolist()


def test_seconds_from_zero_take_durations_and_snapshot_numbers_do_not(read_times):
    log = read_times([0, 864_000])
    assert np.ptp(log.times) == 10 * read_span(log.clock, "1d")
    assert read_times([0, 50]).clock.second is None


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "03/04/2024"], 'line 2: "01/02/2024".*time_format'),
        ([5 * 10**10], "line 2: .*time_unit"),
        ([T, T, T * 1000], f'line 4: "{T}000".*time_unit'),
        ([T * 1000, T, T * 1000], f'line 3: "{T}".*time_unit'),
    ],
)
def test_doubtful_times_are_never_skipped(read_times, times, message):
    with pytest.raises(InputError, match=message):
        read_times(times, skip_bad_rows=True)


def test_a_schema_survives_json(read):
    log = read("user,item,time,x,k\n1,1,13/01/2024,1,p\n1,2,14/01/2024,2,p\n", edge_features="x,k")
    schema, _, _ = log.encode(np.ones(2, bool))
    assert Schema.from_json(json.loads(json.dumps(asdict(schema), allow_nan=False))) == schema


@pytest.mark.parametrize("decorate", [log_options, pair_options])
def test_command_options_are_read_options(decorate):
    seen = []
    command = click.command()(decorate(lambda **given: seen.append(ReadOptions(**given))))
    assert CliRunner().invoke(command, ["--src", "2", "--no-header", "--separator", "tab"]).exit_code == 0
    assert dataclasses.replace(seen[0], node_features=None) == ReadOptions(
        src="2", header=False, separator="\t"
    )


@pytest.mark.parametrize("name", ["time_unit", "time_format", "separator", "encoding", "decimal"])
def test_bad_options(name):
    with pytest.raises(InputError, match=f"`{name}`"):
        ReadOptions(**{name: "nonsense"})
