"""One Scorer among threads and processes."""

import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from dtrt import BackendError, DtrtError, FolderError, Scorer
from dtrt.backends import choice
from tests.support.fake_gpu import is_on_gpu
from tests.support.live import later_edges

forking = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def test_calls_that_race_an_observer_each_see_one_whole_history(model, log):
    steps = [later_edges(log, 60, seed) for seed in range(40)]
    src, dst, _ = later_edges(log, 700, seed=99)
    calm = Scorer.load(model, "cpu")
    states = np.array(
        [calm.score(src, dst), *(calm.observe(*step) and calm.score(src, dst) for step in steps)]
    )
    assert np.abs(np.diff(states, axis=0)).max(axis=1).min() > 1e-3
    scorer, done, progress = Scorer.load(model, "cpu", threads=2), threading.Event(), threading.Semaphore(0)

    def read():
        seen = []
        try:
            while not done.is_set():
                progress.release()
                (state,) = (np.abs(states - scorer.score(src, dst)).max(axis=1) < 1e-5).nonzero()[0]
                seen.append(state)
        finally:
            progress.release(len(steps))
        return seen

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        try:
            for step in steps:
                progress.acquire()
                scorer.observe(*step)
        finally:
            done.set()
            sys.setswitchinterval(interval)
    seen = [reader.result() for reader in readers]
    assert all(each == sorted(each) for each in seen)
    assert len(set().union(*seen)) > 5


def test_observers_in_threads_lose_nothing(own_model):
    scorer = Scorer.load(own_model, "cpu")
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda n: scorer.observe(f"n{n}", f"n{n + 1}", 1777600000, save=n % 9 == 0), range(200))
        )
    scorer.save()
    state = Scorer.load(own_model, "cpu").state
    assert (len(state.history), sum(text[0] == "n" for text in state.nodes.ids)) == (3200, 201)


def in_fork(work):
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=lambda: results.put(work()), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    return results.get()


@forking
def test_a_fork_works_even_while_another_thread_observes_and_saves_nothing_twice(own_model, log):
    scorer, pairs = Scorer.load(own_model, "cpu", threads=2), log[0][:900].T
    scorer.observe("parent", 1, 1777600000)
    expected = scorer.score(*pairs)

    def work():
        scores = scorer.score(*pairs)
        scorer.observe("child", 1, 1777600000, save=True)
        return scores

    with scorer.live._lock:
        np.testing.assert_array_equal(in_fork(work), expected)
    scorer.save()
    assert len(scorer.state.history) == 3002
    assert not scorer.cold("parent", "child").any()


@forking
def test_after_a_fork_auto_leaves_the_gpu_and_a_named_gpu_says_why_not(own_model, gpu, monkeypatch):
    monkeypatch.setattr(choice, "_rate", lambda runner, *_: 1e9 if is_on_gpu(runner) else 1)
    auto, named = Scorer.load(own_model), Scorer.load(own_model, "tensorrt")
    assert auto.backend == "tensorrt"
    assert in_fork(lambda: (auto.backend, auto.score(1, 2)[0])) == ("cpu", pytest.approx(auto.score(1, 2)[0]))

    def refusal():
        with pytest.raises(BackendError) as raised:
            named.score(1, 2)
        return str(raised.value)

    assert "after a fork" in in_fork(refusal)


def test_a_spawned_process_gets_the_unsaved_edges_too(model):
    scorer = Scorer.load(model, "cpu")
    scorer.observe("new", 1, 1777600000)
    assert len(pickle.dumps(scorer)) < 5000
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(scorer.score, ("new", 1)) == scorer.score("new", 1)


@forking
def test_a_read_only_folder_scores_and_observes_in_memory(own_model):
    scorer = Scorer.load(own_model, "cpu")
    scorer.observe("new", 1, 1777600000, save=True)
    for path in (*own_model.iterdir(), own_model):
        path.chmod(0o555)

    def work():
        os.chdir(own_model)
        if os.getuid() == 0:  # Who may write anywhere.
            os.chroot(".")
            os.setuid(65534)
        reader = Scorer.load(".", "cpu")
        score = reader.score("new", 1)
        reader.observe("newer", 1, 1777600000)
        assert not reader.refresh()
        with pytest.raises(FolderError, match="Could not write"):
            reader.save()
        return score

    try:
        assert in_fork(work) == scorer.score("new", 1)
    finally:
        own_model.chmod(0o755)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_closing_lets_go_of_every_file_and_thread(own_model, log, caplog):
    threads = threading.active_count()
    gc.disable()
    try:
        with Scorer.load(own_model, "cpu", threads=2, mmap=True) as scorer:
            scorer.score(*log[0].T)
            scorer.recommend(1)
            scorer.observe(1, 2, 1777600000)
            assert str(own_model) in Path("/proc/self/maps").read_text()
        assert str(own_model) not in Path("/proc/self/maps").read_text()
    finally:
        gc.enable()
    assert threading.active_count() <= threads
    assert "1 observed edges that were not saved" in caplog.text
    scorer.close()
    with pytest.raises(DtrtError, match="closed"):
        scorer.score(1, 2)


def test_one_thread_means_no_other(model, log, monkeypatch):
    monkeypatch.setattr(threading.Thread, "start", None)
    assert len(Scorer.load(model, "cpu", threads=1).score(*log[0].T)) == 3000


def test_importing_loads_no_runtime_reader_or_server():
    heavy = "onnxruntime tensorrt tensorrt_rtx cuda.bindings pyarrow duckdb pandas fastapi ray filelock torch"
    script = f"import sys, dtrt; print([name for name in {heavy.split()} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
