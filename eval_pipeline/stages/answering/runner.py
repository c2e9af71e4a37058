"""Runs lanes side by side, and hands over what they finish."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence

import psutil

from eval_pipeline.model.attempt import Attempt
from eval_pipeline.stages.answering.lane import Lane

_TICK_SECONDS = 0.02

calls_left_running = threading.Event()
"""Set once an agent's thread may still be running. A command then exits without waiting for it."""


def run_lanes(lanes: Sequence[Lane], save: Callable[[list[Attempt]], None]) -> None:
    """`save` gets each attempt within a tick or two, also on Ctrl-C. It may get one twice."""
    unsaved: list[Attempt] = []

    def collect() -> None:
        for lane in lanes:
            # Copied before it is removed, so that an interrupt between the two loses nothing.
            while lane.done:
                unsaved.append(lane.done[0])
                lane.done.popleft()
        if unsaved:
            save(unsaved)
            unsaved.clear()

    bystanders = set(psutil.Process().children())
    try:
        for lane in lanes:
            lane.start()
        while not all(lane.finished for lane in lanes):
            time.sleep(_TICK_SECONDS)
            collect()
            for lane in lanes:
                lane.watch()
    finally:
        for lane in lanes:
            lane.cancel()
        try:
            collect()
        finally:
            for lane in lanes:
                lane.join()
            if any(lane.abandoned_calls for lane in lanes):
                calls_left_running.set()
                _kill(set(psutil.Process().children()) - bystanders)


def _kill(children: set[psutil.Process]) -> None:
    """A blocking agent that was given up on may have started processes, and will never stop them."""
    family = []
    for child in children:
        with contextlib.suppress(psutil.Error):
            family += [child, *child.children(recursive=True)]
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()
