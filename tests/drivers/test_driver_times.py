"""Drivers that come with times are never given to targets at other times."""

from functools import partial

import numpy as np
import pandas
import polars
import pytest

from cnpserve import Client, InvalidError, Session

ZONE = "Europe/Berlin"
OPTIONS = {"drivers": ["heat"], "timezone": ZONE}
HEAT = np.random.default_rng(0).normal(20, 5, 80)
TABLE = pandas.DataFrame({"t": pandas.date_range("2025-01-01", periods=80, freq="h"), "heat": HEAT})
PAST, NEXT, LATER = TABLE[:60], TABLE[60:63], TABLE[72:75]
FORMS = {
    "column": lambda rows: rows,
    "index": lambda rows: rows.set_index("t"),
    "text": lambda rows: rows.astype({"t": str}),
    "in UTC": lambda rows: rows.assign(t=rows["t"].dt.tz_localize(ZONE).dt.tz_convert("UTC")),
    "jitter": lambda rows: rows.assign(t=rows["t"] + pandas.Timedelta(seconds=3)),
    "second column": lambda rows: rows.assign(issued=TABLE["t"][0])[["issued", "t", "heat"]],
    "dict": lambda rows: {"heat": rows.set_index("t")["heat"]},
    "polars": lambda rows: polars.DataFrame({name: rows[name].to_numpy() for name in rows}),
}


def filled(session):
    session.observe(PAST["t"], 4 * PAST["heat"], drivers=PAST)
    return session


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_only_rows_at_the_times_of_the_targets_are_taken(form):
    ask = partial(filled(Session(**OPTIONS)).predict, ahead="3h")
    assert (ask(drivers=form(NEXT)).mean == ask(drivers={"heat": list(HEAT[60:63])}).mean).all()
    for rows in (LATER, NEXT[::-1]):
        with pytest.raises(InvalidError, match=r"Row 0 is for .* target is 2025-01-03T12:00"):
            ask(drivers=form(rows))


def test_every_question_compares_the_times(sqlite_service):
    client, local = Client(sqlite_service.url), filled(Session(**OPTIONS))
    remote, stateless = filled(client.session(**OPTIONS)), {"context_drivers": PAST[["heat"]]}
    for ask in (
        partial(local.predict, NEXT["t"], aggregate="sum"),
        partial(local.sample, ahead="3h"),
        partial(remote.predict, ahead="3h"),
        partial(remote.predict_grid, (TABLE["t"][60], TABLE["t"][62], 3)),
        partial(remote.sample, ahead="3h"),
        partial(client.predict, PAST["t"], PAST["heat"], ahead="3h", **stateless),
    ):
        assert len(ask(drivers=NEXT).x) == 3
        with pytest.raises(InvalidError, match="not those of the targets"):
            ask(drivers=LATER)


def test_times_are_passed_over_where_x_is_a_count():
    session = Session(drivers=["heat"])
    session.observe(range(60), 4 * PAST["heat"], drivers=PAST)
    assert session.predict(ahead=3, drivers=LATER).x == [60, 61, 62]
