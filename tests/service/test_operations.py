"""Metrics, logs, backups and the OpenAPI document."""

import json
import shutil
import sqlite3
import subprocess
import sys

import httpx
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.processes import Redis, Service, wait_until
from support import add, needs, new_session, points_for


def test_metrics_add_up_over_workers_and_name_routes_by_template(tmp_path):
    with Service(tmp_path, workers=2) as service:
        wait_until(lambda: service.log.read_text().count("startup complete") == 2)
        for n in range(60):
            service.http.get(f"/v1/sessions/s{n}", headers={"Connection": "close"})

        def counted():
            families = text_string_to_metric_families(httpx.get(f"{service.url}/metrics").text)
            samples = [s for f in families for s in f.samples if s.name == "cnp_requests_total"]
            return {s.labels["route"]: s.value for s in samples if s.labels["status"] == "404"}

        for _ in range(6):
            wait_until(lambda: counted() == {"/v1/sessions/{id}": 60}, 5)


def test_each_request_is_a_json_line_with_its_id(sqlite_service):
    http = sqlite_service.http
    assert (
        http.get("/v1/sessions/a", headers={"X-Request-ID": "trace-1"}).headers["x-request-id"]
        == "trace-1"
    )
    assert '"' not in http.get("/healthz", headers={"X-Request-ID": '"x'}).headers["x-request-id"]
    wait_until(lambda: "trace-1" in sqlite_service.log.read_text())
    lines = map(json.loads, sqlite_service.log.read_text().splitlines())
    (line,) = (line for line in lines if line.get("request_id") == "trace-1")
    assert (line["route"], line["status"], line["session"]) == ("/v1/sessions/{id}", 404, "a")


def filled(service):
    add(service.http, session := new_session(service.http), *points_for("curve", 50))
    return f"{session}/predictions?x=3", service.http.get(f"{session}/predictions?x=3").json()


def test_a_redis_backup_restores(redis, tmp_path):
    with Service(tmp_path, redis.url) as service:
        path, before = filled(service)
        dump = [needs("redis-cli"), "-u", redis.url, "--rdb", tmp_path / "backup.rdb"]
        redis.client.config_set("repl-diskless-sync-delay", 0)
        subprocess.run(dump, check=True, capture_output=True)
    restored = Redis(tmp_path / "restored")
    shutil.copy(tmp_path / "backup.rdb", restored.folder / "dump.rdb")
    with restored:
        restored.client.config_set("appendonly", "yes")
        wait_until(
            lambda: (
                restored.client.info("persistence")["aof_rewrites"]
                and not restored.client.info("persistence")["aof_rewrite_in_progress"]
            )
        )
    (restored.folder / "dump.rdb").unlink()
    with (
        Redis(restored.folder, "--appendonly", "yes") as again,
        Service(tmp_path, again.url) as service,
    ):
        assert service.http.get(path).json() == before


def test_a_sqlite_backup_restores(tmp_path):
    with Service(tmp_path) as service:
        path, before = filled(service)
        sqlite3.connect(tmp_path / "sessions.db").execute(
            "VACUUM INTO ?", [f"{tmp_path}/backup.db"]
        )
    with Service(tmp_path, f"sqlite:///{tmp_path}/backup.db") as service:
        assert service.http.get(path).json() == before


def test_every_example_in_the_openapi_document_runs(sqlite_service):
    http, ran = sqlite_service.http, 0
    paths = http.get("/openapi.json").json()["paths"]
    for path, operations in paths.items():
        for method, operation in operations.items():
            parameters = operation.get("parameters", [])
            named = {p["name"]: p["example"] for p in parameters if p["in"] == "path"}
            query = {
                p["name"]: p["schema"]["examples"][0]
                for p in parameters
                if "examples" in p["schema"]
            }
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            http.put("/v1/sessions/example")
            http.post(
                "/v1/sessions/example/context",
                json=paths["/v1/sessions/{id}/context"]["post"]["requestBody"]["content"][
                    "application/json"
                ]["example"],
            )
            sent = {"json": body.get("example")}
            if path == "/v1/tables":
                sent = {"content": b"x,y\n1,2\n2,3\n3,5\n"}
            if (method, path) == ("put", "/v1/sessions/{id}/snapshot"):
                sent = {"content": http.get(path.format(**named)).content}
            if path.endswith("/importance"):  # A curve has none.
                named["id"] = "surface"
                http.put("/v1/sessions/surface", json={"model": "surface", "inputs": 1})
                http.post("/v1/sessions/surface/context", json={"x": [0, 1, 2], "y": [1, 3, 4]})
            reply = http.request(method, path.format(**named), params=query, **sent)
            assert str(reply.status_code) in operation["responses"] and reply.is_success, path
            ran += 1
    assert ran >= 21 and http.get("/docs").is_success


def test_schemathesis_finds_no_server_error(tmp_path):
    with Service(tmp_path) as service:
        service.http.put("/v1/sessions/example")
        add(service.http, "/v1/sessions/example", *points_for("curve", 20))
        checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
        options = f"--checks {checks} --max-examples 15 --seed 1 --phases examples,coverage,fuzzing"
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json"]
        result = subprocess.run(
            [*command, *options.split()], cwd=tmp_path, capture_output=True, text=True
        )
    assert result.returncode == 0, result.stdout[-4000:]
    assert service.log.read_text().count('"status":422') > 50
