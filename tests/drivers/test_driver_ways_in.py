"""Drivers and aggregates give the same answers, and the same errors, by every way in."""

import asyncio

import numpy as np
import pandas
import pytest

from cnpserve import AsyncClient, Client, InvalidError, Session
from cnpserve.core.families.series.drivers.posterior import DrivenPosterior
from support import assert_problem, codes, new_session

rng = np.random.default_rng(0)
X, HEAT = 1.7e9 + 3600.0 * np.arange(303), rng.normal(20, 5, 303).round(1)
OPEN = rng.random(303) < 0.5
Y = 100 + 4 * HEAT + 10 * OPEN + rng.normal(0, 1, 303)
FRAME = pandas.DataFrame({"y": Y, "open:now": pandas.array(OPEN, "boolean"), "heat": HEAT})
FRAME.loc[7, "heat"] = FRAME.loc[9, "open:now"] = None
PAST, NAMES = FRAME[:300], ["heat", "open:now"]
OPTIONS = {"drivers": NAMES, "holidays": "US"}
FUTURE = {"open:now": True, "heat": [30, None, 10.5]}


def filled(session):
    session.observe(X[:300], PAST["y"], drivers=PAST)
    session.observe(X[5:6], [0], drivers={"heat": 99})
    session.retract(X[5:6], [0], drivers={"heat": 99})
    return session


@pytest.mark.parametrize("aggregate", [None, "sum"])
def test_every_way_in_gives_one_answer(http, aggregate):
    url, asked = str(http.base_url), {"interval": 0.8, "aggregate": aggregate}
    client, local = Client(url, chunk_size=128), filled(Session(**OPTIONS))
    remote, told = filled(client.session(**OPTIONS)), asked | {"drivers": FUTURE}
    path, ahead = f"/v1/sessions/{remote.id}/predictions", told | {"ahead": "3h"}
    query = {"ahead": "3h", "drivers": ["heat:30,,10.5", "open:now:true"], "interval": 0.8}
    query |= {"aggregate": aggregate} if aggregate else {}

    async def awaited():
        async with AsyncClient(url) as client:
            return await (await client.open(remote.id)).predict(**ahead)

    stateless = {"context_drivers": PAST[NAMES], "holidays": "US", **ahead}
    results = {
        "x": local.predict(X[300:], **told),
        "Client": remote.predict(**ahead),
        "small chunks": Client(url, chunk_size=2).open(remote.id).predict(X[300:], **told),
        "grid": remote.predict_grid((X[300], X[302], 3), **told),
        "AsyncClient": asyncio.run(awaited()),
        "stateless": client.predict(X[:300], PAST["y"], **stateless),
        "batch": client.batch([{"session": remote.id, **ahead}])[0],
    }
    replies = {way: vars(result) for way, result in results.items()}
    replies["GET"] = http.get(path, params=query).json()
    replies["POST"] = http.post(path, json=ahead).json()
    expected = local.predict(**ahead)
    assert len(expected.mean) == (1 if aggregate else 3) and "drivers_unknown" in codes(expected)
    assert not np.allclose(expected.mean, local.predict(ahead="3h", **asked).mean, 1e-3)
    for way, reply in replies.items():
        for name in ("mean", "upper"):
            np.testing.assert_allclose(reply[name], getattr(expected, name), 1e-4, err_msg=way)
    # Forecasts with drivers are as cheap to draw as those without.
    state, x = local._state, X[300:, None]
    assert not state.told(x, np.ones((3, 2))).posterior.feeds_back(x)


def test_samples_scores_and_stretches_are_the_same_in_a_service(http):
    client, found = Client(str(http.base_url)), []
    for session in (filled(Session(**OPTIONS)), filled(client.session(**OPTIONS))):
        samples = session.sample(ahead="3h", count=2, seed=0, drivers=FUTURE).samples
        z = session.observe(X[300:], Y[300:], drivers=FRAME[300:], score=True).z
        held = session.context().to_frame()
        np.testing.assert_array_equal(held[NAMES], FRAME[NAMES].astype(float))
        found.append([*samples.ravel(), *z])
    np.testing.assert_allclose(*found, atol=1e-3)


