"""A model with a session's options: it checks and parses what users send, and folds summaries."""

from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from typing import Any

import numpy as np

from cnpserve.core import values
from cnpserve.core.arrays import Floats
from cnpserve.core.context import Context
from cnpserve.core.families import family_of
from cnpserve.core.model import Model
from cnpserve.core.options import MOST_INPUTS, DataOptions
from cnpserve.core.summary import Summary
from cnpserve.core.times import iso_times
from cnpserve.errors import InvalidError

_LARGEST_IN_OWN_UNITS = 1e15

Columns = Mapping[str, Any]
"""The fields of a write besides x and y, as they were sent. None stands for one left out."""


class Engine:
    def __init__(self, model: Model, options: DataOptions, earlier: Model | None = None) -> None:
        """`earlier` is the version that made the session, where `model` has taken it over."""
        self.model, self.manifest = model, model.manifest
        kind, own = family_of(self.manifest), self.manifest.options
        self.capabilities = kind.capabilities(self.manifest)
        for name in (*DataOptions.model_fields, "watch", "accepted_until"):
            given = getattr(options, name, None)
            if given is not None and given is not False and given != own.get(name):
                self.require(name)
        defaults = {name: value for name, value in own.items() if getattr(options, name) is None}
        self.options = options.model_copy(update=defaults) if defaults else options
        self.family = kind(model, self.options)
        self.earlier = family_of(earlier.manifest)(earlier, self.options) if earlier else None
        self.transforms, self.zone = self.family.transforms, self.family.zone

    def require(self, capability: str) -> None:
        if capability not in self.capabilities:
            raise InvalidError(
                f"The model {self.model.reference} does not support `{capability}`. It supports: "
                f"{', '.join(self.capabilities)}.",
                "unsupported",
            )

    @property
    def lacks_inputs(self) -> bool:
        """Whether the model takes any number of inputs, and the options do not say how many."""
        return self.options.inputs is None and "inputs" in self.capabilities

    def require_inputs(self) -> None:
        if self.lacks_inputs:
            raise InvalidError(
                f"The model {self.manifest.name!r} needs the option `inputs`: how many inputs a "
                f"point has, 1 to {MOST_INPUTS}, or a list that names them."
            )

    def fitting(self, x: Any) -> "Engine":
        """This engine, with the number of inputs taken from x if the options lack it."""
        if not self.lacks_inputs:
            return self
        first = next(iter(x), None) if isinstance(x, list | np.ndarray) else x
        if isinstance(x, dict) or isinstance(first, dict):
            raise InvalidError("x goes by name, so the option `inputs` must list the names.")
        inputs = len(first) if isinstance(first, list | np.ndarray) else 1
        if not 1 <= inputs <= MOST_INPUTS:
            raise InvalidError(f"x[0] has {inputs} inputs, and the model takes 1 to {MOST_INPUTS}.")
        return Engine(self.model, self.options.model_copy(update={"inputs": inputs}))

    def place(self, value: Any, name: str) -> float:
        """One coordinate, which may be a time where x has a single axis."""
        return values.number(value, name, self.family.axes == 1, self.zone)

    def as_asked(self, x: Floats, timed: bool) -> Floats | list[str]:
        """x [points], as times on the session's clock if the question was put in times."""
        return iso_times(x, self.zone) if timed else np.ascontiguousarray(x)

    def inputs(self, x: Any, name: str = "x") -> Floats:
        """x as it was sent, as an array [points, ...]."""
        if self.manifest.inputs.kind == "drawings":
            return values.drawings(x, name)
        if self.family.inputs.names:
            return self.family.inputs.read(x, name)
        if self.options.inputs == 1 and isinstance(x, list):
            x = [row[0] if type(row) is list and len(row) == 1 else row for row in x]
        found = values.numbers(x, name, self.family.axes, self.family.axes == 1, self.zone)
        self.transforms.require_on_earth(found, name)
        return found

    def targets(self, x: Any, name: str = "x") -> Floats:
        if not len(found := self.inputs(x, name)):
            raise InvalidError(f"{name} is empty. Give at least one place.")
        return found

    def context(self, x: Any, y: Any, columns: Columns | None = None, prefix: str = "") -> Context:
        """Points as they were sent, checked and in the model's terms. `prefix` is for errors."""
        x_name, y_name, space = f"{prefix}x", f"{prefix}y", self.manifest.outputs
        at = self.inputs(x, x_name)
        labels = values.labels(y, y_name) if space.kind == "labels" else []
        seen: Floats = np.zeros((len(labels), 0))
        if space.kind != "labels":
            seen = values.numbers(y, y_name, space.size)
        if len(at) != len(seen):
            raise InvalidError(
                f"{x_name} has {len(at)} points and {y_name} has {len(seen)}. Give a y for each x."
            )
        if trained := self.manifest.inputs.range:
            if self.manifest.inputs.kind == "pixels":
                rule = f"rows and columns must lie in 0..{trained[0][1]:g}."
                values.require_within(at, x_name, -0.5, trained[0][1] + 0.5, rule)
            else:
                most = _LARGEST_IN_OWN_UNITS
                rule = f"this model takes values within ±{most:g}. `curve` takes any units."
                values.require_within(at, x_name, -most, most, rule)
                values.require_within(seen, y_name, -most, most, rule)
        readers: dict[str, Callable[[Any, int, str], Floats]] = {
            "noise": self._noise,
            "drivers": self.drivers,
        }
        parsed = {
            name: read(given, len(at), prefix + name)
            for name, read in readers.items()
            if (given := (columns or {}).get(name)) is not None
        }
        named = (columns or {}).get("drivers") or ()
        unnamed = [place for place, name in enumerate(self.family.drivers) if name not in named]
        return self.transforms.forward(Context(at, seen, labels, parsed, unnamed), y_name)

    def nonempty_context(
        self, x: Any, y: Any, columns: Columns | None = None, prefix: str = ""
    ) -> Context:
        if not len((context := self.context(x, y, columns, prefix)).x):
            raise InvalidError(f"{prefix}x and {prefix}y are empty. Send at least one point.")
        return context

    def _noise(self, noise: Any, count: int, name: str) -> Floats:
        self.require("noise")
        found = values.numbers(noise, name, 1)
        values.require_within(found, name, 0, np.inf, "a standard deviation cannot be negative.")
        values.require_one_each(noise, name, count)
        return np.full(count, found[:, 0])

    def drivers(
        self, given: Any, count: int | None, name: str = "drivers", what: str = "point"
    ) -> Floats:
        """[count, drivers] in the order of the option, with NaN for what is left out or null.

        Without a count, the longest list sets it.
        """
        self.require("drivers")
        if not isinstance(given, dict):
            raise InvalidError(
                f"{name} must give the values under each driver's name, as in "
                '{"temperature": [21.5, 23]}.'
            )
        known = self.family.drivers
        if unknown := [str(driver)[:64] for driver in given if driver not in known]:
            cure = f"The session's are {known}."
            if not known:
                cure = "The session has none. A new one takes their names in the option `drivers`."
            raise InvalidError(f"{name} has {unknown[0]!r}, which is not a driver. {cure}")
        if count is None:
            count = max((len(values.listed(column)) for column in given.values()), default=0)
        found = np.full((count, len(known)), np.nan)
        for driver, column in given.items():
            place = f"{name}.{driver}"
            values.require_one_each(column, place, count, what)
            found[:, known.index(driver)] = values.numbers_or_gaps(column, place)
        return found

    def fold(self, stored: Iterable[Summary]) -> Summary:
        """The summary of stored parts, of which the first may be from the earlier version."""
        if not self.earlier:
            return self.family.merge(stored)
        parts = list(stored)
        old = list(takewhile(lambda part: part.format == 1, parts))
        return self.family.merge(map(self._upgraded, [self.earlier.merge(old), *parts[len(old) :]]))

    def _upgraded(self, part: Summary) -> Summary:
        if part.format > 1 or not part.count or not self.earlier:
            return part
        if part.count < 0:
            return self.family.upgraded(part.negated(), self.earlier).negated()
        return self.family.upgraded(part, self.earlier)
