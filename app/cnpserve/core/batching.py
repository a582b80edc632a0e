"""Run the graph calls of many answers together, which costs far less for each."""

from collections import defaultdict
from collections.abc import Generator, Iterable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.model import Graph

Result = TypeVar("Result")

MOST_TOGETHER = 16
"""With more in one call, the graph's arrays outgrow the processor's cache."""


class Call(NamedTuple):
    graph: Graph
    inputs: tuple[Floats, ...]
    """Without the batch axis."""


Preparation = Generator[Call, list[Floats], None]
"""It yields each call that it needs, and is sent the outputs, also without the batch axis."""


def _outputs(calls: list[Call]) -> list[list[Floats]]:
    """For calls to one graph whose inputs have the same shapes."""
    checkpoint()
    columns = zip(*(call.inputs for call in calls), strict=True)
    outputs = calls[0].graph(*(np.array(column, np.float32) for column in columns))
    return [list(row) for row in zip(*outputs, strict=True)]


def run_alone(steps: Generator[Call, list[Floats], Result]) -> Result:
    try:
        call = next(steps)
        while True:
            call = steps.send(_outputs([call])[0])
    except StopIteration as end:
        found: Result = end.value
        return found


def run_together(preparations: Iterable[Preparation]) -> None:
    """Run each to its end, in rounds. A round joins the calls that are alike."""
    waiting = [(each, next(each, None)) for each in preparations]
    while waiting:
        groups = defaultdict(list)
        for preparation, call in waiting:
            if call:
                groups[call.graph, *map(len, call.inputs)].append((preparation, call))
        waiting = []
        for group in groups.values():
            for start in range(0, len(group), MOST_TOGETHER):
                together, calls = zip(*group[start : start + MOST_TOGETHER], strict=True)
                for preparation, outputs in zip(together, _outputs(list(calls)), strict=True):
                    with suppress(StopIteration):
                        waiting.append((preparation, preparation.send(outputs)))
