"""The scheduler alone, with jobs that only count their steps."""

import asyncio
import time
from collections import Counter

import pytest

from cnpserve.core.cancelling import checkpoint
from cnpserve.errors import UnavailableError
from cnpserve.sessions.scheduler import AbandonedError, Caller, Scheduler

LONG_MS = 1000


class Callers:
    """Requests whose jobs never end, until their clients all leave."""

    def __init__(self, most_requests=256):
        self.scheduler, self.steps = Scheduler(most_requests), Counter()
        self.gone, self.requests = asyncio.Event(), []

    def endless(self, owner):
        while True:
            time.sleep(0.03)
            self.steps[owner] += 1
            checkpoint()

    async def request(self, owner, cost_ms, job, *arguments):
        self.scheduler.begin(Caller(owner, self.gone.wait))
        return await self.scheduler.run(cost_ms, job, *arguments)

    def start(self, owner, count, cost_ms=LONG_MS):
        for _ in range(count):
            running = self.request(owner, cost_ms, self.endless, owner)
            self.requests.append(asyncio.create_task(running))

    async def until(self, steps):
        while self.steps.total() < steps:
            await asyncio.sleep(0.01)

    async def leave(self):
        self.gone.set()
        errors = await asyncio.gather(*self.requests, return_exceptions=True)
        return Counter(map(type, errors))


def test_owners_get_equal_turns_however_many_jobs_each_has():
    async def run():
        callers = Callers()
        callers.start("ann", 8)
        callers.start("bo", 1)
        await callers.until(20)
        assert abs(callers.steps["ann"] - callers.steps["bo"]) <= 2
        assert await callers.request("ann", 100, lambda: "brief") == "brief"
        assert await callers.request("cy", LONG_MS, lambda: "long") == "long"
        assert await callers.leave() == {AbandonedError: 9}
        await asyncio.sleep(0.2)
        steps = callers.steps.total()
        await asyncio.sleep(0.2)
        assert callers.steps.total() == steps

    asyncio.run(run())


@pytest.mark.parametrize(("limit", "cost_ms", "kept"), [(3, LONG_MS, 3), (256, 60_000, 16)])
def test_a_full_queue_refuses_only_its_owner_and_only_while_it_is_full(limit, cost_ms, kept):
    async def run():
        callers = Callers(limit)
        callers.start("ann", 20, cost_ms)
        await callers.until(1)
        assert await callers.request("bo", LONG_MS, lambda: 1) == 1
        assert await callers.leave() == {AbandonedError: kept, UnavailableError: 20 - kept}
        callers.gone = asyncio.Event()
        assert await callers.request("ann", LONG_MS, lambda: 1) == 1

    asyncio.run(run())


@pytest.mark.parametrize(("known", "most"), [(False, 20), (True, 4)])
def test_many_small_jobs_leave_the_event_loop_to_others(known, most):
    """A request waits for four rounds at most: each of five jobs, or of one on a shared worker."""

    async def run():
        callers, done = Callers(), []
        if known:
            await callers.request("bo", 1, len, done)
        small = [
            callers.request("ann", 1, lambda: done.append(time.sleep(0.005))) for _ in range(60)
        ]
        together = asyncio.gather(*small)
        await asyncio.sleep(0.001)
        assert await callers.request("bo", 1, len, done) <= most
        await together

    asyncio.run(run())
