"""The route that takes InfluxDB's line protocol."""

import time
from functools import partial

from fastapi import APIRouter, Response
from pydantic import Field

from cnpserve.api import routing, schemas
from cnpserve.api.calls import Call
from cnpserve.api.line_protocol import Parser, Precision
from cnpserve.api.replies import problem_reply
from cnpserve.errors import CnpError, error_for
from cnpserve.sessions.intake import Intake

router = APIRouter()
route = partial(routing.route, router)

_PARSED_BYTES_PER_MS = 5000


class WriteQuery(schemas.Query):
    precision: Precision = Field("ns", description="The unit of the lines' times.")
    bucket: str = Field("", description="Ignored. The key says whose the sessions are.")
    org: str = Field("", description="Ignored.")
    org_id: str = Field("", alias="orgID", description="Ignored.")


def _require_no_web_form(call: Call) -> None:
    """A browser lets any page post plain text to any address, such as a service with no keys."""
    headers = call.request.headers
    unasked = "authorization" not in headers and "origin" in headers
    if unasked and headers.get("content-type") != "application/octet-stream":
        detail = "From a web page, send a key or `Content-Type: application/octet-stream`."
        raise error_for(415, detail, "unsupported_media_type")


@route("POST /api/v2/write", None, status=204, query=WriteQuery, upload=True)
async def write_lines(call: Call) -> Response:
    """InfluxDB's line protocol. Each numeric field of each tag set is a watched session."""
    try:
        _require_no_web_form(call)
        precision, body, now = call.query(WriteQuery).precision, await call.content(), time.time()
        parser = Parser(precision, now, call.settings)
        series = await call.sessions.work.run(len(body) / _PARSED_BYTES_PER_MS, parser.read, body)
        await Intake(call.sessions, call.owner, now, parser.refusals).run(series)
    except CnpError as error:
        # InfluxDB's clients log only `code` and `message`.
        return problem_reply(error, message=error.detail)
    return Response(status_code=204)
