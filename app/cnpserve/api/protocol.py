"""Limits on a connection that only the HTTP server can keep, as the application never sees them."""

import asyncio
from http import HTTPStatus

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cnpserve.api.bodies import ARRIVED
from cnpserve.api.replies import encoded
from cnpserve.errors import CnpError, error_for

MOST_HEADER_BYTES = 96 * 1024
"""For the request line and the headers together."""
_LONGEST_URL = 2**16 - 1
"""The parser's own limit."""
_LINGER_SECONDS = 2
"""Closing with data unread would reset the connection, and the client would miss the reply."""


class GuardedProtocol(HttpToolsProtocol):
    """uvicorn's protocol, but it drops huge headers, and clients that stop sending or reading.

    It also declines an offer to change protocol, such as Java's `Upgrade: h2c`. The parser takes
    all that follows such a head for the new protocol's, so the head is parsed again without it.
    """

    _header_bytes = 0
    """What has arrived since the parser last handed anything over. Trailers count too."""
    _awaits_headers = False
    _refused = False
    _offers_upgrade = False
    _headers_timer: asyncio.TimerHandle | None = None
    _reply_timer: asyncio.TimerHandle | None = None

    def _stall_seconds(self) -> float:
        return float(self.app_state["service"].settings.stall_seconds)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # uvicorn times an idle connection only after its first reply.
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in (self._headers_timer, self._reply_timer):
            if timer:
                timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        while data and not self._refused:
            room = MOST_HEADER_BYTES - self._header_bytes
            piece, data = data[:room], data[room:]
            self._header_bytes += len(piece)
            self._parse(piece)
            if self._header_bytes >= MOST_HEADER_BYTES:
                detail = (
                    f"The URL and the headers have over {MOST_HEADER_BYTES:,} bytes. Send data in "
                    "the body of a POST."
                )
                self._refuse(error_for(431, detail, "too_large"))
        if self._awaits_headers and not self._headers_timer:
            self._headers_timer = self.loop.call_later(self._stall_seconds(), self._headers_stalled)

    def _parse(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserError:
                self.logger.warning(message := "Invalid HTTP request received.")
                self.send_400_response(message)
                return
            except httptools.HttpParserUpgrade as upgrade:
                if not self._offers_upgrade:
                    return  # It is a CONNECT, which no route takes.
                data = self._head_without_offer() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)

    def _head_without_offer(self) -> bytes:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        lines = [b"%b %b HTTP/%b" % (method, self.url, version)]
        lines += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join(lines) + b"\r\n\r\n"

    def on_message_begin(self) -> None:
        self._awaits_headers = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._header_bytes, self._awaits_headers = 0, False
        if self._headers_timer:
            self._headers_timer.cancel()
            self._headers_timer = None
        if len(self.url) > _LONGEST_URL:
            raise ValueError("Older parsers cut such a URL short, where newer ones refuse it.")
        self._offers_upgrade = self.parser.should_upgrade() and b"upgrade" in dict(self.headers)
        if not self._offers_upgrade:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._offers_upgrade:
            self.scope["state"][ARRIVED] = True
            super().on_message_complete()

    def _headers_stalled(self) -> None:
        detail = "The headers stopped arriving. Send the request again."
        self._refuse(error_for(408, detail, "request_timeout"))

    def send_400_response(self, msg: str) -> None:
        if len(getattr(self, "url", b"")) > _LONGEST_URL:
            detail = f"The URL has over {_LONGEST_URL:,} bytes. Send the targets with POST."
            self._refuse(error_for(414, detail, "too_large"))
        else:
            detail = "This is not an HTTP/1.1 request. Escape spaces in a URL, and use no TLS here."
            self._refuse(error_for(400, detail, "malformed_request"))

    def _refuse(self, error: CnpError) -> None:
        already, self._refused = self._refused, True
        if already or self.transport.is_closing():
            return
        if self.cycle and not self.cycle.response_complete:
            # The application is at work on this connection, and must not write to it any more.
            self.transport.abort()
            return
        body = encoded(error.problem())
        head = (
            f"HTTP/1.1 {error.status} {HTTPStatus(error.status).phrase}\r\nconnection: close\r\n"
            f"content-type: application/problem+json\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.transport.write_eof()
        self.loop.call_later(_LINGER_SECONDS, self.transport.abort)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch_reply(None)

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._reply_timer:
            self._reply_timer.cancel()

    def _watch_reply(self, unsent_before: int | None) -> None:
        """Drop a client that has stopped reading, since its reply is held in memory."""
        unsent = self.transport.get_write_buffer_size()
        if unsent == unsent_before:
            self.transport.abort()
        else:
            self._reply_timer = self.loop.call_later(
                self._stall_seconds(), self._watch_reply, unsent
            )
