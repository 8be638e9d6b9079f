"""Two real Ray workers on loopback."""

import os
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

from dtrt import InputError, Scorer, bulk
from dtrt.bulk.cluster import ray_cluster
from dtrt.cli import main
from tests.support.commands import assert_one_line_error, without
from tests.support.sealed import can_seal, run_sealed

sealing = pytest.mark.skipif(not can_seal(), reason="this system gives no network namespace")


@pytest.fixture(scope="module")
def sealed_job(model, tmp_path_factory):
    """The command, where nothing can leave the machine. Ray is made to find a TPU, about which it would ask."""
    folder = tmp_path_factory.mktemp("sealed")
    (folder / "pairs").mkdir()
    (folder / "pairs" / "a.csv").write_text("src,dst\n1,2\n")
    script = (
        "from ray._private.accelerators import TPUAcceleratorManager as tpus;"
        "tpus.get_current_node_num_accelerators = staticmethod(lambda: 4); from dtrt.cli import main; main()"
    )
    arguments = ["bulk", "score", folder / "pairs", "--out", folder / "out", "--model", model]
    return run_sealed(sys.executable, "-c", script, *arguments), folder / "out"


@pytest.fixture(scope="module")
def cluster(request):
    if can_seal() and request.getfixturevalue("sealed_job")[0]["attempts"]:
        pytest.fail("this Ray reaches out, so it is not started with a network")
    with ray_cluster(None) as ray:
        if ray.cluster_resources()["CPU"] < 2:
            pytest.skip("two workers need two cores")
        yield ray


@pytest.fixture
def pairs(tmp_path, log):
    """Six files, of both kinds."""
    (folder := tmp_path / "pairs" / "day=1").mkdir(parents=True)
    (folder / "_SUCCESS").touch()
    for part in range(6):
        src, dst = np.random.default_rng(part).integers(220, size=(2, 30_000)).astype(str)
        frame = pd.DataFrame(
            {"src": np.char.zfill(src, part % 3), "dst": dst, "time": np.resize(log[1], len(src))}
        )
        frame.to_csv(folder / f"{part}.csv", index=False) if part % 2 else frame.to_parquet(
            folder / f"{part}.parquet"
        )
    return folder.parent


def read(file):
    return (
        pd.read_parquet(file)
        if file.suffix == ".parquet"
        else pd.read_csv(file, dtype={"src": str, "dst": str})
    )


def test_each_file_of_events_sees_its_own_earlier_rows(cluster, model, tmp_path):
    (tmp_path / "events").mkdir()
    (tmp_path / "events" / "a.csv").write_text("src,dst,time\nnew,2,2026-05-01\nnew,3,2026-05-09\n")
    (result,) = bulk.score_folder(tmp_path / "events", tmp_path / "out", model, events=True)
    expected = Scorer.load(model, "cpu").score("new", [2, 3], ["2026-05-01", "2026-05-09"], events=True)
    np.testing.assert_allclose(read(result).score, expected, atol=1e-6)
    assert read(result).cold.isna().tolist() == [False, True]


@sealing
def test_a_job_tries_to_reach_nothing_outside_the_machine(sealed_job):
    done, out = sealed_job
    assert (done["status"], done["attempts"]) == (0, 0), done["stderr"]
    assert len(read(out / "a.csv")) == 1


@sealing
def test_an_attempt_would_be_refused_and_counted():
    # An address that is kept for examples. Connecting a datagram socket only looks up the route.
    script = "import socket; socket.socket(type=socket.SOCK_DGRAM).connect(('192.0.2.1', 9))"
    done = run_sealed(sys.executable, "-c", script)
    assert "Network is unreachable" in done["stderr"]
    assert done["attempts"] == 1


@pytest.mark.parametrize(
    ("asked", "placed"),
    [
        (("auto", None), ("cpu", 0)),
        (("auto", 0), ("cpu", 0)),
        (("auto", 0.5), ("auto", 0.5)),
        (("cuda", None), ("cuda", 1)),
        (("webgpu", None), ("webgpu", 0)),
    ],
)
def test_a_worker_opens_no_gpu_that_it_was_not_given(asked, placed):
    assert bulk.jobs._placement(*asked) == placed


def test_a_gpu_backend_with_no_gpu_for_its_workers_is_refused(model, pairs, tmp_path):
    with pytest.raises(InputError, match="`gpus`"):
        bulk.score_folder(pairs, tmp_path / "out", model, backend="tensorrt", gpus=0)


