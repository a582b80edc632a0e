"""Helpers that several test modules share."""

import base64
import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from cnpserve.core.catalog import Catalog

ROOT = Path(__file__).parents[1]
MODELS = {model.manifest.name: model.manifest for model in Catalog().latest()}
REGRESSORS = [name for name, manifest in MODELS.items() if manifest.family != "classifier"]
STROKES = {
    "cross": [[(0.5, 0.1), (0.5, 0.9)], [(0.1, 0.5), (0.9, 0.5)]],
    "box": [[(0.15, 0.15), (0.85, 0.15), (0.85, 0.85), (0.15, 0.85), (0.15, 0.15)]],
    "zed": [[(0.15, 0.15), (0.85, 0.15), (0.15, 0.85), (0.85, 0.85)]],
    "vee": [[(0.15, 0.1), (0.5, 0.9), (0.85, 0.1)]],
}


def needs(program):
    if not (path := shutil.which(program)):
        pytest.skip(f"{program} is not installed")
    return path


def missed(*values, reason):
    """A case whose bound is right, and which the product misses. `reason` gives the figure."""
    mark = pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason)
    return pytest.param(*values, marks=mark)


def blocks(page, section=None):
    """The language and the code of each example on a page, or under one of its headings."""
    text = (ROOT / page).read_text("utf-8")
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)


def cnp(*arguments, stdin=None, cwd=None):
    command = [sys.executable, "-m", "cnpserve", *map(str, arguments)]
    return subprocess.run(command, input=stdin, cwd=cwd, capture_output=True, text=True)


def drawn(strokes, rng, side=105, ink=0):
    image = Image.new("L", (side, side), 255 - ink)
    for stroke in strokes:
        corners = (np.array(stroke) + rng.normal(0, 0.025, (len(stroke), 2))) * side
        ImageDraw.Draw(image).line(corners.ravel().tolist(), ink, max(1, side // 35))
    return image


def png(image):
    image.save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def points_for(model, count, seed=0):
    """Plausible x and y for any built-in model, as lists."""
    rng, inputs, outputs = np.random.default_rng(seed), MODELS[model].inputs, MODELS[model].outputs
    if inputs.kind == "drawings":
        labels = [list(STROKES)[index % len(STROKES)] for index in range(count)]
        return [png(drawn(STROKES[label], rng)) for label in labels], labels
    share = rng.random((count, inputs.size))
    low, high = np.array(inputs.range or [(0, 10)] * inputs.size).T
    x = low + share * (high - low)
    y = (
        0.5
        + 0.3 * np.sin(7 * share.sum(1, keepdims=True))
        + rng.normal(0, 0.02, (count, outputs.size))
    )
    return [(a if a.shape[1] > 1 else a[:, 0]).round(6).tolist() for a in (x, y)]


def assert_same_answers(first, second, tolerance=1e-4):
    if first.labels:
        assert first.labels == second.labels
        np.testing.assert_allclose(first.probabilities, second.probabilities, atol=tolerance)
    else:
        sd = np.sqrt(first.variance)
        np.testing.assert_allclose((second.mean - first.mean) / sd, 0, atol=10 * tolerance)
        np.testing.assert_allclose(second.variance, first.variance, rtol=10 * tolerance)


def codes(result):
    return {warning.code for warning in result.warnings}


def rmse(prediction, y):
    return np.sqrt(np.mean((prediction.mean - y) ** 2))


def coverage(prediction, y):
    return np.mean((prediction.lower <= y) & (y <= prediction.upper))


def new_session(http, **options):
    return "/v1/sessions/" + http.post("/v1/sessions", json=options).raise_for_status().json()["id"]


def add(http, session, x, y, **arguments):
    return http.post(f"{session}/context", json={"x": x, "y": y}, **arguments)


def assert_problem(reply, status, code, *words):
    assert (reply.status_code, reply.json()["code"]) == (status, code), reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    for word in words:
        assert word in reply.json()["detail"]
