"""From plans to HTTP: headers, errors and retries."""

import os
import random
import time
from collections.abc import Generator
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import quote, urlencode

import httpx
import orjson

from cnpserve.client.requests import BYTES, Plan, Request, Result
from cnpserve.errors import CnpError, InvalidError, UnavailableError, error_for

Outcome = httpx.Response | httpx.RequestError | None
Steps = Generator[httpx.Request | float, Outcome, Result]
"""Yields a request to send, or a number of seconds to sleep."""

DEFAULT_URL = "http://127.0.0.1:8000"
_LONGEST_BACKOFF = 2.0
_LONGEST_ASKED_PAUSE = 60
"""Told to wait longer than this many seconds, a client raises the error instead."""
_CODES = {408: "request_timeout", 429: "rate_limited"}
"""For statuses that a proxy sends without a code."""


def connection(url: str, api_key: str | None, timeout: float) -> dict[str, Any]:
    """The arguments of an httpx client."""
    if not url.startswith(("http://", "https://")):
        raise InvalidError(
            f"The service's URL must start with http:// or https://, as in {DEFAULT_URL}."
        )
    key = api_key or os.environ.get("CNP_API_KEY")
    headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}
    return {"base_url": url, "headers": headers, "timeout": timeout}


def _refusal(reply: httpx.Response, content: Any) -> CnpError:
    """The service's own problem or, from a proxy, the error that the status stands for."""
    status = reply.status_code
    if isinstance(content, dict) and {"code", "detail"} <= content.keys():
        return error_for(status, str(content["detail"]), str(content["code"]))
    detail = f"HTTP {status}: {' '.join(reply.text[:200].split())}"
    if status >= 400:
        return error_for(status, detail, _CODES.get(status))
    found = f"a redirect to {reply.headers['location']}" if reply.has_redirect_location else detail
    return CnpError(
        f"The reply to {reply.request.url.path} is not cnpserve's. Check the URL, and any proxy "
        f"or login page before the service. It is {found}",
        "unexpected_reply",
    )


def _content(request: Request, outcome: Outcome) -> Any:
    if isinstance(outcome, httpx.ReadTimeout):
        detail = "The service did not answer in time. Ask for less, or raise the client's timeout."
        raise UnavailableError(detail, "unreachable")
    if not isinstance(outcome, httpx.Response):
        detail = (
            f"The service cannot be reached ({type(outcome).__name__}: {outcome}). Is it running?"
        )
        raise UnavailableError(detail, "unreachable")
    if outcome.status_code == httpx.codes.NO_CONTENT:
        return None
    if outcome.is_success and request.wants:
        if outcome.headers.get("content-type", "").startswith(request.wants):
            return outcome.content
        raise _refusal(outcome, None)
    try:
        content = orjson.loads(outcome.content)
    except orjson.JSONDecodeError:
        content = None
    if outcome.is_success and isinstance(content, dict):
        return content
    raise _refusal(outcome, content)


def _asked_pause(outcome: Outcome) -> float:
    """The seconds that a reply's Retry-After asks for, as a number or as a date."""
    asked = outcome.headers.get("retry-after", "") if isinstance(outcome, httpx.Response) else ""
    if asked.isdecimal():
        return float(asked)
    date = parsedate_tz(asked)
    return mktime_tz(date) - time.time() if date else 0


def _pause(request: Request, outcome: Outcome, attempt: int) -> float | None:
    """How long to wait before the next attempt, or None if there should be none."""
    if isinstance(outcome, httpx.ReadTimeout) and request.may_be_slow:
        # The service drops the work when the client leaves, so it would time out again.
        return None
    if (asked := _asked_pause(outcome)) > _LONGEST_ASKED_PAUSE:
        return None
    backoff = min(0.1 * 2.0**attempt, _LONGEST_BACKOFF) * random.uniform(0.5, 1)
    return max(asked, backoff)


def _built(http: httpx.Client | httpx.AsyncClient, request: Request) -> httpx.Request:
    headers = {"Idempotency-Key": request.key} if request.key else {}
    body = None
    if isinstance(request.body, bytes):
        headers["Content-Type"], body = BYTES, request.body
    elif request.body is not None:
        headers["Content-Type"] = "application/json"
        try:
            body = orjson.dumps(request.body)
        except TypeError as error:
            raise InvalidError(f"{error}. Give numbers, text or times.") from None
    # httpx would write a space as a plus, which the service keeps for `1e+3` and `+01:00`.
    query = urlencode(request.query, doseq=True, quote_via=quote)
    url = f"{request.path}?{query}" if query else request.path
    return http.build_request(request.method, url, content=body, headers=headers)


def _exchange(http: httpx.Client | httpx.AsyncClient, request: Request, retries: int) -> Steps[Any]:
    sent = _built(http, request)
    for attempt in range(retries if request.path.startswith("/v1/") else 0):
        outcome = yield sent
        try:
            return _content(request, outcome)
        except UnavailableError:
            if (pause := _pause(request, outcome, attempt)) is None:
                raise
        yield pause
    return _content(request, (yield sent))


def steps(
    http: httpx.Client | httpx.AsyncClient, plan: Plan[Result], retries: int
) -> Steps[Result]:
    try:
        request = next(plan)
        while True:
            try:
                content = yield from _exchange(http, request, retries)
            except CnpError as error:
                request = plan.throw(error)
            else:
                request = plan.send(content)
    except StopIteration as finished:
        result: Result = finished.value
        return result
