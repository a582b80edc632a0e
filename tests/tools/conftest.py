import csv
import io

import pandas
import pytest
from typer.testing import CliRunner

from cnpserve.cli import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command on a table in a scratch folder. The result has the `rows` that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, table, flags=""):
        pandas.DataFrame(table).to_csv("table.csv", index=False)
        result = CliRunner().invoke(app, f"{command} table.csv {flags}", catch_exceptions=False)
        assert result.exit_code == 0, result.output
        result.rows = list(csv.DictReader(io.StringIO(result.stdout)))
        return result

    return run