def test_scores_equal_one_process_s_even_when_a_worker_is_killed(cluster, model, pairs, tmp_path):
    out, killed, workers = tmp_path / "out", [], set()

    def kill_one_at_work():
        deadline = time.monotonic() + 120
        while not (out / "_SUCCESS").exists() and time.monotonic() < deadline:
            for child in psutil.Process().children(recursive=True):
                try:
                    if any(file.path.endswith(".partial") for file in child.open_files()):
                        workers.add(child.pid)
                        if not killed:
                            child.kill()
                            killed.append(child.pid)
                except psutil.Error:
                    continue
            time.sleep(0.02)

    killer = threading.Thread(target=kill_one_at_work, daemon=True)
    killer.start()
    written = bulk.score_folder(pairs, out, model, workers=2, backend="cpu")
    killer.join()
    assert len(killed) == 1
    assert len(workers) >= 2
    assert sorted(file for file in out.rglob("*") if file.is_file()) == [out / "_SUCCESS", *written]
    scorer = Scorer.load(model, "cpu")
    assert len(written) == 6
    for file in written:
        given, scored = read(pairs / file.relative_to(out)), read(file)
        pd.testing.assert_frame_equal(scored[list(given)], given)
        np.testing.assert_allclose(scored.score, scorer.score(given.src, given.dst, given.time), atol=1e-6)


def test_the_command_recommends_and_names_a_bad_file(cluster, model, tmp_path):
    (folder := tmp_path / "sources").mkdir()
    (folder / "a.csv").write_text("src\n5\n17\n")
    (folder / "b.csv").write_text("src,note\n5,x\n,y\n")
    arguments = [
        "bulk",
        "recommend",
        folder,
        "--out",
        tmp_path / "out",
        "--model",
        model,
        "-k",
        3,
        "--exclude-seen",
    ]
    result = CliRunner().invoke(main, [*map(str, arguments), "--out-format", "parquet"])
    assert "1 of 2 files failed" in result.stderr
    assert_one_line_error(result, "b.csv, line 3")
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["a.csv.parquet"]
    expected = Scorer.load(model, "cpu").recommend([5, 17], 3, exclude_seen=True)[0]
    assert read(tmp_path / "out" / "a.csv.parquet").dst.tolist() == expected.ravel().tolist()


def test_the_cluster_reports_nothing_and_listens_only_on_loopback(cluster):
    hosts = set()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # Idle workers come and go.
            hosts |= {one.laddr.ip for one in child.net_connections() if one.status == "LISTEN"}
    assert hosts
    assert hosts <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert cluster.get(cluster.remote(lambda: os.environ["RAY_USAGE_STATS_ENABLED"]).remote()) == "0"


def test_nothing_is_replaced_unasked(model, pairs, tmp_path):
    with pytest.raises(InputError, match="overlap"):
        bulk.score_folder(pairs, pairs / "scores", model)
    (mine := tmp_path / "out" / "day=1" / "1.csv").parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(InputError, match="overwrite=True"):
        bulk.score_folder(pairs, tmp_path / "out", model)


def test_a_missing_extra_is_named(model, pairs, tmp_path):
    done = without(["ray"], "dtrt", "bulk", "score", pairs, "--out", tmp_path / "out", "--model", model)
    assert "Add the 'ray' extra" in done.stderr


def test_with_no_subcommand_it_shows_its_help():
    lines = CliRunner().invoke(main, ["bulk"]).output.splitlines()
    assert lines[0].startswith("Usage:")
    assert [line.split()[0] for line in lines[-2:]] == ["recommend", "score"]


def test_candidates_are_read_with_the_same_options_as_sources(cluster, model, tmp_path):
    (tmp_path / "sources").mkdir()
    (tmp_path / "sources" / "a.csv").write_text("src\n5\n", "utf-16")
    (tmp_path / "stock.csv").write_text("dst\n7\n9\n", "utf-16")
    arguments = ["bulk", "recommend", tmp_path / "sources", "--out", tmp_path / "out", "--model", model]
    more = ["--candidates", tmp_path / "stock.csv", "--encoding", "utf-16", "--time", "2026-05-01"]
    assert CliRunner().invoke(main, list(map(str, arguments + more))).exit_code == 0
    assert sorted(pd.read_csv(tmp_path / "out" / "a.csv").dst) == [7, 9]
