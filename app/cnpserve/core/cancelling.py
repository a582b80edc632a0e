"""Let whoever runs a long computation stop it, or pause it, between two of its steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_callback: ContextVar[Callable[[], None] | None] = ContextVar("checkpoint", default=None)


def checkpoint() -> None:
    """Call this between the steps of anything that can take more than some milliseconds."""
    if callback := _callback.get():
        callback()


@contextmanager
def checking(callback: Callable[[], None]) -> Iterator[None]:
    """Call `callback` at each checkpoint in this thread. It may raise, or block."""
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)
