"""What earlier releases stored moves over, and what they cannot read is marked."""

import json

import pytest

from cnpserve import Session
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.summary import Summary
from cnpserve.sessions.config import Config
from release.snapshot import CASES, SNAPSHOTS, fill

CATALOG = Catalog()
NEWEST = CATALOG.find("curve").manifest.version


def lines(path):
    """The mark, the options, the revision and the summary."""
    return path.read_bytes().split(b"\n", 3)


@pytest.mark.parametrize("name", ["curve", "windowed", "watched"])
def test_a_session_without_drivers_is_stored_as_0_2_0_stored_it(name, tmp_path):
    fill(session := Session(**CASES[name], drivers=[]), "curve")
    session.save(tmp_path / "now")
    assert lines(tmp_path / "now") == lines(SNAPSHOTS / f"0.2.0/{name}.session")


@pytest.mark.parametrize(
    ("options", "formats"), [({"drivers": ["a"]}, (3, 3)), ({"holidays": "US"}, (3, 2))]
)
def test_what_0_2_0_cannot_read_is_in_a_later_format(options, formats, tmp_path):
    fill(session := Session(**options), "curve")
    session.save(tmp_path / "now")
    _, config, _, summary = lines(tmp_path / "now")
    assert (json.loads(config)["format"], summary[0]) == formats
    assert Session.load(tmp_path / "now").info() == session.info()


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
@pytest.mark.parametrize("name", ["curve", "windowed"])
def test_unpinned_sessions_move_to_the_newest_version_and_take_holidays(release, name):
    session = Session.load(SNAPSHOTS / release / f"{name}.session")
    assert session.update(holidays="US").count == 12
    assert session.predict([11]).model["version"] == NEWEST != "2"


def test_a_session_that_0_2_0_had_upgraded_moves_on_unchanged():
    """In a store it keeps version 1's encoder in its options, over cells of version 2."""
    _, stored, _, summary = lines(SNAPSHOTS / "0.1.0/curve.session")
    config = Config.from_bytes(stored)
    second = Engine(CATALOG.find("curve@2"), config.options, CATALOG.find("curve@1"))
    upgraded, engine = second.fold([Summary.from_bytes(summary)]), config.engine(CATALOG)
    assert (upgraded.format, engine.manifest.version) == (2, NEWEST)
    assert engine.fold([upgraded]).to_bytes() == upgraded.to_bytes()
