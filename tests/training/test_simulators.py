"""`train`, with our network and with a user's own modules."""

import json
import re
import subprocess
import warnings
from contextlib import chdir

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from benchmarks.processes import Service
from benchmarks.simulators import decay
from cnpserve import CnpError, InvalidError, Session
from cnpserve.core.model import Model
from cnpserve_training import export_model, simulated, train
from cnpserve_training.simulated import recipe
from support import assert_same_answers, blocks, codes, needs

START = 1.7e9
README = blocks("README.md", "Train on your simulator")


@pytest.fixture(autouse=True, scope="module")
def short_reports():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulated, "_REPORTED", 12)
        patch.setattr(recipe.Simulation, "validations", 2)
        patch.setattr(recipe.Simulation, "validation_batches", 1)
        yield


class Encoder(nn.Module):
    def __init__(self, activation=nn.GELU, inputs=2):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, 32),
            nn.LayerNorm(32),
            activation(),
            nn.Dropout(0.02),
            nn.Linear(32, 32),
        )

    def forward(self, x, y):
        return self.layers(torch.cat([x, y], -1))


class Decoder(nn.Module):
    """Each target attends to four parts of r."""

    def __init__(self):
        super().__init__()
        self.query, self.parts = nn.Linear(1, 16), nn.Linear(33, 64)
        self.attention = nn.MultiheadAttention(16, 2, dropout=0.02, batch_first=True)
        self.head = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 2))

    def forward(self, r, count, x):
        parts = self.parts(torch.cat([r, count.log1p()], -1)).reshape(-1, 4, 16)
        query = self.query(x)
        mean, spread = self.head(query + self.attention(query, parts, parts)[0]).chunk(2, -1)
        return mean, functional.softplus(spread)


def offset(rng):
    """A decay within ten Unix seconds, on a level at which float32 would lose it."""
    x, y = decay(rng)
    return START + x, 1e9 + y


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    torch.manual_seed(0)
    output = tmp_path_factory.mktemp("models") / "mine"
    return train(offset, output, encoder=Encoder(), decoder=Decoder(), steps=150)


def session_of(folder, x=(0.5, 2, 4)):
    session = Session(folder.parent.name, models=folder.parents[1])
    for place in x:
        session.observe([START + place], [1e9 + 4.5 * np.exp(-place / 3)])
    return session


def test_own_modules_learn_in_the_users_units_and_their_sums_are_exact_enough(own):
    at, session = np.array([1.0, 3, 6]), session_of(own)
    found = session.predict(START + at)
    assert found.mean - 1e9 == pytest.approx(4.5 * np.exp(-at / 3), abs=0.6)
    assert not found.warnings and session.representation().shape == (32,)
    session.observe([START], [1e15])
    session.retract([START], [1e15])
    assert_same_answers(found, session.predict(START + at))
    x = np.array([0.5, 2, 4])
    assert session.retract(START + x, 1e9 + 4.5 * np.exp(-x / 3)).count == 0
    assert "extrapolation" in codes(session.predict([START + 20]))


def test_every_answer_warns_while_a_point_in_the_wrong_units_is_held(own):
    session, wrong = session_of(own), ([START + 1], [1e9 + 3300])
    before = session.predict([START + 3])
    session.observe(*wrong)
    session.observe([START + 5], [1e9 + 0.8])
    assert "1 of the 5 points" in session.predict([START + 3]).warnings[0].message
    assert [each.code for each in session.predict([START + 20]).warnings] == ["extrapolation"] * 2
    session.retract(*wrong)
    session.retract([START + 5], [1e9 + 0.8])
    assert_same_answers(before, after := session.predict([START + 3]))
    assert not after.warnings


def test_a_versions_folder_is_refused_as_the_output(own):
    with pytest.raises(InvalidError, match="a version's folder"):
        train(offset, own, steps=1)


def test_a_model_is_exported_again_and_continued_given_its_modules(own, tmp_path):
    again = export_model(own, tmp_path / "again", encoder=Encoder(), decoder=Decoder())
    assert_same_answers(session_of(own).predict([START]), session_of(again).predict([START]))
    more = train(offset, again.parent, encoder=Encoder(), decoder=Decoder(), steps=1, start=own)
    assert more.name == "2" and Model.load(more).manifest.training["continues"]["steps"] == 150
    assert_same_answers(session_of(own).predict([START]), session_of(more).predict([START]), 0.01)


@pytest.mark.parametrize(
    ("encoder", "words"),
    [
        (None, "your own Encoder and Decoder"),
        (Encoder(inputs=3), "size mismatch"),
        (Encoder(nn.ReLU), "compute something else"),
    ],
)
def test_other_modules_than_those_of_training_are_refused(own, tmp_path, encoder, words):
    with pytest.raises(InvalidError, match=words):
        export_model(own, tmp_path / "again", encoder=encoder, decoder=Decoder())


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """The README's model."""
    with chdir(folder := tmp_path_factory.mktemp("readme")):
        exec(README[0][1].replace("minutes=2", "steps=120"), {})
    return folder / "my-models/decay/1"


def test_the_readme_asks_a_service_about_its_model(ours, tmp_path):
    needs("curl")
    with Service(tmp_path, models=ours.parents[1]) as service:
        script = README[1][1].replace("http://127.0.0.1:8000", service.url)
        printed = subprocess.check_output(["bash", "-euc", script], text=True)
    found = json.loads(printed[printed.rindex('{"count"') :])
    assert found["mean"] == pytest.approx([2.7, 0.36], abs=0.3) and not found["warnings"]


