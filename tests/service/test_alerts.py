"""The alert rules and the dashboard that ship, from a real service to a real Prometheus."""

import json
import re
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from string import Template

import pytest
import yaml

from benchmarks.processes import Service, Web, free_port, wait_until
from benchmarks.sensors import HOUR
from cnpserve.core.status import ALARMS, STATES
from service.test_fleet import AWKWARD, make_fleet, readings, samples
from support import ROOT, add, assert_problem, needs

MONITORING = ROOT / "deploy" / "monitoring"
ANN, BOB = 'job="sensors-ann",instance="a"', 'job="sensors-bob",instance="a"'
STUCK = f'cnp_session_state{{{ANN},id="pump",state="stuck"}}'
WELL = {
    f"{metric}{{{job}}}": "1x30"
    for job in (ANN, BOB)
    for metric in ("up", "cnp_watched_sessions", "cnp_listing_complete")
}
FAULT = 'alertname="SensorFault",job="sensors-ann",id="pump",state="stuck"'
UNWATCHED = 'alertname="SensorsUnwatched",job="sensors-ann"'


def failing(scrapes):
    """The series of Ann's stuck pump, where so many scrapes fail after the third."""
    gap = f"1 1 1 stale {'_ ' * (scrapes - 1)} 1x30"
    lost = (STUCK, f"cnp_watched_sessions{{{ANN}}}", f"cnp_listing_complete{{{ANN}}}")
    return WELL | dict.fromkeys(lost, gap) | {f"up{{{ANN}}}": f"1 1 1 {'0 ' * scrapes} 1x30"}


STORIES = {
    # The series, a value each minute; and what must be firing at some minutes.
    "one scrape fails": (failing(1), {3: [FAULT], 4: [FAULT]}),
    "scrapes fail for long": (failing(20), {22: [FAULT, UNWATCHED], 24: [FAULT]}),
    "the sensor recovers": (WELL | {STUCK: "1 1 1 stale"}, {2: [FAULT], 5: []}),
    "one owner's key was never right": (
        {name: values for name, values in WELL.items() if BOB in name} | {f"up{{{ANN}}}": "0x30"},
        {1: [], 3: [UNWATCHED]},
    ),
    "one replica of two is down": (WELL | {'up{job="sensors-ann",instance="b"}': "0x30"}, {9: []}),
    "a cluster's primary is down": (
        WELL | {STUCK: "1 1 1 stale", f"cnp_listing_complete{{{ANN}}}": "1 1 1 0x30"},
        {20: [FAULT, UNWATCHED]},
    ),
    "there is no job": ({'up{job="other"}': "1x30"}, {3: ['alertname="SensorsUnwatched"']}),
}


@pytest.mark.parametrize("story", STORIES)
def test_the_rules_page_for_as_long_as_something_is_wrong(story, tmp_path):
    series, firing = STORIES[story]
    expected = [
        {
            "expr": 'group by (alertname, job, id, state) (ALERTS{alertstate="firing"})',
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": f"{{{labels}}}", "value": 1} for labels in alerts],
        }
        for minute, alerts in firing.items()
    ]
    given = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": given, "promql_expr_test": expected}
    document = {"rule_files": [str(MONITORING / "rules.yml")], "evaluation_interval": "30s"}
    (tmp_path / "test.yml").write_text(yaml.safe_dump(document | {"tests": [test]}))
    subprocess.run([needs("promtool"), "test", "rules", tmp_path / "test.yml"], check=True)


@contextmanager
def pager():
    """A hook's URL, and the alerts that it was last told are firing, by their fingerprints."""
    firing = {}

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            for alert in json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]:
                firing[alert["fingerprint"]] = alert["status"] == "firing" and alert["labels"]
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", firing
        server.shutdown()


def alertmanager(folder, hook):
    config = yaml.safe_load((MONITORING / "alertmanager.yml").read_text())
    config["route"] |= {"group_wait": "0s", "group_interval": "200ms"}
    (on_call,) = (each for each in config["receivers"] if each["name"] == "on-call")
    on_call["webhook_configs"] = [{"url": hook}]
    port = free_port()
    command = [needs("prometheus-alertmanager"), "--config.file=config.yml", "--storage.path=data"]
    command += [f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address="]
    process = Web(command, folder, port, "/-/ready")
    (folder / "config.yml").write_text(yaml.safe_dump(config))
    return process


def prometheus(folder, service, manager, keys):
    def at(server):
        return {"static_configs": [{"targets": [server.url.removeprefix("http://")]}]}

    config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "200ms"}
    (job,) = config["scrape_configs"]
    config["scrape_configs"] = [
        job
        | at(service)
        | {"job_name": f"{job['job_name']}-{owner}", "authorization": {"credentials": key}}
        for owner, key in keys.items()
    ]
    config["alerting"]["alertmanagers"] = [at(manager)]
    rules = yaml.safe_load((MONITORING / "rules.yml").read_text())
    for rule in rules["groups"][0]["rules"]:
        rule |= dict.fromkeys(rule.keys() & {"for", "keep_firing_for"}, "400ms")
    port = free_port()
    command = [needs("prometheus"), "--config.file=config.yml", "--storage.tsdb.path=data"]
    command += [f"--web.listen-address=127.0.0.1:{port}", "--rules.alert.resend-delay=1s"]
    process = Web(command, folder, port, "/-/ready")
    (folder / "config.yml").write_text(yaml.safe_dump(config))
    (folder / "rules.yml").write_text(yaml.safe_dump(rules))
    return process


