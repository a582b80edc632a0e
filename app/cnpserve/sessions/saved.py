"""A whole session as bytes: the file of `Session.save`, and the body of a snapshot.

It has four lines: a mark, the config, the revision and the summary.
"""

import os
from pathlib import Path
from typing import NamedTuple

from cnpserve.core import soundness
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.options import SessionOptions
from cnpserve.core.state import State
from cnpserve.core.summary import Summary
from cnpserve.errors import ConflictError, InvalidError
from cnpserve.sessions.config import Config

MARK = b"cnpserve session"
MOST_BYTES = 4 * 2**20
"""Of a snapshot that is sent to a service. The largest state of a built-in model is under 1 MB."""


class Saved(NamedTuple):
    config: Config
    revision: int
    summary: Summary

    @classmethod
    def of(
        cls, options: SessionOptions, state: State, columns: dict[str, list[str]] | None = None
    ) -> "Saved":
        encoder = state.engine.manifest.encoder
        config = Config(encoder=encoder, options=options, columns=columns or {})
        return cls(config, state.revision, state.summary)

    def to_bytes(self) -> bytes:
        lines = [MARK, self.config.to_bytes(), b"%d" % self.revision, self.summary.to_bytes()]
        return b"\n".join(lines)

    @classmethod
    def from_bytes(cls, data: bytes, source: object) -> "Saved":
        lines = data.split(b"\n", 3)
        if len(lines) != 4 or lines[0] != MARK or not lines[2].isdigit() or len(lines[2]) > 20:
            raise InvalidError(f"{source} is not a file that Session.save wrote.")
        return cls(Config.from_bytes(lines[1]), int(lines[2]), Summary.from_bytes(lines[3]))

    def state(self, engine: Engine) -> State:
        """`engine` is the config's. It upgrades what an earlier version of the model made."""
        return State(engine, engine.fold([self.summary]), self.revision)


def received(data: bytes, catalog: Catalog) -> Saved:
    """A snapshot that anyone may have made: checked, upgraded, and as a service stores it."""
    try:
        saved = Saved.from_bytes(data, "The body")
    except InvalidError as error:
        raise InvalidError(error.detail, "invalid_snapshot") from None
    except ConflictError as error:
        if error.code != "state_corrupt":
            raise
        raise soundness.unsound("it is cut short, or bytes of it have changed") from None
    engine, summary = saved.config.engine(catalog), saved.summary
    engine.require_inputs()
    for number in (saved.revision, summary.count):
        soundness.require(0 <= number <= soundness.MOST_POINTS, "a count is out of range")
    if summary.count:
        maker = engine.earlier if engine.earlier and summary.format == 1 else engine.family
        maker.require_sound(summary)
    else:
        soundness.require(not len(summary.keys), "its counts disagree")
    return Saved.of(saved.config.options, saved.state(engine))


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    """A crash leaves any earlier file whole."""
    partial = Path(f"{os.fspath(path)}.{os.urandom(4).hex()}.partial")
    partial.write_bytes(data)
    partial.replace(path)
