"""A real server on loopback, and clients that send too much, too slowly, or go away."""

import json
import resource
import shutil
import signal
import socket
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx2
import psutil
import pytest

import dtformer
from dtrt import Scorer
from dtrt.storage.folder import Folder
from dtrt.storage.writing import writing
from tools.load_test import serving
from tools.overload_test import overload_test

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
JSON = {"Content-Type": "application/json"}
# Time limits that a test can wait out.
IMPATIENT = (
    "from dtrt.serving import limits; limits.IDLE_SECONDS = limits.BODY_SECONDS = limits.WAIT_SECONDS = 1"
)
ENDLESS = json.dumps(
    {"src": list(range(200)) * 200, "k": 1, "time": [1770000000 + 200 * at for at in range(40_000)]}
)


class Server:
    def __init__(self, process, port, stack):
        self.process, self.port, self._stack = process, port, stack
        self.http = stack.enter_context(
            httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30, headers=JSON)
        )

    def connect(self, content=b""):
        connection = self._stack.enter_context(socket.create_connection(("127.0.0.1", self.port), 20))
        with suppress(ConnectionError):
            connection.sendall(content)
        return connection

    def post(self, path, body, length=None):
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        return self.connect(f"{head}Content-Length: {length or len(body)}\r\n\r\n{body}".encode())

    def assert_healthy(self):
        began = time.monotonic()
        assert b" 200 " in self.connect(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n").recv(99)
        assert time.monotonic() - began < 1

    def peak_mb(self):
        with open(f"/proc/{self.process.pid}/status") as status:  # noqa: PTH123
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1000

    def wait_until_idle(self):
        deadline = time.monotonic() + 5
        while psutil.Process(self.process.pid).cpu_percent(0.3) > 20:
            assert time.monotonic() < deadline


@contextmanager
def server_of(model, *options, **more):
    with serving(model, "--backend", "cpu", *options, **more) as (process, port), ExitStack() as stack:
        yield Server(process, port, stack)


def wait_until_closed(connection):
    """The socket's timeout fails the test if it never is."""
    with suppress(ConnectionError):
        while connection.recv(2**20):
            pass


def test_a_body_costs_memory_in_proportion_to_its_limit(model):
    def many(item, count):
        return "[" + ",".join([item] * count) + "]"

    bodies = [
        ("/score", f'{{"dst": 1, "src": {many("null", 100_000)}}}', 422),
        ("/score", f'{{"dst": 1, "src": {many("null", 3_000_000)}}}', 413),
        ("/score", f'{{"dst": 1, "src": {many("null", 2_000_000)}}}', 422),
        ("/score", f'{{"dst": 1, "src": {many("[[[[[[[[]]]]]]]]", 900_000)}}}', 413),
        ("/score", json.dumps(dict.fromkeys(map(str, range(300_000)))), 413),
        ("/score", "[" * 100_000, 422),
        ("/observe", f'{{"src": 1, "dst": 1, "time": 1, "edge_features": {many("[true]", 200_000)}}}', 422),
        ("/recommend", f'{{"src": 1, "candidates": {many("null", 2_000_000)}}}', 422),
    ]
    with server_of(model) as server:
        before = server.peak_mb()
        for path, body, status in bodies:
            connection = server.post(path, body)
            server.assert_healthy()
            assert f" {status} ".encode() in connection.recv(99)
        assert server.peak_mb() - before < 150


def test_idle_sockets_and_unfinished_bodies_crowd_nothing_out(model):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    with server_of(model, preexec_fn=few_files) as server:
        before = server.peak_mb()
        for _ in range(1100):
            server.connect()
        server.assert_healthy()
        unfinished = [server.post("/score", " " * 15_000_000, 16_000_000) for _ in range(20)]
        server.assert_healthy()
        refusal = unfinished[-1].recv(999)
        assert b" 503 " in refusal
        assert b"retry-after: 1" in refusal
        assert server.http.post("/score", json={"src": 1, "dst": 2}).status_code == 200
        assert server.peak_mb() - before < 150

        for connection in unfinished:
            connection.close()
        server.wait_until_idle()
        assert server.http.post("/score", json={"src": 1, "dst": [2] * 50_000}).status_code == 200


def test_slow_and_oversized_requests_are_cut_off(own_model):
    with server_of(own_model, setup=IMPATIENT) as server:
        silent, half_a_head = (
            server.connect(),
            server.connect(b"GET /health HTTP/1.1\r\nHost: localhost\r\nHo"),
        )
        half_a_body = server.post("/score", "{", 99)
        unread = server.post("/embed", json.dumps({"src": 1, "dst": list(range(10_000))}))
        for size in (20_000, 2_000_000):
            connection = server.connect(
                b"GET /health HTTP/1.1\r\nHost: localhost\r\nCookie: " + b"x" * size + b"\r\n\r\n"
            )
            with suppress(ConnectionResetError):
                assert b" 431 " in connection.recv(99)
        assert b" 431 " in server.connect(b"GET /" + b"x" * 20_000).recv(99)
        wait_until_closed(server.connect(b"GET /ready HTTP/1.1\r\nHost: localhost\r\n\r\n" * 5000))
        assert b" 408 " in half_a_body.recv(99)
        for connection in (silent, half_a_head, half_a_body):
            wait_until_closed(connection)
        time.sleep(1.5)
        assert [one for one in psutil.Process(server.process.pid).net_connections() if one.raddr] == []
        wait_until_closed(unread)

        edge = {"src": 1, "dst": 2, "time": "2026-05-01"}
        with writing(own_model):
            refusal = server.http.post("/observe", json=edge)
            assert (refusal.status_code, "has held" in refusal.text) == (503, True)
        assert server.http.post("/observe", json=edge).status_code == 200
        assert len(Scorer.load(own_model, "cpu").state.history) == 3001


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_work_stops_when_its_client_goes_and_is_shed_while_others_wait(model, name):
    with server_of(model, "--max-rows", "1000000", setup=IMPATIENT) as server:
        waiting = [server.post("/recommend", ENDLESS) for _ in range(4)]
        time.sleep(0.3)
        assert server.http.post("/score", json={"src": 1, "dst": 2}).status_code == 200
        shed = server.http.post("/explain", json={"src": 1, "dst": 2})
        assert (shed.status_code, shed.headers["retry-after"]) == (503, "1")
        for connection in waiting:
            connection.close()
        assert server.http.post("/explain", json={"src": 1, "dst": 2}).status_code == 200
        server.wait_until_idle()
        server.process.send_signal(getattr(signal, name))
        assert (server.process.wait(3), server.process.stderr.read()) == (0, "Stopped.\n")


def test_abandoned_requests_do_not_pile_up_behind_work_that_cannot_stop(own_model):
    with server_of(own_model, "--admin") as server, writing(own_model):
        before = server.peak_mb()
        for path, body in [("/forget", '{"nodes": 1}')] * 8 + [("/score", " " * 12_000_000)] * 30:
            connection = server.post(path, body)
            time.sleep(0.03)
            connection.close()
        assert server.peak_mb() - before < 150


def test_work_that_is_still_awaited_ends_with_the_grace_period(model):
    setup = "from dtrt.serving import limits; limits.GRACE_SECONDS = 1"
    with server_of(model, "--max-rows", "1000000", setup=setup) as server:
        server.post("/recommend", ENDLESS)
        time.sleep(0.3)
        server.process.terminate()
        assert server.process.wait(5) == 0


def test_it_serves_on_while_its_files_are_copied_over(own_model, model):
    with server_of(own_model, "--refresh", "0.05") as server:
        pairs = {"src": list(range(200)), "dst": 1}
        before = server.http.post("/score", json=pairs).json()
        server.http.post("/observe", json={"src": "new", "dst": 1, "time": "2026-05-01"})
        for file in own_model.iterdir():
            file.write_bytes(b"")  # As cp does first.
        time.sleep(0.2)
        assert server.http.post("/score", json=pairs).status_code == 200
        shutil.copytree(model, own_model, dirs_exist_ok=True)
        deadline = time.monotonic() + 10
        while server.http.post("/score", json=pairs).json() != before:
            assert time.monotonic() < deadline


def test_under_ten_times_its_load_it_stays_well_and_loses_nothing_to_a_retrain_or_a_rollback(
    own_model, traced_once
):
    def wait_for_the_server(port):
        name, deadline = Folder.open(own_model).name, time.monotonic() + 60
        while name not in httpx2.get(f"http://127.0.0.1:{port}/metrics", trust_env=False, timeout=30).text:
            assert time.monotonic() < deadline
            time.sleep(0.2)
        time.sleep(3)

    def meanwhile(port):
        dtformer.retrain(own_model, epoch_edges=64, device="cpu")
        wait_for_the_server(port)
        Scorer.load(own_model, "cpu").rollback()
        wait_for_the_server(port)

    result = overload_test(own_model, meanwhile)
    assert result["offered, requests/s"] > 8 * result["capacity, requests/s"], result
    assert min(result["shed"], result["edges acknowledged"]) > 100, result
    assert (result["edges lost"], result["other outcomes"]) == (0, 0), result
    # The server may close an idle connection just as it is used.
    assert result["connections dropped"] < result["answered"] / 100, result
    assert result["slowest /health, s"] < 1, result
    assert result["MB, peak"] - result["MB before"] < 400, result
