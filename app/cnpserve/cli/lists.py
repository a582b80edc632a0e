"""Flags that take several values at once: `--at 1 2` for `--at 1 --at 2`."""

import re
from typing import Any

from typer.core import TyperCommand

_OF_VALUES = ("--at", "--quantiles", "--periods", "--bounds", "--holidays")
_OF_NAMES = ("--x", "--y", "--by", "--id", "--where", "--drivers", "--whole", "--log", "--limit")
_is_value = re.compile(r"[-+]?\.?\d[-+\d.,:eETZW ]*(?:s|min|h|d|w|mo|y)?").fullmatch


def one_value_each(arguments: list[str]) -> list[str]:
    """A name is taken for one more value only after the file has been given."""
    file_is_first = bool(arguments) and not arguments[0].startswith("--")
    spread: list[str] = []
    for argument in arguments:
        flag = spread[-2] if len(spread) > 1 else ""
        another_name = flag in _OF_NAMES and file_is_first and not argument.startswith("-")
        if another_name or (flag in _OF_VALUES and _is_value(argument)):
            spread.append(flag)
        spread.append(argument)
    return spread


class WithLists(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, one_value_each(args))
