"""Conditional Neural Processes as a service. `__all__` is the whole public Python interface."""

from cnpserve.client.asynchronous import AsyncClient, AsyncRemoteSession
from cnpserve.client.synchronous import Client, RemoteSession
from cnpserve.errors import (
    CnpError,
    ConflictError,
    InvalidError,
    NotFoundError,
    TooLargeError,
    UnauthorizedError,
    UnavailableError,
)
from cnpserve.local import Session
from cnpserve.results import (
    Notice,
    Prediction,
    Samples,
    SessionInfo,
    Status,
    Stretch,
    Suggestions,
    Written,
)

__all__ = [
    "AsyncClient",
    "AsyncRemoteSession",
    "Client",
    "CnpError",
    "ConflictError",
    "InvalidError",
    "NotFoundError",
    "Notice",
    "Prediction",
    "RemoteSession",
    "Samples",
    "Session",
    "SessionInfo",
    "Status",
    "Stretch",
    "Suggestions",
    "TooLargeError",
    "UnauthorizedError",
    "UnavailableError",
    "Written",
]