def test_the_guides_own_modules_train_and_export(tmp_path):
    ((_, code),) = blocks("docs/guides/own-model.md", "From a simulator")
    with chdir(tmp_path):
        exec(code.replace("steps=2000", "steps=1"), {})
    assert Session("mine", models=tmp_path / "other-models").observe([1], [2]).count == 1


def test_our_network_beats_curve_and_the_report_shows_both(ours):
    manifest = Model.load(ours).manifest
    rows = re.findall(
        r"3 to 10 points \| y \| (\w+) +\| (\S+) +\| [-+].*%", manifest.training["report"]
    )
    errors = {name: float(error) for name, error in rows}
    # After a thirtieth of the default training. benchmarks/simulators.py measures all of it.
    assert errors["decay"] < 0.75 * errors["curve"]
    assert 0.8 < manifest.quality["coverage_y_from_3_to_10_points"] < 0.99


def test_the_graphs_page_keeps_r_by_hand_and_gets_a_sessions_answers(ours):
    session = Session("decay", models=ours.parents[1])
    session.observe([0.5, 2, 4], [3.3, 1.8, 0.8])
    wanted, examples = session.predict([1, 6]), blocks("docs/pooled-graphs.md")
    assert len(examples) == 2
    for _, code in examples:
        exec(code.replace("my-models/decay/1", str(ours)), names := {})
        np.testing.assert_allclose(names["mean"][:, 0], wanted.mean, atol=1e-4)
        np.testing.assert_allclose(names["sd"][:, 0] ** 2, wanted.variance, rtol=1e-3)
        np.testing.assert_allclose(names["r"][0], session.representation(), atol=1e-4)


def test_a_stopped_run_resumes_and_a_short_one_warns(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(simulated, "export", lambda _, manifest, __: manifests.append(manifest))
    loss, manifests, steps = recipe.Simulation.loss, [], []

    def stopping(self, rng):
        steps.extend([self.progress] * self.network.training)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return loss(self, rng)

    monkeypatch.setattr(recipe.Simulation, "loss", stopping)
    with pytest.raises(KeyboardInterrupt):
        train(decay, tmp_path / "decay", steps=4)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        train(decay, tmp_path / "decay", steps=4)
    assert steps == [0, 0.25, 0.5, 0.75, 0.5, 0.75] and "resuming" in capsys.readouterr().err
    with pytest.warns(RuntimeWarning, match="cut short.* 1 of 500 steps"):
        train(decay, tmp_path / "decay", minutes=1e-9, steps=500)
    assert not list(tmp_path.rglob("*.checkpoint"))


class Changed(nn.Module):
    def __init__(self, module, change):
        super().__init__()
        self.module, self.change = module, change

    def forward(self, *given):
        return self.change(self.module(*given))


class Gated(Encoder):
    """Other points count once a gate has opened."""

    def __init__(self, start):
        super().__init__()
        self.gate, self.start = nn.Parameter(torch.tensor(start)), start

    def forward(self, x, y):
        codes = super().forward(x, y)
        return codes + 10 * (self.gate - self.start) * codes.mean(1, keepdim=True)


class Branching(Decoder):
    def forward(self, r, count, x):
        mean, sd = super().forward(r, count, x)
        return (mean, sd) if count.max() > 0 else (mean + 1, sd)


MISTAKES = {
    "point depends on the other": {"encoder": Gated(0.0)},
    "decoder differs.*torch.where": {"decoder": Branching(), "simulator": offset},
    "the same y every time": {"simulator": lambda _: decay(np.random.default_rng(0))},
    "times in seconds": {"simulator": lambda rng: (np.arange(5).astype("M8[D]"), rng.random(5))},
    r"encoder\(x, y\) failed on .*\[3, 7, 1\]": {"encoder": Encoder(inputs=3)},
    "a code for each point": {"encoder": Changed(Encoder(), lambda codes: codes.mean(1))},
    "on the other points": {"encoder": Changed(Encoder(), lambda codes: codes.softmax(1))},
    "encoder cannot be exported.*lgamma": {"encoder": Changed(Encoder(), torch.lgamma)},
    r"each \[batch, targets, outputs\]": {"decoder": Changed(Decoder(), lambda out: out[0])},
    "negative sd": {"decoder": Changed(Decoder(), lambda out: (out[0], -out[1]))},
    "on the other targets": {"decoder": Changed(Decoder(), lambda o: (o[0].cumsum(1), o[1]))},
    "an instance of": {"decoder": Decoder},
    "the pair": {"simulator": lambda rng: rng.random(5)},
    "5 points of x and 4": {"simulator": lambda rng: (rng.random(5), rng.random(4))},
    r"y\[1\] = nan": {"simulator": lambda rng: ([0, 1], [0, np.nan])},
    "steps is 0": {"steps": 0},
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named_before_any_training(words, tmp_path, monkeypatch):
    monkeypatch.delattr(simulated, "Trainer")
    given = {"simulator": decay, "encoder": Encoder(), "decoder": Decoder()} | MISTAKES[words]
    with pytest.raises(CnpError, match=words):
        train(output=tmp_path / "mine", **given)
    assert not list(tmp_path.iterdir())


def test_modules_that_training_has_put_out_of_form_are_not_saved(tmp_path):
    with pytest.raises(InvalidError, match="on the other points"):
        train(decay, tmp_path / "mine", encoder=Gated(1.0), decoder=Decoder(), steps=3)
    assert not list(tmp_path.rglob("*.onnx"))
