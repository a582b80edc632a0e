"""The `cnp` command. Each command imports what it needs when it runs, so that all start quickly."""

import io
import sys

import typer

from cnpserve.cli import check, copy, models, predict, scan, serve, train
from cnpserve.cli.lists import WithLists
from cnpserve.errors import CnpError

app = typer.Typer(
    help="Predictions with error bars: Conditional Neural Processes for curves and images, and "
    "Gaussian processes for maps and experiments.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    serve.serve,
    copy.copy,
    predict.predict,
    check.check,
    scan.scan,
    train.train,
    models.export,
    models.evaluate,
):
    app.command(cls=WithLists)(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected, it would take the system's code page, which may lack a header's letters.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    try:
        app(prog_name="cnp")
    except CnpError as error:
        sys.exit(f"error: {error.detail}")
    except OSError as error:
        sys.exit(f"error: {error}")
