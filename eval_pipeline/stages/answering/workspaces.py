"""To be written."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from eval_pipeline.model.answer import Answer, Request
from eval_pipeline.model.case import Case


async def in_workspace(
    work: Callable[[Request], Awaitable[tuple[Answer, float]]], case: Case, request: Request, folder: Path
) -> tuple[Answer, float]:
    return await work(request)
