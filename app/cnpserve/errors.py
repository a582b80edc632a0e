"""One tree of errors, the same in the core, on the wire and in the client."""

from http import HTTPStatus
from typing import Any


class CnpError(Exception):
    """The root. `code` is stable; `detail` says what went wrong, where, and what to do."""

    status = 500
    code = "internal_error"
    idempotency_key: str | None = None
    """Set by a client on a write that may have arrived: repeat the call with it."""

    def __init__(self, detail: str, code: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code

    def problem(self) -> dict[str, Any]:
        """RFC 9457 problem details."""
        return {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "code": self.code,
            "detail": self.detail,
        }


class UnauthorizedError(CnpError):
    """The service wants an API key, and got none or a wrong one."""

    status = 401
    code = "unauthorized"


class NotFoundError(CnpError):
    """No such session, model or route."""

    status = 404
    code = "not_found"


class ConflictError(CnpError):
    """The request is well formed, but the session's state does not allow it."""

    status = 409
    code = "conflict"


class TooLargeError(CnpError):
    """The request is past a stated limit."""

    status = 413
    code = "too_large"


class InvalidError(CnpError, ValueError):
    """A value, shape, option or file is wrong."""

    status = 422
    code = "invalid_value"


class UnavailableError(CnpError):
    """The service or its store cannot be reached, or is full. Try again later."""

    status = 503
    code = "store_unavailable"


def error_for(status: int, detail: str, code: str | None = None) -> CnpError:
    """The error that goes with an HTTP status."""
    kinds = {kind.status: kind for kind in CnpError.__subclasses__() if "status" in vars(kind)}
    kinds |= {415: InvalidError, 431: TooLargeError}
    kinds |= dict.fromkeys([408, 429, 502, 504], UnavailableError)
    error = kinds.get(status, CnpError)(detail, code)
    error.status = status
    return error
