"""Makes one engine's calls: paced, retried after transport faults, and timed without either."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, wait_exponential_jitter

from eval_pipeline.engines.base import Call, Engine, Reconnecting
from eval_pipeline.model.answer import Answer, Request
from eval_pipeline.model.case import Case
from eval_pipeline.model.errors import UnavailableError
from eval_pipeline.model.retries import asked_wait, may_pass

T = TypeVar("T")

LONGEST_RETRY_AFTER = 600
_BACK_OFF = wait_exponential_jitter(initial=0.5, max=30, jitter=0.25)


@dataclass(eq=False, slots=True)
class Job:
    """One case and repeat, from the moment that a worker takes it."""

    case: Case
    repeat: int
    moved: bool = False
    """Whether it was already taken off an event loop that another call had blocked."""
    task: "asyncio.Task[None] | None" = None
    call_began: float | None = None
    """Set while a call is with the engine."""
    last_latency: float = 0
    calls: int = 0
    answers: list[Answer] = field(default_factory=list)
    closed: bool = False

    @property
    def most_calls(self) -> int:
        return 1 + len(self.case.turns) + len(self.case.replies)


class OverdueError(Exception):
    """The answer came, but after the time limit."""


class Caller:
    def __init__(self, engine: Engine, timeout_seconds: float) -> None:
        self._retries, self._timeout = engine.retries, timeout_seconds
        self._interval = 60 / engine.calls_per_minute if engine.calls_per_minute else 0
        self._not_before = 0.0

    async def ask(self, call: Call, job: Job, request: Request) -> tuple[Answer, float]:
        async def once() -> Answer:
            if isinstance(call, Reconnecting):
                await call.ready()
            while (wait := self._not_before - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            if job.closed:
                raise asyncio.CancelledError
            job.call_began = began = time.monotonic()
            self._not_before = began + self._interval
            try:
                return await call(request)
            finally:
                job.call_began, job.last_latency = None, time.monotonic() - began

        job.calls += 1
        answer = await self.patiently(once)
        job.answers.append(answer)
        if job.last_latency > self._timeout:
            raise OverdueError
        return answer, job.last_latency

    async def patiently(self, action: Callable[[], Awaitable[T]]) -> T:
        try:
            return await action()
        except UnavailableError as fault:
            faults = [fault]

        # Tenacity costs more than all our other work on a call, so it joins in only after the first fault.
        async def again() -> T:
            if faults:
                raise faults.pop()
            return await action()

        stop = stop_after_attempt(self._retries + 1)
        passing = retry_if_exception(lambda error: may_pass(error, LONGEST_RETRY_AFTER))
        return await AsyncRetrying(retry=passing, stop=stop, wait=self._wait, reraise=True)(again)

    def _wait(self, state: RetryCallState) -> float:
        if retry_after := asked_wait(state):
            # The service spoke to all of this engine's calls, and not only to the one that it turned away.
            self._not_before = max(self._not_before, time.monotonic() + retry_after)
        return _BACK_OFF(state)
