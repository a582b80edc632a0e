"""Turn Redis's failures into the product's errors, and log their causes."""

from redis import exceptions

from cnpserve.core.summary import unreadable
from cnpserve.errors import UnavailableError
from cnpserve.stores.base import store_down, store_full, unconfirmed
from cnpserve.stores.outages import OutageLog
from cnpserve.stores.redis_scripts import DAMAGED

FAILURES = (exceptions.RedisError, exceptions.RedisClusterException, OSError)
REDIRECTIONS = (exceptions.AskError, exceptions.TryAgainError, exceptions.ClusterDownError)
"""What a cluster node answers for a key that it does not serve now. MOVED is an AskError."""

_REFUSED = "The store refused the request. The service's log has the cause."
_FULL_COVERAGE = (
    "A cluster stops whole when a primary dies, unless it has `cluster-require-full-coverage no`."
)
_FORBIDDEN = ("The user executing the script can't", "ACL failure in script")
"""How Redis 7.0 and later versions word a command that an ACL forbids inside a script."""


class SetUpError(UnavailableError):
    """Redis refuses, and will go on refusing until an operator changes it or the store's URL."""

    def __init__(self, cause: str) -> None:
        super().__init__(_REFUSED)
        self.cause = cause


class TooFewReplicasError(exceptions.RedisError):
    """WAIT ran out of time."""


def _text(error: Exception) -> str:
    # Redis repeats the arguments of a command that it does not know, a password included.
    return str(error).partition(", with args")[0]


def cause_of(error: Exception) -> str:
    return f"{type(error).__name__}: {_text(error) or 'no answer in time'}"


def is_demoted(reply: object) -> bool:
    """Whether the reply is one that only a replica gives, or a primary as it becomes one."""
    if isinstance(reply, exceptions.ResponseError) and str(reply).startswith("UNBLOCKED"):
        return True
    return isinstance(reply, exceptions.ReadOnlyError | exceptions.MasterDownError)


def _set_up_fault(error: Exception, text: str, clustered: bool) -> str | None:
    if is_demoted(error):
        return "Redis is a read-only replica. Name its primary, or use redis+sentinel://."
    if not clustered and (isinstance(error, REDIRECTIONS) or "in cluster mode" in text):
        return "Redis is a node of a cluster. Start the URL with redis+cluster://."
    if "Cluster mode is not enabled" in text:
        return "Redis is not a cluster, or forbids CLUSTER SLOTS. For one server, use redis://."
    if isinstance(error, exceptions.NoPermissionError) or any(w in text for w in _FORBIDDEN):
        return f"Redis's ACL must allow scripts, and their commands on the keys cnp:*: {text}."
    if "unknown command" in text or "Unknown Redis command" in text:
        return f"Redis lacks a command ({text}). If it is a Sentinel, use redis+sentinel://."
    if "DB index is out of range" in text:
        return "Redis has no database of the number in the URL."
    return None


class Failures:
    def __init__(self, clustered: bool) -> None:
        self._clustered, self._log = clustered, OutageLog("Redis")

    def explain(self, error: Exception) -> Exception:
        """The error to raise in its place. A missing script is left for the caller to send."""
        if isinstance(error, exceptions.NoScriptError):
            return error
        text = _text(error)
        if text.startswith((DAMAGED, "WRONGTYPE")):
            return unreadable()
        if cause := _set_up_fault(error, text, self._clustered):
            self._log.note(cause)
            return SetUpError(cause)
        self._log.note(cause_of(error))
        if isinstance(error, exceptions.ClusterDownError):
            self._log.note(_FULL_COVERAGE)
        if isinstance(error, TooFewReplicasError):
            return unconfirmed()
        if isinstance(error, exceptions.OutOfMemoryError) or "maxmemory" in text:
            return store_full()
        refused = isinstance(error, exceptions.ResponseError | exceptions.AuthenticationError)
        return UnavailableError(_REFUSED) if refused else store_down()
