"""Stream points into a session, and ask for a distribution anywhere.

Curves and images come from Conditional Neural Processes, and maps and experiments from Gaussian
processes. A stream's status is a statistical rule.

The public Python interface is `__all__` and `CNPRegressor`, which needs scikit-learn.
"""

from typing import TYPE_CHECKING, Any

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
from cnpserve.extras import require_extra
from cnpserve.forecasting import forecast
from cnpserve.local import Session
from cnpserve.results import (
    Backtest,
    Importance,
    Notice,
    Prediction,
    Samples,
    SessionInfo,
    Status,
    Stretch,
    Suggestions,
    Written,
)

if TYPE_CHECKING:
    from cnpserve.estimator import CNPRegressor as CNPRegressor

__all__ = [
    "AsyncClient",
    "AsyncRemoteSession",
    "Backtest",
    "Client",
    "CnpError",
    "ConflictError",
    "Importance",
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
    "forecast",
]


def __getattr__(name: str) -> Any:
    if name != "CNPRegressor":
        raise AttributeError(f"module 'cnpserve' has no attribute {name!r}")
    require_extra("sklearn", "CNPRegressor")
    from cnpserve.estimator import CNPRegressor

    return CNPRegressor
