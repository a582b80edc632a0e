"""The package, installed outside the checkout with none of its extras."""

import subprocess
import sys

import pandas
import pytest

from benchmarks.processes import Web, free_port
from support import MODELS, ROOT, needs, points_for


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "build", "-o", folder, "--wheel", ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
    pinned = ["-c", ROOT / "requirements" / "serve.txt", "--no-compile"]
    subprocess.run([folder / "env/bin/pip", "install", *pinned, *folder.glob("*.whl")], check=True)
    return folder / "env/bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_serves_its_built_in_models(programs, source, tmp_path):
    if source == "git":
        needs("git")
        again = ["install", "--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}"]
        subprocess.run([programs / "pip", *again], check=True)
    port, home = free_port(), {"HOME": str(tmp_path), "XDG_DATA_HOME": "", "PYTHONPATH": ""}
    with Web(
        [programs / "cnp", "serve", "--port", port], tmp_path, port, "/readyz", **home
    ) as service:
        for model in MODELS:
            x, y = points_for(model, 12)
            reply = service.http.post(
                f"/v1/models/{model}/predictions", json={"context": {"x": x, "y": y}, "x": x}
            )
            assert reply.json()["count"] == 12
        assert (
            service.http.get("/").is_success and service.http.get("/playground/main.js").is_success
        )
    assert any(tmp_path.rglob("sessions.db"))


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("predict a.csv", "read 3 points"),
        ("predict a.csv --plot a.png", "cnpserve[plot]"),
        ("predict a.xlsx", "cnpserve[excel]"),
        ("train curve --output m", "cnpserve[train]"),
    ],
)
def test_csv_needs_no_extra_and_a_missing_one_is_named(programs, tmp_path, command, said):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n2,5\n3,1\n")
    pandas.read_csv(tmp_path / "a.csv").to_excel(tmp_path / "a.xlsx", index=False)
    result = subprocess.run(
        [programs / "cnp", *command.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert said in result.stderr and "Traceback" not in result.stderr
