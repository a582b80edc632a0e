"""Share a worker's processor between owners, and stop work that nobody waits for.

A job's estimated cost decides where it runs:

    small   on the event loop, which it leaves to others every few milliseconds
    brief   in a thread, at once
    long    in a thread, but only one at a time: owners take turns, a slice each

A thread can be paused or stopped only where its job calls `checkpoint()`.
"""

import asyncio
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, Token
from functools import partial
from typing import Any, Generic, TypeVar

from cnpserve.core.cancelling import checking
from cnpserve.errors import UnavailableError

Result = TypeVar("Result")

SMALL_MS = 10
BRIEF_MS = 200
_ROUND_SECONDS = 0.025
_SHARED_ROUND_SECONDS = 0.002
"""After a round of one owner's small jobs, the event loop attends to its sockets. Long rounds
share more trips to the store, and short ones keep other owners waiting less."""
_SHARED_FOR_SECONDS = 10
"""A worker counts as shared for this long after it has passed from one owner to another."""
_SLICE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 1
"""A paused job then takes one step anyway, in case it holds a lock that another one needs."""
_STARTED_BRIEF = 2
_STARTED_LONG = 4
"""Jobs that one owner may have under way. Each holds a thread and its working memory."""
_ALWAYS_QUEUED = 16
_LONGEST_BACKLOG_MS = 120_000
"""Beyond `_ALWAYS_QUEUED` requests, an owner's queue takes no more than this much work."""
_MOST_THREADS = 256


class AbandonedError(Exception):
    """The caller has gone, so there is nobody to answer."""


