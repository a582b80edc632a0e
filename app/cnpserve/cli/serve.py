"""cnp serve"""

from pathlib import Path
from typing import Annotated, Any

from pydantic import ValidationError
from typer import Option

from cnpserve.errors import InvalidError
from cnpserve.settings import Settings


def serve(
    host: Annotated[str | None, Option(help="Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, Option(help="Default: 8000.")] = None,
    workers: Annotated[int | None, Option(help="Processes. Default: 1.")] = None,
    store: Annotated[
        str | None,
        Option(
            help="sqlite:///PATH, redis://, rediss://, redis+cluster://, redis+sentinel://, "
            "unix:// or valkey://. Default: SQLite."
        ),
    ] = None,
    models: Annotated[Path | None, Option(help="A folder of your own models.")] = None,
) -> None:
    """Run the service. Each flag is also a variable, such as CNP_PORT."""
    from cnpserve.api import server

    flags = {"host": host, "port": port, "workers": workers, "store": store, "models": models}
    given: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    try:
        settings = Settings(**given)
    except ValidationError as error:
        # The value may be a secret, so it is not repeated.
        first = error.errors()[0]
        name = str(first["loc"][0])
        source = f"--{name}" if name in given else f"CNP_{name.upper()}"
        raise InvalidError(f"{source}: {first['msg'].removeprefix('Value error, ')}.") from None
    server.serve(settings)
