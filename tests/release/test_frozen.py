"""A pinned model answers as it did on the day of its release."""

import json

import numpy as np
import pytest

from cnpserve.core.families.kriging.features import scattered, seasons, series
from release.freeze import FROZEN, answers
from support import ROOT

ROUNDING = 5e-4
"""What float32 graphs may differ by between processors, as a share of the predicted spread."""


def changed_cases(reference):
    recorded, changed = json.loads((FROZEN / f"{reference}.json").read_text()), []
    for name, now in answers(reference).items():
        then = recorded[name]
        if "probabilities" in then:
            moved = np.subtract(now["probabilities"], then["probabilities"])
        else:
            sd = np.sqrt(then["variance"])
            moved = [np.subtract(now["mean"], then["mean"]), np.sqrt(now["variance"]) - sd]
            # On an exact plane, the spread is itself no more than rounding.
            moved = moved / np.maximum(sd, 1e-3 * np.median(np.abs(then["mean"])))
        if not np.abs(moved).max() < ROUNDING:
            changed.append(name)
    return changed


@pytest.mark.parametrize(
    "reference",
    [f"{path.parent.name}@{path.name}" for path in sorted(ROOT.glob("models/*/*/[1-9]*"))],
)
def test_a_pinned_model_gives_its_recorded_answers(reference):
    assert changed_cases(reference) == []


@pytest.mark.parametrize(
    ("reference", "module", "constant", "value"),
    [
        ("curve@1", series, "_LAGS", (1, 2, 4, 11)),
        ("curve@1", series, "MOST_COUNT", 3.0),
        ("curve@1", seasons, "_MARGIN", 0.26),
        ("field@1", scattered, "GROUPED", 79),
        ("gp-grid@1", scattered, "GROUPED", 20),
    ],
)
def test_changing_a_features_constant_is_noticed(monkeypatch, reference, module, constant, value):
    monkeypatch.setattr(module, constant, value)
    assert changed_cases(reference)
