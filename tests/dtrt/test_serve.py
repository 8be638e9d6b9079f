import json
import os
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import httpx2
import numpy as np
import pytest
import schemathesis
from click.testing import CliRunner
from fastapi.testclient import TestClient
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

import dtformer
from dtrt import Scorer
from dtrt.cli import main
from dtrt.serving.app import create_app
from dtrt.storage.folder import Folder
from tests.support.commands import assert_one_line_error, without
from tools.load_test import load_test, serving

EDGES = {"src": ["new", 1], "dst": 2, "time": "2026-05-01"}


def client(model, **options):
    return TestClient(create_app(Scorer.load(model, "cpu"), **options), "http://localhost")


def real_client(port):
    return httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)


def edges(model):
    return len(Scorer.load(model, "cpu").state.history)


@pytest.fixture(scope="module")
def http(model):
    with client(model, read_only=True, max_bytes=20_000, max_rows=1000) as opened:
        yield opened


def test_replies_are_the_scorers_own(http, model):
    scorer = Scorer.load(model, "cpu")
    for pairs in ({"src": 1, "dst": "2"}, EDGES, {"src": [], "dst": []}, {"src": 5, "dst": list(range(300))}):
        expected = {"scores": scorer.score(**pairs).tolist(), "cold": scorer.cold(**pairs).tolist()}
        assert http.post("/score", json=pairs).json() == expected
    assert http.post("/embed", json=EDGES).json()["dst"] == scorer.embed(**EDGES)[1].tolist()
    assert http.post("/explain", json={"src": 1, "dst": 2}).json() == asdict(scorer.explain(1, 2))
    asked = {"src": [5, "new"], "k": 999, "candidates": list(range(50)), "exclude_seen": True}
    replied, (ids, scores) = http.post("/recommend", json=asked).json(), scorer.recommend(**asked)
    assert replied["ids"] == [[one for one in row if one is not None] for row in ids]
    assert len(replied["scores"][0]) < 50
    assert replied["scores"][1] == scores[1].tolist()


