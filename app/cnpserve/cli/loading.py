"""Load a file's series into a service, each into a session of its own."""

import hashlib
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from rich.console import Console
from rich.progress import Progress
from typer import Option

from cnpserve.cli.options import Modelling
from cnpserve.cli.output import Remarks, named, say
from cnpserve.client.synchronous import Client, RemoteSession
from cnpserve.core.manifest import Card
from cnpserve.core.options import SessionOptions, validated
from cnpserve.core.replies import as_sent
from cnpserve.errors import CnpError, InvalidError

if TYPE_CHECKING:
    from cnpserve.parsing.points import FilePoints

_LONGEST_ID = 128
_DIGEST = 8


def session_id(prefix: str | None, labels: dict[str, str]) -> str:
    """`PREFIX.LABEL.LABEL`. Where that has to be changed, a digest keeps ids apart."""
    if prefix and not labels:
        return prefix
    parts = [*filter(None, [prefix]), *labels.values()]
    whole = ".".join(parts)
    allowed = re.sub(r"[^A-Za-z0-9._:-]+", "-", whole).lstrip("._:-")
    joined_plainly = sum("." in value for value in list(labels.values())[1:]) == 0
    if allowed == whole and len(whole) <= _LONGEST_ID and joined_plainly:
        return whole
    digest = hashlib.sha256("\0".join(parts).encode()).hexdigest()[:_DIGEST]
    return f"{allowed[: _LONGEST_ID - _DIGEST - 1].rstrip('-')}-{digest}".lstrip("-")


@dataclass(frozen=True)
class Loading:
    url: Annotated[str | None, Option(help="Load the file into this service.")] = None
    session: Annotated[
        str | None, Option(help="The session there, made if need be. With --by, a prefix.")
    ] = None
    ttl_seconds: Annotated[float | None, Option(help="Each session's lifetime.")] = None
    watch: Annotated[bool, Option("--watch", help="Have the service watch each session.")] = False
    tag: Annotated[list[str] | None, Option(help="NAME=VALUE, to find the sessions by.")] = None
    replace: Annotated[
        bool, Option("--replace", help="First take out a session's points at the same x.")
    ] = False

    def require_complete(self, several: bool) -> None:
        for_a_service = self.session or self.ttl_seconds or self.watch or self.tag or self.replace
        if (for_a_service and not self.url) or (self.url and not (self.session or several)):
            raise InvalidError("To load the file into a service, give both --url and --session.")

    def _tags(self, labels: dict[str, str]) -> dict[str, str]:
        tags = {
            re.sub(r"[:\x00-\x1f]", " ", name)[:64]: value[:128] for name, value in labels.items()
        }
        for tag in self.tag or ():
            if not (found := re.fullmatch(r"([^=:]+)[=:](.*)", tag)):
                raise InvalidError(f"--tag {tag} must be NAME=VALUE, as in site=north.")
            tags[found[1]] = found[2]
        return tags

    def _options(
        self, modelling: Modelling, points: "FilePoints", supported: list[str]
    ) -> dict[str, Any]:
        if self.watch and points.clock.unit != 1:
            raise InvalidError(
                "--watch needs x to be times. For Unix milliseconds, add --timezone."
            )
        if points.noise is not None and "noise" not in supported:
            raise InvalidError("This model does not take --noise. `field` and `surface` do.")
        if self.replace and "replace" not in supported:
            raise InvalidError("This model does not take --replace. `curve` does.")
        options = modelling.options(points, supported).model_dump(exclude_none=True)
        options |= {
            "ttl_seconds": self.ttl_seconds,
            "watch": self.watch,
            "tags": self._tags(points.labels),
        }
        validated(SessionOptions, options)
        return {k: v for k, v in options.items() if v is not None and v is not False and v != {}}

    def load(
        self,
        client: Client,
        card: Card,
        modelling: Modelling,
        series: list["FilePoints"],
        remarks: Remarks,
    ) -> list[RemoteSession]:
        """Every session is made before any point is sent, so that a refusal adds nothing."""
        from cnpserve.analysis.answering import by_name

        options = [self._options(modelling, points, card.capabilities) for points in series]
        sessions = [
            client.session(id=session_id(self.session, points.labels), **given)
            for points, given in zip(series, options, strict=True)
        ]
        total = sum(len(points.x) for points in series)
        with Progress(console=Console(stderr=True)) as progress:
            bar = progress.add_task("loading", total=total)
            for done, (session, points) in enumerate(zip(sessions, series, strict=True)):
                ordered = points.part(points.x[:, 0].argsort(kind="stable"))
                try:
                    written = session.observe(
                        ordered.sent(ordered.x),
                        as_sent(ordered.y),
                        noise=ordered.noise,
                        drivers=by_name(points, ordered.drivers),
                        replace=self.replace,
                        progress=lambda count: progress.advance(bar, count),
                    )
                except CnpError:
                    if points.labels:
                        say(f"loaded {done} series, and stopped at {named(points.labels)}")
                    raise
                for warning in written.warnings:
                    remarks.warn(warning.code, warning.message, points.labels)
        if len(sessions) == 1:
            say(
                f"added {total} points to the session {session.id!r}, which now has {written.count}"
            )
        else:
            say(f"added {total} points to {len(sessions)} sessions, such as {session.id!r}")
        return sessions
