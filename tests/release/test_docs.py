"""The commands in the README and in the guides, run as they are written."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas
import pytest

from benchmarks.processes import Service, Web, free_port
from support import ROOT, blocks, needs


@pytest.fixture
def follow(tmp_path):
    """Runs blocks in a folder that has the examples, and gives what they print."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def follow(steps, url=""):
        printed = ""
        for language, code in steps:
            code = code.replace("http://127.0.0.1:8000", url)
            command = ["bash", "-euc", code] if language == "sh" else [sys.executable, "-c", code]
            result = subprocess.run(
                command,
                cwd=tmp_path,
                env=os.environ | {"PATH": path},
                capture_output=True,
                text=True,
            )
            assert result.returncode == 0, result.stderr
            printed += result.stdout
        return printed

    needs("curl")
    return follow


def test_the_readme_forecasts_co2(follow, tmp_path):
    steps = [
        block
        for block in blocks("README.md", "Forecast CO2")
        if "scripts/" not in block[1] and "pip " not in block[1]
    ]
    with Service(tmp_path) as service:
        printed = follow([step for step in steps if "curl" in step[1]], service.url)
        found = json.loads(printed[printed.rindex('{"count"') :])
        follow([step for step in steps if "curl" not in step[1]], service.url)
    # The record ends at 371.5 in December 2001; its last May peak was about 374.
    assert (
        found["count"] == 2225 and 374 < found["mean"][0] < 377 and 368.5 < found["mean"][1] < 372
    )
    assert all(
        0.3 < upper - lower < 6 for lower, upper in zip(found["lower"], found["upper"], strict=True)
    )


def test_the_sensor_guide(follow, tmp_path):
    with Service(tmp_path) as service:
        printed = follow(blocks("docs/guides/sensor.md"), service.url)
        correction = [each for each in blocks("docs/guides/sensor.md") if "bad.y - 6" in str(each)]
        assert correction and "replaced" not in follow(correction, service.url)
    alarms = pandas.read_csv(tmp_path / "alarms.csv")
    found = set(zip(alarms["sensor"], alarms["state"], strict=True))
    assert found == {("r02", "spike"), ("r05", "shift"), ("r09", "stuck")}
    exposed = re.findall(r'cnp_session_state{.*tag_sensor="(\w+)",state="(\w+)"', printed)
    assert exposed == [("r03", "shift"), ("r07", "silent"), ("r11", "shift")]
    value, mean, lower, upper = map(float, re.findall(r"cnp_session_[ve].*} (.+)", printed))
    assert lower < mean < upper and 5 < value - upper < 6.5
    assert "replaced 12 of 744 and room 3 is ok" in printed
    assert "beside its neighbours, room 1 is ok" in printed
    assert '{"sessions":[],"next_cursor":null' in printed
    error, naive = map(float, re.search(r"off by (\S+), against (\S+)", printed).groups())
    assert error < naive


def test_the_demand_guide(follow, tmp_path):
    printed = follow(blocks("docs/guides/demand.md"))
    assert re.search(r"Forecasts: the drivers and holidays take \d+% off", printed)
    hours, day = (pandas.read_csv(tmp_path / name) for name in ("tomorrow.csv", "energy.csv"))
    assert len(hours) == 24 and day["mean"][0] == pytest.approx(hours["mean"].sum(), rel=0.01)
    assert hours["lower"].sum() < day["lower"][0] < day["upper"][0] < hours["upper"].sum()
    # The made-up load rises by 9 MW for each degree of cold.
    cold, mild = map(int, re.findall(r"a peak of (\d+)", printed))
    assert 30 < cold - mild < 60


def test_the_survey_guide(follow, tmp_path):
    assert "field beats" in follow(blocks("docs/guides/survey.md"))
    assert pandas.read_csv(tmp_path / "map.csv")["lower"].min() > 0
    assert len(pandas.read_csv(tmp_path / "next.csv")) == 5


def test_the_own_model_guide(follow, tmp_path):
    train, serve, *use = blocks("docs/guides/own-model.md", "From a table")
    assert "linear Gaussian" in follow(
        [(train[0], train[1].replace("--minutes 3", "--minutes 0.2"))]
    )
    port = free_port()
    command = [sys.executable, "-m", "cnpserve", *serve[1].split()[1:], "--port", port]
    with Web(command, tmp_path, port, "/readyz", CNP_STORE="sqlite:///sessions.db") as service:
        assert 5 < json.loads(follow(use, service.url))["mean"][-1] < 30


@pytest.mark.parametrize("page", ["curve", "paper", "python"])
def test_the_python_of_a_reference_page_runs(follow, page):
    steps = [block for block in blocks(f"docs/{page}.md") if block[0] == "python"]
    assert steps
    follow(steps)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_to_a_heading_there():
    links = [
        (page.name, page.parent / (file or page.name), anchor)
        for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    ]
    broken = [
        f"{page}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert len(links) > 20 and broken == []


def test_the_experiment_guide(follow, tmp_path):
    printed = follow(blocks("docs/guides/experiment.md"))
    suggested = pandas.read_csv(tmp_path / "next.csv")
    assert suggested["minutes"].dtype == int and "DMF" not in set(suggested["solvent"])
    assert float(re.search(r"best yield (\S+)", printed)[1]) > 85
