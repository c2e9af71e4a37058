"""An event loop on a thread of its own, where one engine's workers run."""

import asyncio
import contextlib
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from eval_pipeline.engines.threads import UnboundedExecutor

GRACE_SECONDS = 5


class LoopThread:
    """Each engine has its own, so that one that blocks its loop cannot add to another's latency.

    The thread is a daemon, so that an agent that never yields cannot keep the process from exiting.
    """

    def __init__(self, main: Callable[["LoopThread"], Awaitable[None]]) -> None:
        self.loop = asyncio.new_event_loop()
        self._executor = UnboundedExecutor()
        self.loop.set_default_executor(self._executor)
        self._main = asyncio.ensure_future(main(self), loop=self.loop)
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def soon(self, callback: Callable[..., Any], *arguments: Any) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self.loop.call_soon_threadsafe(callback, *arguments)

    def cancel(self) -> None:
        self.soon(self._main.cancel)

    def running_task(self) -> "asyncio.Task[Any] | None":
        return asyncio.current_task(self.loop)

    def join(self, seconds: float) -> bool:
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _run(self) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            self.loop.run_until_complete(self._main)
        if leftovers := asyncio.all_tasks(self.loop):
            for task in leftovers:
                task.cancel()
            self.loop.run_until_complete(asyncio.wait(leftovers, timeout=1))
        self._executor.shutdown()
        self.loop.close()
