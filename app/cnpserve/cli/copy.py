"""cnp copy"""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cnpserve.errors import CnpError, InvalidError

_DIFFERS = "TO_STORE has another session under this id, and keeps it. --replace overwrites it."


async def _copy(source: str, target: str, models: Path | None, replace: bool) -> Counter[str]:
    from cnpserve.core.catalog import Catalog
    from cnpserve.sessions.copying import Copier
    from cnpserve.stores import open_store

    catalog, outcomes = Catalog(models), Counter[str]()
    async with AsyncExitStack() as stack:
        stack.push_async_callback((first := open_store(source, must_exist=True)).close)
        stack.push_async_callback((second := open_store(target)).close)
        await second.check()
        async for at, outcome, cause in Copier(catalog, first, second, replace).run():
            outcomes[outcome] += 1
            if outcome in ("differs", "unreadable"):
                typer.echo(f"{at.owner}/{at.id}: {cause or _DIFFERS}", err=True)
    return outcomes


def copy(
    from_store: Annotated[str, Argument(help="A store's URL, as for `cnp serve --store`.")],
    to_store: Annotated[str, Argument(help="Another. It may have sessions already.")],
    models: Annotated[
        Path | None, Option(envvar="CNP_MODELS", help="A folder of your own models.")
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Overwrite sessions that differ in TO_STORE.")
    ] = False,
) -> None:
    """Copy every owner's sessions from one store to another. It is safe to run again."""
    if from_store == to_store:
        raise InvalidError("FROM_STORE and TO_STORE are the same. Name another store to copy to.")
    outcomes = asyncio.run(_copy(from_store, to_store, models, replace))
    typer.echo(f"{outcomes['copied']:,} copied, {outcomes['same']:,} there already.")
    if left := outcomes["differs"] + outcomes["unreadable"]:
        raise CnpError(f"{left:,} of the sessions could not be copied. They are named above.")
