"""The routes that say which sessions are wrong now: status, the listing and metrics."""

from functools import partial
from typing import Literal

from fastapi import APIRouter, Response
from pydantic import Field

from cnpserve.api import routing, schemas
from cnpserve.api.calls import Call
from cnpserve.api.fleet_metrics import CONTENT_TYPE, Exposition
from cnpserve.api.replies import encoded, json_reply
from cnpserve.core.options import MOST_TAGS
from cnpserve.core.status import Condition
from cnpserve.core.values import number
from cnpserve.errors import InvalidError
from cnpserve.sessions.fleet import Gaps, Selection

router = APIRouter()
route = partial(routing.route, router)

_EXPOSED_MS = 0.008


class StatusQuery(schemas.Query):
    now: str | None = Field(
        None,
        max_length=100,
        description="A number or a time. Default: the clock if watched, and else the last x.",
    )


class PageQuery(StatusQuery):
    cursor: str = Field("", max_length=128, description="The `next_cursor` of the page before.")
    limit: int = Field(100, ge=1, le=1000)
    tag: list[str] = Field([], max_length=MOST_TAGS, description="NAME:VALUE. All must match.")
    state: Literal[Condition, "alarm"] | None = Field(
        None, description="Only watched sessions in this state, or in any `alarm`."
    )
    watch: bool | None = Field(None, description="Only those that are watched, or are not.")
    model: str | None = Field(
        None, min_length=1, max_length=100, description="A name, or `name@version`."
    )


def _now(call: Call, schema: type[StatusQuery]) -> str | None:
    """Checked here, so that a bad one is refused even where no session would look at it."""
    if (now := call.query(schema).now) is not None:
        number(now, "now", times=True)
    return now


def _tag(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise InvalidError(f"tag is {text[:60]!r}, but must be NAME:VALUE, as in site:north.")
    return name, value


@route("GET /v1/sessions/{id}/status", schemas.Status, query=StatusQuery)
async def session_status(call: Call) -> Response:
    """Whether a stream is well: `learning`, `ok`, `spike`, `shift`, `stuck` or `silent`."""
    status = await call.sessions.fleet.status(call.address(), call.query(StatusQuery).now)
    return json_reply(encoded(status))


@route("GET /v1/sessions", schemas.SessionPage, query=PageQuery)
async def list_sessions(call: Call) -> Response:
    """Your sessions, in order of id. Follow `next_cursor` until it is null."""
    query = call.query(PageQuery, plus_is_space=True)
    tags, now = tuple(map(_tag, query.tag)), _now(call, PageQuery)
    wanted = Selection(tags, query.state, query.watch, now, query.model)
    page = await call.sessions.fleet.page(call.owner, query.cursor, query.limit, wanted)
    return json_reply(encoded(page))


@route("GET /v1/metrics", None, query=StatusQuery, text=True)
async def session_metrics(call: Call) -> Response:
    """Your watched sessions for Prometheus, labelled by id and tags."""
    exposition, gaps = Exposition(_now(call, StatusQuery)), Gaps()
    async for sessions in call.sessions.fleet.watched(call.owner, gaps):
        await call.sessions.work.run(len(sessions) * _EXPOSED_MS, exposition.add, sessions)
    return Response(exposition.finished(complete=not gaps.warnings()), media_type=CONTENT_TYPE)
