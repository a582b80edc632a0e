"""A whole session out of the service, and into it."""

from functools import partial

from fastapi import APIRouter, Response

from cnpserve.api import routing, schemas
from cnpserve.api.calls import Call
from cnpserve.api.replies import encoded, json_reply
from cnpserve.sessions.saved import MOST_BYTES

router = APIRouter()
route = partial(routing.route, router)

_PATH = "/v1/sessions/{id}/snapshot"


@route(f"GET {_PATH}", None, download=True)
async def read_snapshot(call: Call) -> Response:
    """The session's options and state, as the bytes of a file that `Session.load` opens."""
    return Response(await call.sessions.saved(call.address()), media_type=routing.BYTES)


@route(f"PUT {_PATH}", schemas.Session, status=201, upload=True)
async def restore_snapshot(call: Call) -> Response:
    """Make a session from a snapshot, or from a file of `Session.save`. None is overwritten."""
    at = call.address(creating=True)
    new = await call.sessions.restore(at, await call.content(MOST_BYTES))
    return json_reply(encoded(await call.sessions.describe(at)), 201 if new else 200)
