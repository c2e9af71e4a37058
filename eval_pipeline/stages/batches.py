"""Works through cases on a few threads, storing as it goes."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

In = TypeVar("In")
Out = TypeVar("Out")

_SECONDS_UNSAVED = 0.5


def in_batches(work: Callable[[In], Out], items: Iterable[In], threads: int) -> Iterator[list[Out]]:
    """Yields finished work about twice a second, so that little is held in memory or lost in a crash."""
    batch: list[Out] = []
    started = time.monotonic()
    for outcome in map(work, items) if threads == 1 else _threaded(work, items, threads):
        batch.append(outcome)
        if time.monotonic() - started > _SECONDS_UNSAVED:
            yield batch
            batch, started = [], time.monotonic()
    yield batch


def _threaded(work: Callable[[In], Out], items: Iterable[In], threads: int) -> Iterator[Out]:
    """Executor.map would take all the items at once, and keep every result that waits behind a slow one."""
    pending: deque[Future[Out]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) >= 8 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