def shown(server, **variables):
    """The choices of the dashboard's variables, and each panel's values by name."""

    def ask(path, **query):
        return server.http.get(f"/api/v1/{path}", params=query).raise_for_status().json()["data"]

    dashboard, found = json.loads((MONITORING / "dashboard.json").read_text()), {}
    for variable in dashboard["templating"]["list"][1:]:
        query = Template(variable["query"]).substitute(variables)
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups()
        found[variable["name"]] = ask(f"label/{label}/values", **{"match[]": series})
    for panel in dashboard["panels"]:
        values = found[panel["id"]] = {}
        for target in panel["targets"]:
            legend = target["legendFormat"] or "{{id}} {{state}}"
            for row in ask("query", query=Template(target["expr"]).substitute(variables))["result"]:
                name = legend.replace("{{", "{").replace("}}", "}").format_map(row["metric"])
                values[name] = float(row["value"][1])
    return found


def assert_the_dashboard_shows_the_fleet(server, http, name):
    found = shown(server, job="sensors-ann", id=f"{name}.shift")
    status = http.get(f"/v1/sessions/{name}.shift/status").json()
    assert found["job"] == ["sensors-ann"]
    assert found["id"] == sorted(f"{name}.{state}" for state in STATES)
    assert found[1] == dict.fromkeys(STATES, 1) | {"unreadable": 0}
    assert found[2].keys() == {f"{name}.{state} {state}" for state in ALARMS}
    assert found[2][f"{name}.shift shift"] == round(status["score"], 4)
    assert found[3] == {"value": status["last"]["y"], **status["expected"]}
    assert found[4] == {"score": round(status["score"], 4)}


def test_faults_and_a_wrong_key_reach_the_pager_and_a_recovery_clears_it(tmp_path):
    subprocess.run(
        [needs("promtool"), "check", "config", MONITORING / "prometheus.yml"], check=True
    )
    with ExitStack() as stack:
        service = stack.enter_context(Service(tmp_path / "service", api_keys="ann:a,bob:b"))
        http = service.http
        assert_problem(http.get("/v1/metrics"), 401, "unauthorized")
        http.headers["Authorization"] = "Bearer a"
        name = make_fleet(http, **AWKWARD)
        assert not samples(http, "cnp_session_alarm", headers={"Authorization": "Bearer b"})
        assert sum(each.value for each in samples(http, "cnp_session_alarm")) == 4

        hook, firing = stack.enter_context(pager())
        manager = stack.enter_context(alertmanager(tmp_path / "alertmanager", hook))
        keys = {"ann": "a", "bob": "wrong"}
        server = stack.enter_context(prometheus(tmp_path / "prometheus", service, manager, keys))

        def paged():
            """By session or else by job. Before the first scrape, an alert has neither."""
            alerts = [labels for labels in list(firing.values()) if labels and "job" in labels]
            return {labels.get("id", labels["job"]).removeprefix(name): labels for labels in alerts}

        wait_until(lambda: paged().keys() == {".shift", ".silent", ".stuck", "sensors-bob"})
        tags = {key: value for key, value in paged()[".shift"].items() if key.startswith("tag_")}
        assert sorted(tags.values()) == sorted([name, *AWKWARD.values()])
        assert tags["tag_id"] == AWKWARD["id"]
        assert_the_dashboard_shows_the_fleet(server, http, name)
        # A spike gets as far as Alertmanager, and wakes nobody.
        wait_until(lambda: "SensorSpike" in manager.http.get("/api/v2/alerts").text)

        last = http.get(f"/v1/sessions/{name}.ok/status").json()["last"]["x"]
        add(http, f"/v1/sessions/{name}.ok", [last + HOUR, last + 2 * HOUR], [60, 61])
        add(http, f"/v1/sessions/{name}.stuck", [last + HOUR], [readings("ok")["y"][-24]])
        wait_until(lambda: paged().keys() == {".ok", ".shift", ".silent", "sensors-bob"})