def test_many_new_ids_and_one_pair_at_several_times_are_answered(http, model):
    strangers = {"src": list(range(1000, 1800)), "dst": list(range(2000, 2800))}
    alone = Scorer.load(model, "cpu").score(1000, 2000)[0]
    assert http.post("/score", json=strangers).json()["scores"] == pytest.approx([alone] * 800, abs=1e-5)
    timed = {"src": 1, "dst": 2, "time": ["2020-01-01", "2030-01-01"]}
    assert http.post("/score", json=timed).json()["cold"] == [[True, True], [False, False]]


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/score", '{"src": 1', 422, "must be a JSON object"),
        ("/score", "[]", 422, "must be a JSON object"),
        ("/score", '{"src": 1}', 422, "dst: Field required"),
        ("/score", '{"src": 1, "dst": 2, "tme": 3}', 422, "tme: Extra inputs"),
        ("/score", '{"src": [1, null], "dst": 2}', 422, "src[1]: it should be text or a number"),
        ("/score", '{"src": true, "dst": 2}', 422, "src: it should be text or a number"),
        ("/score", '{"src": NaN, "dst": 2}', 422, "src[0] is missing"),
        ("/score", '{"src": 1, "dst": 2, "time": "soon"}', 422, "is not a date"),
        ("/score", json.dumps({"src": 1, "dst": [2] * 1001}), 413, "1,001 pairs, and the limit is 1,000"),
        ("/score", json.dumps({"src": 1, "dst": 2, "time": [3] * 1001}), 413, "1,001 pairs"),
        ("/score", " " * 20_001, 413, "over the limit of 20,000 bytes"),
        ("/score", iter([b" " * 15_000] * 2), 413, "over the limit of 20,000 bytes"),
        ("/recommend", json.dumps({"src": [1] * 200}), 413, "2,000 results"),
        ("/recommend", json.dumps({"src": [1] * 900, "k": 1}), 413, "pairs to score"),
        ("/recommend", '{"src": 1, "k": 0}', 422, "k: "),
        ("/observe", json.dumps(EDGES), 403, "--read-only"),
        ("/recommend", json.dumps({"src": 1, "candidates": ["\ud800"]}), 422, "not text"),
        ("/forget", "{}", 403, "--read-only"),
        ("/score", json.dumps({"src": "x" * 4097, "dst": 1}), 422, "limit of 4,096 characters"),
        ("/nowhere", "{}", 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:30] if isinstance(value, str | int) else "chunks",
)
def test_refusals_say_why(http, path, body, status, message):
    response = http.post(path, content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert message in response.json()["error"]


def test_health_readiness_metrics_and_openapi(http, model):
    assert [http.get(path).json()["status"] for path in ("/health", "/ready")] == ["ok", "ready"]
    http.get("/made-up")
    metrics = http.get("/metrics").text
    assert 'dtrt_requests_total{path="/ready",status="200"} 1.0' in metrics
    assert "dtrt_edges 3000.0" in metrics
    ready = http.get("/ready").json()
    assert (
        f'dtrt_model_info{{model="{Folder.open(model).name}",trained_at="{ready["trained_at"]}"}} 1.0'
        in metrics
    )
    assert ready["model"] == Folder.open(model).name
    age = float(re.search(r"(?m)^dtrt_model_age_seconds (.*)", metrics)[1])
    assert [age, ready["age_seconds"]] == pytest.approx(
        [time.time() - Folder.open(model).trained_at] * 2, abs=5
    )
    assert "made-up" not in metrics
    described = http.get("/openapi.json").json()
    assert {"/score", "/recommend", "/observe"} <= described["paths"].keys()
    assert "exclude_seen" in described["components"]["schemas"]["Sources"]["properties"]


def test_a_web_page_cannot_use_a_server_that_has_no_token(http):
    for headers in ({"Host": "attacker.example"}, {"Origin": "http://attacker.example"}):
        assert http.post("/score", json=EDGES, headers=headers).status_code == 403


def test_a_token_guards_all_but_health_and_readiness(model):
    with client(model, token="s3cret") as http:
        assert [http.get(path).status_code for path in ("/health", "/ready", "/metrics")] == [200, 200, 401]
        for sent, status in {
            "": 401,
            "Bearer s3cre": 401,
            "Basic s3cret": 401,
            "Bearer s3cret": 200,
        }.items():
            assert (
                http.post("/score", json=EDGES, headers={"Authorization": sent, "Host": "api"}).status_code
                == status
            )


def test_the_command_refuses_to_start_unsafely_or_without_its_extra(model, monkeypatch):
    monkeypatch.delenv("DTRT_TOKEN", raising=False)

    def serve(*options):
        return CliRunner().invoke(main, ["serve", "--model", str(model), *options])

    for host in ("0.0.0.0", "::", ""):
        assert_one_line_error(serve("--host", host), "needs a token")
    assert_one_line_error(serve("--token", " "), "token is empty")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert_one_line_error(serve("--port", str(taken.getsockname()[1])), "Cannot listen")
    assert "Add the 'serve' extra" in without(["fastapi"], "dtrt", "serve", "--model", model).stderr


def test_observing_is_durable_and_safe_to_retry_even_after_a_failure_or_at_another_server(
    own_model, monkeypatch
):
    with client(own_model) as one, client(own_model) as other:
        with monkeypatch.context() as full:
            full.setattr(os, "fsync", lambda _: os.close(-1))
            assert one.post("/observe", json=EDGES).status_code == 503
        assert edges(own_model) == 3000
        assert one.post("/observe", json=EDGES).status_code == 200
        assert edges(own_model) == 3002
        assert other.post("/observe", json=EDGES).json() == {"added": 0, "skipped": 2, "new_nodes": 0}
        added = [
            http.post("/observe", json=EDGES, headers={"Idempotency-Key": "b"}).json()["added"]
            for http in (one, other)
        ]
        assert (added, edges(own_model)) == ([2, 0], 3004)
        assert (
            'or pass "allow_gap": true.'
            in one.post("/observe", json=EDGES | {"time": "2062-05-01"}).json()["error"]
        )


def test_a_real_server_batches_follows_the_folder_and_stops_cleanly(own_model):
    with serving(own_model, "--refresh", "0.05") as (server, port), real_client(port) as http:
        asked = [{"src": n, "dst": 2, "time": "soon" if n == 7 else "2026-04-01"} for n in range(200)]
        with ThreadPoolExecutor(16) as pool:
            replies = list(pool.map(lambda pair: http.post("/score", json=pair), asked))
        assert [n for n, reply in enumerate(replies) if reply.status_code != 200] == [7]
        expected = Scorer.load(own_model, "cpu").score(range(8, 200), 2, "2026-04-01")
        np.testing.assert_allclose([reply.json()["scores"][0] for reply in replies[8:]], expected, atol=1e-5)
        assert float(re.search(r"dtrt_batch_requests_count\S+ (\S+)", http.get("/metrics").text)[1]) < 200

        Scorer.load(own_model, "cpu").observe("elsewhere", 1, "2026-05-01", save=True)
        deadline = time.monotonic() + 30
        while http.post("/score", json={"src": "elsewhere", "dst": 1}).json()["cold"] != [[False, False]]:
            assert time.monotonic() < deadline

        def interrupted_body():
            yield json.dumps(EDGES).encode()[:9]
            time.sleep(0.3)
            server.send_signal(signal.SIGTERM)
            time.sleep(0.5)
            yield json.dumps(EDGES).encode()[9:]

        last = http.post("/observe", content=interrupted_body(), headers={"Content-Type": "application/json"})
        assert last.json()["added"] == 2
        assert (server.wait(30), server.stderr.read()) == (0, "Stopped.\n")
    assert edges(own_model) == 3003


def test_a_killed_server_has_saved_every_edge_that_it_acknowledged(own_model):
    with serving(own_model) as (server, port), real_client(port) as http:

        def observe(number):
            if number == 120:
                server.kill()
            try:
                return http.post("/observe", json=EDGES | {"src": f"n{number}"}).json()["added"] == 1
            except httpx2.TransportError:
                return False

        with ThreadPoolExecutor(8) as pool:
            acknowledged = np.flatnonzero(list(pool.map(observe, range(160))))
    assert 100 < len(acknowledged) < 160
    assert not Scorer.load(own_model, "cpu").cold([f"n{number}" for number in acknowledged], 2).any()


def test_under_load_from_32_clients_every_reply_is_right_and_memory_is_flat(model):
    result = load_test(model, requests=5000)
    assert result["errors"] == 0
    assert result["MB at the end"] - result["MB after warming up"] < 5


def test_the_rules_for_observing_hold_at_every_door(own_model, log):
    (src, dst), times = log[0].T.tolist(), log[1].tolist()
    whole = {"src": src, "dst": dst, "time": times}
    overlap = {"src": [src[-1], "new"], "dst": dst[-1], "time": times[-1], "skip_known": True}
    scorer = Scorer.load(own_model, "cpu")
    assert scorer.observe(**whole, key="export").added == 0
    assert scorer.observe(**overlap).added == 1
    with client(own_model) as http:
        assert http.post("/observe", json=whole).json() == {"added": 0, "skipped": 3000, "new_nodes": 0}
        assert http.post("/observe", json=overlap).json() == {"added": 1, "skipped": 1, "new_nodes": 1}


def test_forgetting_and_rolling_back_are_served_only_when_asked_for(own_model, traced_once):
    with client(own_model) as http:
        assert [http.post(path, json={}).status_code for path in ("/forget", "/rollback")] == [403, 403]
    with client(own_model, admin=True) as http:
        old = http.get("/ready").json()["model"]
        assert [http.post(path, json={}).status_code for path in ("/forget", "/rollback")] == [422, 409]
        dtformer.retrain(own_model, epoch_edges=64, device="cpu")
        removed = http.post("/forget", json={"nodes": [5], "after": "2026-04-20"}).json()["removed"]
        assert http.post("/rollback", json={}).json()["model"] == old
    assert edges(own_model) == 3000 - removed < 2800


@pytest.mark.parametrize(
    "path", ["/score", "/recommend", "/observe", "/embed", "/explain", "/forget", "/rollback"]
)
def test_nothing_that_schemathesis_makes_of_the_description_is_a_server_error(own_model, path):
    with client(own_model, admin=True) as http:
        operation = schemathesis.openapi.from_dict(http.get("/openapi.json").json())[path]["POST"]
        statuses = set()

        @settings(max_examples=120, phases=[Phase.generate])
        @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode]))
        def ask(case):
            body = case.body if isinstance(case.body, bytes) else json.dumps(case.body, default=repr)
            response = http.post(path, content=body, headers={"Content-Type": "application/json"})
            statuses.add(response.status_code)
            assert response.status_code < 500, body
            assert operation.is_valid_response(response)

        ask()
    assert 422 in statuses
    assert len(statuses) > 1
