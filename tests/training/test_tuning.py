"""Fine-tuning `curve`, and the flags of `cnp train`."""

import numpy as np
import pandas
import pytest

from cnpserve import InvalidError
from cnpserve.cli import app
from cnpserve.core.catalog import Catalog
from cnpserve.core.context import Context
from cnpserve.core.options import Options
from cnpserve_training import tuning, weights
from cnpserve_training.export import eager_model
from cnpserve_training.tuning import judging, recipe
from cnpserve_training.tuning.judging import Verdict
from cnpserve_training.tuning.streams import Stream

CURVE = Catalog().find("curve")


def command(*arguments):
    app(["train", *map(str, arguments)], standalone_mode=False)


def driven(count):
    """Hourly x, and a y that follows its driver."""
    rng = np.random.default_rng(0)
    price = rng.normal(size=count)
    return 1.7e9 + 3600 * np.arange(count), 50 + 10 * price + rng.normal(size=count), price


def test_tasks_have_the_drivers_effect_and_nothing_of_the_held_out_end():
    x, y, price = driven(500)
    y[400:] = 1e4
    kept = np.arange(500) % 11 > 0
    readings = Context(x[kept, None], y[kept, None], (), {"drivers": price[kept, None]})
    stream, rng = Stream("s", Options(drivers=["price"]), readings), np.random.default_rng(0)
    series = [stream.series(CURVE, origins) for origins in stream.origins()]
    batch = recipe.Tuning(weights.read("curve")[0], series)._tasks(rng)
    tasks = [task for task in batch if abs(task.readings.time - x[200] / 86400) < 10]
    assert len(tasks) == 0.6 * len(batch)
    for task in tasks:
        hours = (task.readings.time * 86400 - x[0]) / 3600 + task.ahead[task.known]
        assert task.y[task.known] == pytest.approx(y[np.rint(hours).astype(int)])
        assert task.y.max() < 100 and task.readings.periods[0] == 24
    assert np.concatenate([(task.y - task.effect)[task.known] for task in tasks]).std() < 2.5


@pytest.mark.parametrize(
    ("tuned", "words"),
    [([0.8, 1.02], "9.7% lower"), ([0.8, 1.04], "4.0% on b"), ([1, 0.999], "gains less")],
)
def test_a_tuned_model_wins_only_if_it_gains_and_no_stream_loses_much(tuned, words):
    verdict = Verdict(["a", "b"], np.ones(2), np.array(tuned))
    assert verdict.wins == ("lower" in words) and words in verdict.report("plant", "curve")


def test_a_model_that_does_not_win_is_written_only_by_force(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(judging, "_MOMENTS", 8)
    monkeypatch.setattr(tuning, "_SHARES", (1.0,))
    monkeypatch.setattr(tuning, "_MOST_SERIES", 12)
    monkeypatch.setattr(recipe, "_OWN_TASKS", 6)
    monkeypatch.setattr(recipe, "_PRIOR_TASKS", 1)
    monkeypatch.setattr(recipe.Tuning, "validations", 1)
    models = {}
    monkeypatch.setattr(tuning, "export", lambda n, m, _: models.update(new=eager_model(n, m)))
    # A walk that only ever rises, by steps of which a few are large.
    rng, days = np.random.default_rng(0), pandas.date_range("2024-01-01", periods=60)
    frames = [
        pandas.DataFrame({"day": days, "wear": rng.lognormal(0, 1, 60).cumsum(), "tool": tool})
        for tool in "abc"
    ]
    pandas.concat([*frames, frames[0][:9].assign(tool="new")]).to_csv(
        tmp_path / "t.csv", index=False
    )
    flags = [tmp_path / "t.csv", "--from", "curve", "--id", "tool", "--steps", 6]
    flags += ["--output", tmp_path / "plant"]

    monkeypatch.setattr(judging, "LEAST_GAIN", 0.9)
    with pytest.raises(InvalidError, match=r"did not win.*--force"):
        command(*flags)
    report = capsys.readouterr().out
    assert not models and all(words in report for words in ("| c ", "not beat", "Left out 1 of"))
    command(*flags, "--force")
    assert "resuming" in capsys.readouterr().err

    manifest = models["new"].manifest
    assert (manifest.encoder, manifest.upgrades) == (
        CURVE.manifest.encoder,
        CURVE.manifest.upgrades,
    )
    assert manifest.family == CURVE.manifest.family and manifest.quality["loss_ratio"] != 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("curve --from curve --data .", "cannot use --data"),
        ("gp-fixed --x hour", "--x is for tables"),
        ("gp-fixed --month-first", "--day-first is for tables"),
        ("gp-fixed --id n", "--id is for tables"),
        ("gp-fixed --force", "--force is for fine-tuning"),
        ("FILE --id n --drivers t", "--drivers is for fine-tuning"),
        ("FILE --id n --steps 5", "--steps is for recipes and"),
        ("FILE --from curve --data .", "--data is for recipes"),
        ("FILE --from gp-fixed --x t --y v", "cannot be fine-tuned"),
        ("FILE --from curve --x t --y v", "40 readings"),
        ("FILE --id n t", "takes one --id"),
        ("FILE --from curve --by n --x t --y v", "40 readings"),
        ("FILE", "Give --id"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(tmp_path, flags, words):
    (table := tmp_path / "t.csv").write_text("n,t,v\na,0,1\na,1,3\na,2,2\n")
    with pytest.raises(InvalidError, match=words):
        command(*flags.replace("FILE", str(table)).split(), "--output", tmp_path / "m")
