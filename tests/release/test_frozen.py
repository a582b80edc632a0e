"""A pinned model answers as it did on the day of its release."""

import json

import numpy as np
import pytest

from cnpserve.core.families.frozen.kriging.features import scattered, seasons, series
from cnpserve.core.families.surface.measurements import _remembered_fit
from release.freeze import FROZEN, answers, rule_answers
from release.rule_cases import EARLIER, RULE_CASES
from release.switches import SWITCHES
from support import ROOT

ROUNDING = 5e-4
"""What float32 graphs may differ by between processors, as a share of the predicted spread."""


def has_changed(then, now):
    if "probabilities" in then:
        return not np.allclose(now["probabilities"], then["probabilities"], 0, ROUNDING)
    if now.get("warnings") != then.get("warnings"):
        return True
    sd = np.sqrt(then["variance"])
    # On an exact plane, the spread is itself no more than rounding.
    unit = np.maximum(sd, 1e-3 * np.median(np.abs(then["mean"])))
    moved = [(np.sqrt(now["variance"]) - sd) / unit]
    for field in then.keys() - {"variance", "warnings"}:
        scale = 1 if field in ("z", "suggestion") else unit
        if field == "quantiles":
            scale = np.maximum(unit, np.abs(np.subtract(then[field], then["mean"])))
        moved.append(np.subtract(now[field], then[field]) / scale)
    return not all(np.abs(each).max() < ROUNDING for each in moved)


def changed_cases(reference):
    recorded = json.loads((FROZEN / f"{reference}.json").read_text())
    return [name for name, now in answers(reference).items() if has_changed(recorded[name], now)]


def rule_case_has_changed(reference, name):
    recorded = json.loads((FROZEN / f"{reference}.rules.json").read_text())
    return has_changed(recorded[name], rule_answers(reference, name))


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


@pytest.mark.parametrize("reference", RULE_CASES)
def test_a_pinned_model_keeps_its_rules_and_routes(reference):
    assert [name for name in RULE_CASES[reference] if rule_case_has_changed(reference, name)] == []


@pytest.mark.parametrize(
    ("reference", "case", "target", "value"),
    [
        pytest.param(reference, case, target, value, id=f"{reference}-{target}")
        for reference, cases in RULE_CASES.items()
        for case, target, value in SWITCHES
        # A later version shares its routes with the earlier, and has none of that one's rules.
        if case in cases and case not in RULE_CASES.get(EARLIER.get(reference), ())
    ],
)
def test_switching_a_rule_or_route_off_is_noticed(monkeypatch, reference, case, target, value):
    monkeypatch.setattr(f"cnpserve.core.{target}", value)
    # A fit that was made with a rule switched off must not serve any other test, nor the reverse.
    monkeypatch.setattr(
        "cnpserve.core.families.surface.measurements._remembered_fit", _remembered_fit.__wrapped__
    )
    assert rule_case_has_changed(reference, case)