def test_the_posterior_is_told_the_drivers_in_the_order_of_the_option(monkeypatch):
    session, told = filled(Session(**OPTIONS)), []

    def with_drivers(self, x, drivers):
        told.append(np.hstack([x, drivers]))
        return self

    monkeypatch.setattr(DrivenPosterior, "with_drivers", with_drivers)
    session.predict(ahead="3h")
    session.predict(ahead="3h", drivers=FUTURE)
    session.sample(X[300:], drivers=pandas.DataFrame(FUTURE))
    session.observe(X[300:], Y[300:], drivers=FUTURE, score=True)
    expected = np.array([X[300:], [30, np.nan, 10.5], [1, 1, 1]]).T
    np.testing.assert_array_equal(told, [expected] * 3)


@pytest.mark.parametrize(
    ("drivers", "words"),
    [
        ({"haet": 1}, "drivers has 'haet', which is not a driver. The session's are ['heat', "),
        ({"heat": [1]}, "drivers.heat has 1 values for 2 "),
        ({"heat": [1, "hot"]}, "drivers.heat[1] is 'hot', but must be a number"),
        ({"heat": [None, 1e200]}, "drivers.heat[1] is beyond"),
        ({"heat": [[1], [2]]}, "drivers.heat[0] is a list"),
        ([1, 2], "name"),
    ],
)
def test_bad_drivers_are_refused_and_add_nothing(sqlite_service, drivers, words):
    http, remote = sqlite_service.http, Client(sqlite_service.url, chunk_size=1).session(**OPTIONS)
    path, points = f"/v1/sessions/{remote.id}", {"x": [1, 2], "y": [1, 2]}
    for session in (Session(**OPTIONS), remote):
        with pytest.raises(InvalidError) as refusal:
            session.observe(**points, drivers=drivers)
        assert words in refusal.value.detail
    for route, body in [("context", points), ("predictions", {"x": [1, 2]})]:
        reply = http.post(f"{path}/{route}", json=body | {"drivers": drivers})
        assert_problem(reply, 422, "invalid_value", words)
    operation = {"session": remote.id, "context": points, "x": [3, 4], "drivers": drivers}
    (result,) = http.post("/v1/batch", json={"operations": [operation]}).json()["results"]
    assert words in result["detail"] and remote.info().count == 0


def test_drivers_need_a_session_that_has_them(sqlite_service):
    http, body = sqlite_service.http, {"x": [1], "y": [1], "drivers": {"heat": 1}}
    reply = http.post(f"{new_session(http)}/context", json=body)
    assert_problem(reply, 422, "invalid_value", "The session has none")
    reply = http.post(f"{new_session(http, model='curve@2')}/context", json=body)
    assert_problem(reply, 422, "unsupported", "`drivers`")
    stateless = {"context": {"x": [1], "y": [1]}, "x": [2], "drivers": {"heat": 1}}
    reply = http.post("/v1/models/curve/predictions", json=stateless)
    assert_problem(reply, 422, "invalid_value", "'heat', which is not a driver")
    stateless |= {"context": body, "drivers": ["heat", "wind"]}
    assert http.post("/v1/models/curve/predictions", json=stateless).status_code == 200


def test_a_card_says_whether_its_model_takes_them(sqlite_service):
    http, client = sqlite_service.http, Client(sqlite_service.url)
    for model in ("curve", "curve@2", "curve@1", "gp-fixed", "digits"):
        listed = client.model(model).capabilities
        for option, value in OPTIONS.items():
            reply = http.post("/v1/sessions", json={"model": model, option: value})
            assert (option in listed) == (model == "curve") == reply.is_success
            if model != "curve":
                assert_problem(reply, 422, "unsupported", f"`{option}`")
    reply = http.patch(new_session(http, model="curve@2"), json={"holidays": "US"})
    assert_problem(reply, 422, "unsupported", "`holidays`")


def test_a_key_is_refused_with_other_drivers(http):
    path, key = new_session(http, **OPTIONS) + "/context", {"Idempotency-Key": "k"}
    bodies = [{"x": [1], "y": [1], "drivers": {"heat": heat}} for heat in (1, [1], 2)]
    replies = [http.post(path, json=body, headers=key).json() for body in bodies]
    assert [reply.get("count", reply.get("code")) for reply in replies] == [
        1,
        1,
        "idempotency_key_reused",
    ]
