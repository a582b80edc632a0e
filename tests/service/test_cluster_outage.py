"""With one primary of a cluster dead, the service serves the rest and says what is missing."""

import httpx
import pytest

from benchmarks.processes import Service, wait_until
from cnpserve import Client
from cnpserve.stores.base import Address
from cnpserve.stores.redis import session_key
from service.faults import DOCUMENTED_ACL, holder, opened, redis_cluster
from service.test_fleet import readings, samples
from support import assert_problem

IDS = [f"s{number:02}" for number in range(12)]
OWNERS = ["ann", "eve"]


class Outage:
    def __init__(self, service, nodes):
        self.service, self.nodes, self.dead = service, nodes, holder(nodes, "cnp:ann:ids")
        # Ann's index of ids is on the primary that dies, and this owner's is not.
        self.spared = "eve"
        assert holder(nodes, "cnp:eve:ids") is not self.dead

    def client(self, owner):
        headers = {"Authorization": f"Bearer {owner}"}
        return httpx.Client(base_url=self.service.url, headers=headers, timeout=60, trust_env=False)

    def served(self, owner):
        keys = {id: session_key(Address(owner, id)) for id in IDS}
        ids = [id for id, key in keys.items() if holder(self.nodes, key) is not self.dead]
        assert 0 < len(ids) < len(IDS)
        return ids


@pytest.fixture(scope="module")
def outage(tmp_path_factory):
    folder, keys = tmp_path_factory.mktemp("outage"), ",".join(f"{o}:{o}" for o in OWNERS)
    rules = [*DOCUMENTED_ACL, "+cluster|slots", "+asking"]
    settings = ["--cluster-require-full-coverage", "no", "--cluster-node-timeout", 1500]
    with redis_cluster(folder, *settings) as nodes:
        for node in nodes:
            node.client.execute_command("ACL", "SETUSER", "cnp", "on", ">pw", *rules)
        url = "redis+cluster://cnp:pw@" + ",".join(f"127.0.0.1:{node.port}" for node in nodes)
        with Service(folder, url, api_keys=keys) as service:
            outage = Outage(service, nodes)
            made = {"create": {"watch": True, "tags": {"a": "b"}}, "context": readings("stuck")}
            for owner in ("ann", outage.spared):
                http, operations = outage.client(owner), [{"session": id, **made} for id in IDS]
                http.post("/v1/batch", json={"operations": operations}).raise_for_status()
                assert samples(http, "cnp_listing_complete")[0].value == 1
                assert http.get("/v1/sessions").json()["warnings"] == []
            outage.dead.kill()
            yield outage


def pages(http, **query):
    found, cursor = [], ""
    while cursor is not None:
        reply = http.get("/v1/sessions", params={"cursor": cursor, **query})
        found.append(reply.raise_for_status().json())
        cursor = found[-1]["next_cursor"]
    return found


def test_a_load_balancer_keeps_the_service_and_an_operator_is_told(outage):
    http = outage.service.http
    assert_problem(http.get("/readyz"), 503, "store_unavailable", "1 of the cluster's 3")
    assert "1 of" in http.get("/readyz?allow_full=true").raise_for_status().json()["detail"]
    assert str(outage.dead.port) in outage.service.log.read_text()


def test_a_worker_that_starts_during_the_outage_serves_the_rest(outage):
    assert outage.dead is outage.nodes[0]  # redis-py relies on the primary of slot 0.
    with opened(outage.nodes[1].url.replace("redis", "redis+cluster")) as store:
        assert store.head(Address("ann", outage.served("ann")[0])).points > 0


def test_a_listing_names_the_sessions_that_it_cannot_reach(outage):
    http, served = outage.client(outage.spared), outage.served(outage.spared)
    sessions = [each for page in pages(http, limit=5) for each in page["sessions"]]
    assert [each["id"] for each in sessions] == IDS
    assert [each["id"] for each in sessions if "problem" not in each] == served
    assert {each["problem"]["status"] for each in sessions if "problem" in each} == {503}
    # Their tags are not known, so here only the warning tells of them.
    (page,) = pages(http, tag="a:b")
    assert [each["id"] for each in page["sessions"]] == served
    assert f"{len(IDS) - len(served)} of the" in page["warnings"][0]["message"]


def test_a_listing_whose_index_is_gone_finds_the_rest(outage):
    found = pages(outage.client("ann"), limit=3)
    assert [each["id"] for page in found for each in page["sessions"]] == outage.served("ann")
    assert all(page["warnings"][0]["code"] == "incomplete_listing" for page in found)
    with pytest.warns(UserWarning, match="incomplete_listing"):
        listed = Client(outage.service.url, api_key="ann").sessions(state="alarm")
    assert [each.id for each in listed] == outage.served("ann")


def test_metrics_report_the_rest_and_that_they_are_not_all(outage):
    for owner in ("ann", outage.spared):
        states = samples(http := outage.client(owner), "cnp_session_state")
        assert [each.labels["id"] for each in states] == outage.served(owner)
        assert samples(http, "cnp_listing_complete")[0].value == 0


def test_a_batch_goes_on_past_the_sessions_that_it_cannot_reach(outage):
    operations = [{"session": id, "status": True} for id in IDS * 3]
    results = outage.client("ann").post("/v1/batch", json={"operations": operations}).json()
    answered = [id for id, r in zip(IDS * 3, results["results"], strict=True) if "count" in r]
    assert answered == outage.served("ann") * 3


def test_a_cluster_that_stops_whole_is_not_ready_and_the_log_says_why(outage):
    def require_full_coverage(answer):
        for node in set(outage.nodes) - {outage.dead}:
            node.client.config_set("cluster-require-full-coverage", answer)

    def ready():
        return outage.service.http.get("/readyz?allow_full=true").is_success

    require_full_coverage("yes")
    wait_until(lambda: not ready())
    assert "cluster-require-full-coverage no" in outage.service.log.read_text()
    require_full_coverage("no")
    wait_until(ready)
