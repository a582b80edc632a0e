"""CPU time and peak memory of `cnp predict` and `cnp check` on long files.

    python -m benchmarks.reading --rows 1000000 --rows 2000000

Each time is also given as a ratio to pandas reading the same file, in the same run.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from cnpserve.markdown import table

_WRITE = """
import sys, numpy as np, pandas
path, kind, rows = sys.argv[1], sys.argv[2], int(sys.argv[3])
step = np.arange(rows)
y = (20 + 5 * np.sin(step * np.pi / 720) + np.random.default_rng(0).normal(0, 0.3, rows)).round(2)
times = pandas.date_range("2020-01-01", periods=rows, freq="min")
if kind == "numbers":
    pandas.DataFrame({"x": step / 10, "y": y}).to_csv(path, index=False)
elif kind == "ISO times":
    pandas.DataFrame({"time": times, "y": y}).to_csv(path, index=False)
else:
    days = times.normalize()
    dates = days.unique().strftime("%d.%m.%Y")[days.factorize()[0]]
    clocks = np.resize(times[:1440].strftime(" %H:%M"), rows)
    table = pandas.DataFrame({"time": dates + clocks, "y": y})
    table.to_csv(path, index=False, sep=";", decimal=",")
"""
_PANDAS = "import sys, pandas; pandas.read_csv(sys.argv[1], sep=sys.argv[2])"
_SEPARATORS = {"numbers": ",", "ISO times": ",", "31.01.2020 10:00;1,5": ";"}


def _measured(*arguments: object) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one Python process.

    A child's peak starts from its parent's size, so this process holds no data itself.
    """
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(rows: Annotated[list[int] | None, typer.Option()] = None) -> None:
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.csv")
        for count in rows or [1_000_000]:
            for kind, separator in _SEPARATORS.items():
                _measured("-c", _WRITE, path, kind, count)
                plain, _ = _measured("-c", _PANDAS, path, separator)
                line = [kind, f"{count:,}", f"{path.stat().st_size / 2**20:.0f} MB"]
                for command in ("predict", "check"):
                    seconds, megabytes = _measured("-m", "cnpserve", command, path)
                    line.append(f"{seconds:.1f} s ({seconds / plain:.1f}x), {megabytes:.0f} MB")
                lines.append(line)
    print(table(["cells", "rows", "size", "cnp predict", "cnp check"], lines))


if __name__ == "__main__":
    typer.run(main)