class Caller:
    """One request: whom it is for, and how to learn that its client has gone."""

    def __init__(self, owner: str, until_gone: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self.owner, self._until_gone = owner, until_gone
        self._departure: asyncio.Task[None] | None = None

    def departure(self) -> "asyncio.Task[None]":
        """Done once the client has gone. Only requests that may take long pay for the watch."""
        if self._departure is None:
            self._departure = asyncio.create_task(self._until_gone())
        return self._departure

    def require_present(self) -> None:
        if self.departure().done():
            raise AbandonedError


CALLER: ContextVar[Caller] = ContextVar("caller")
"""Set for each request, so that the layers between a route and a job need not pass it on."""


class _Job(Generic[Result]):
    """A function in a thread, which runs only for as long as it is told to."""

    def __init__(self, function: Callable[[], Result], threads: ThreadPoolExecutor) -> None:
        self._function, self._threads = function, threads
        self._loop = asyncio.get_running_loop()
        self._paused, self._resumed = asyncio.Event(), threading.Event()
        self._pause_at, self._stopped = 0.0, False
        self._outcome: asyncio.Future[Result] | None = None

    def _checkpoint(self) -> None:
        if not self._stopped and time.monotonic() > self._pause_at:
            self._resumed.clear()
            self._loop.call_soon_threadsafe(self._paused.set)
            self._resumed.wait(_LONGEST_PAUSE_SECONDS)
        if self._stopped:
            raise AbandonedError

    def _in_thread(self) -> Result:
        with checking(self._checkpoint):
            return self._function()

    def done(self) -> bool:
        return self._outcome is not None and self._outcome.done()

    def result(self) -> Result:
        assert self._outcome is not None
        return self._outcome.result()

    async def advance(self, seconds: float) -> None:
        """Run until the first checkpoint after `seconds`, or to the end."""
        if self.done():
            return
        self._pause_at = time.monotonic() + seconds
        self._paused.clear()
        self._resumed.set()
        if self._outcome is None:
            self._outcome = self._loop.run_in_executor(self._threads, self._in_thread)
            self._outcome.add_done_callback(lambda _: self._paused.set())
        await self._paused.wait()

    async def stop(self) -> None:
        """End the job at its next checkpoint, and wait for that."""
        self._stopped = True
        self._resumed.set()
        if self._outcome is not None:
            await asyncio.gather(self._outcome, return_exceptions=True)


class _Queue:
    """One owner's brief jobs, or its long ones."""

    def __init__(self, started: int, most_requests: int) -> None:
        self.starts = asyncio.Semaphore(started)
        self._most_requests = most_requests
        self._jobs: Counter[Caller] = Counter()
        self._backlog_ms = 0.0

    def _is_full(self) -> bool:
        if len(self._jobs) >= self._most_requests:
            return True
        return len(self._jobs) >= _ALWAYS_QUEUED and self._backlog_ms > _LONGEST_BACKLOG_MS

    @contextmanager
    def place(self, caller: Caller, cost_ms: float) -> Iterator[None]:
        if caller not in self._jobs and self._is_full():
            raise UnavailableError(
                f"{len(self._jobs)} of your large requests are waiting already. Try again when "
                "some have been answered.",
                "busy",
            )
        self._jobs[caller] += 1
        self._backlog_ms += cost_ms
        try:
            yield
        finally:
            self._backlog_ms -= cost_ms
            self._jobs[caller] -= 1
            if not self._jobs[caller]:
                del self._jobs[caller]


class _SmallJobs:
    """One owner's jobs on the event loop. Those that a round has no time for wait for the next."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[asyncio.Future[Any], Callable[[], Any]]] = deque()
        self._spent, self._round_seconds, self._round_over = 0.0, _ROUND_SECONDS, False

    async def run(self, job: Callable[[], Result], round_seconds: float) -> Result:
        self._round_seconds = round_seconds
        if not self._round_over:
            return self._timed(job)
        outcome: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((outcome, job))
        return await outcome

    def _timed(self, job: Callable[[], Result]) -> Result:
        started = time.perf_counter()
        try:
            return job()
        finally:
            self._spent += time.perf_counter() - started
            if self._spent > self._round_seconds:
                self._round_over = True
                asyncio.get_running_loop().call_soon(self._next_round)

    def _next_round(self) -> None:
        self._spent, self._round_over = 0.0, False
        while self._waiting and not self._round_over:
            outcome, job = self._waiting.popleft()
            if not outcome.cancelled():
                try:
                    outcome.set_result(self._timed(job))
                except Exception as error:
                    outcome.set_exception(error)


class _Share:
    """What one owner has of the worker."""

    def __init__(self, most_requests: int) -> None:
        self.small = _SmallJobs()
        self.brief = _Queue(_STARTED_BRIEF, most_requests)
        self.long = _Queue(_STARTED_LONG, most_requests)
        self.turn = asyncio.Lock()


class Scheduler:
    def __init__(self, most_requests: int) -> None:
        """`most_requests` of one owner may wait in each of its two queues."""
        self._shares: defaultdict[str, _Share] = defaultdict(partial(_Share, most_requests))
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "job")
        self._turn = asyncio.Lock()
        self._last_owner, self._shared_until = "", 0.0

    def begin(self, caller: Caller) -> "Token[Caller]":
        """Make `caller` the current one, until `CALLER` is reset with the token."""
        if self._last_owner not in ("", caller.owner):
            self._shared_until = time.monotonic() + _SHARED_FOR_SECONDS
        self._last_owner = caller.owner
        return CALLER.set(caller)

    def run(self, cost_ms: float, job: Callable[..., Result], *arguments: Any) -> Awaitable[Result]:
        """`job(*arguments)` for the current caller. Raises `busy`, or `AbandonedError`."""
        caller = CALLER.get()
        share = self._shares[caller.owner]
        if cost_ms > SMALL_MS:
            return self._in_thread(caller, share, cost_ms, partial(job, *arguments))
        shared = time.monotonic() < self._shared_until
        seconds = _SHARED_ROUND_SECONDS if shared else _ROUND_SECONDS
        return share.small.run(partial(job, *arguments), seconds)

    async def _in_thread(
        self, caller: Caller, share: _Share, cost_ms: float, job: Callable[[], Result]
    ) -> Result:
        caller.require_present()
        queue = share.brief if cost_ms <= BRIEF_MS else share.long
        with queue.place(caller, cost_ms):
            threaded = _Job(job, self._threads)
            working = asyncio.create_task(self._work(threaded, share, queue))
            try:
                either: list[asyncio.Task[Any]] = [working, caller.departure()]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                if not working.done():
                    raise AbandonedError
                return working.result()
            finally:
                working.cancel()

    async def _work(self, job: _Job[Result], share: _Share, queue: _Queue) -> Result:
        async with queue.starts:
            try:
                if queue is share.brief:
                    await job.advance(BRIEF_MS / 1000)
                while not job.done():
                    # Both locks are first come, first served. Only one job of each owner can be
                    # waiting for the second, so it goes round the owners.
                    async with share.turn, self._turn:
                        await job.advance(_SLICE_SECONDS)
                return job.result()
            except asyncio.CancelledError:
                await job.stop()
                raise
