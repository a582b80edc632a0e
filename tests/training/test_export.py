"""Export, and evaluation of what was exported."""

import numpy as np
import pytest
import torch

from cnpserve import Session
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.model import Model
from cnpserve.core.options import Options
from cnpserve.core.state import State
from cnpserve_training import evaluation, export, weights
from cnpserve_training.evaluation import held_out
from cnpserve_training.evaluation.base import Setup, crps
from cnpserve_training.runs import export_weights
from support import MODELS, cnp, points_for


@pytest.mark.parametrize("name", MODELS)
def test_the_shipped_weights_give_the_shipped_graphs_again(name, tmp_path):
    shipped, folder = Catalog().find(name), export_weights(name, tmp_path / name)
    network, manifest = weights.read(name)
    assert {"encoder.pt", "decoder.pt"} < {file.name for file in folder.iterdir()}
    assert Model.load(folder).manifest == shipped.manifest
    answers = []
    for model in (export.eager_model(network, manifest), shipped, Model.load(folder)):
        engine = Engine(model, Options())
        state = State(engine, engine.family.encode(engine.context(*points_for(name, 23))), 0)
        reply = state.prediction(engine.targets(points_for(name, 11, seed=1)[0]))
        answers.append(reply.get("probabilities", [reply.get("mean"), reply.get("variance")]))
    np.testing.assert_allclose(answers[1:], [answers[0]] * 2, atol=5e-4)
    assert all(
        b"/site-packages/" not in file.read_bytes() for file in shipped.folder.glob("*.onnx")
    )


def test_export_fails_when_a_graph_disagrees_with_eager_torch(tmp_path):
    network, manifest = weights.read("gp-fixed")
    network.decoder.layers.register_forward_hook(
        lambda _, __, out: out + 0.1 * torch.jit.is_tracing()
    )
    with pytest.raises(export.ExportError, match="differs from eager torch"):
        export.export(network, manifest, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_the_commands_train_export_and_evaluate(tmp_path):
    trained = cnp(
        "train",
        "gp-switching",
        "--from",
        "gp-switching",
        "--steps",
        1,
        "--output",
        tmp_path / "a/mine",
    )
    assert trained.returncode == 0, trained.stderr
    assert (
        cnp(
            "export", tmp_path / "a/mine/1/weights.safetensors", "--output", tmp_path / "b/copy"
        ).returncode
        == 0
    )
    assert (
        "oracle RMSE" in cnp("evaluate", "b/copy", "--tasks", 20, "--record", cwd=tmp_path).stdout
    )
    assert (tmp_path / "figures/copy-context.png").exists()
    quality = Catalog(tmp_path / "b").find("copy").manifest.quality
    assert quality["rmse_from_50"] < quality["rmse_from_10"] < quality["rmse_from_1"]
    assert Session("copy", models=tmp_path / "b").predict([0]).model["name"] == "copy"


@pytest.mark.parametrize("name", MODELS)
def test_every_model_can_be_evaluated(name, data, tmp_path):
    images = MODELS[name].inputs.kind != "coordinates"
    setup = Setup(data if images else None, tmp_path / name, 2 if images else 40)
    report = evaluation.evaluate(Catalog().find(name), setup)
    assert report.quality and np.isfinite(list(report.quality.values())).all()
    assert all(path.stat().st_size > 5000 for path in setup.drawn) and (
        setup.drawn or name in ("gp-grid", "surface")
    )


def test_held_out_tasks_never_show_their_targets():
    x = np.arange(1000.0)
    tasks = list(held_out.problems({"line": np.stack([x, 2 * x], 1)}))
    assert {task.kind for task in tasks} == {"sparse-10", "sparse-30", "sparse-100", "gap", "edge"}
    assert not any(np.isin(task.targets, task.x).any() for task in tasks)
    assert all(task.targets.min() > task.x.max() for task in tasks if task.kind == "edge")


def test_crps_matches_its_definition():
    draws, others = np.random.default_rng(0).normal(1, 2, (2, 400_000))
    expected = np.abs(draws - 2.5).mean() - np.abs(draws - others).mean() / 2
    assert crps(np.ones(1), np.full(1, 2.0), np.full(1, 2.5))[0] == pytest.approx(
        expected, rel=0.01
    )
