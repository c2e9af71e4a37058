"""Writes a report to a file, in the format that its extension names."""

import os
from collections.abc import Callable
from pathlib import Path

from pydantic_core import to_json

from eval_pipeline.model.errors import EvalPipelineError, InputError
from eval_pipeline.reports.markdown import to_markdown
from eval_pipeline.reports.report import Report

FORMATS: dict[str, Callable[[Report], bytes]] = {
    ".json": lambda report: to_json(report.to_dict(), indent=2) + b"\n",
    ".md": lambda report: to_markdown(report).encode(),
}


def require_writable(path: Path) -> None:
    """For use before a run, so that a slip in a file name shows before the answers are paid for."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a report's name must end in one of {', '.join(FORMATS)}")
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
    if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise InputError(f"{path}: cannot be written, because {nearest} is {_obstacle(nearest)}")


def write_report(report: Report, path: Path) -> None:
    require_writable(path)
    content = FORMATS[path.suffix.lower()](report)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        again = f"eval-pipeline report {report.suite_argument} --evaluation {report.evaluation_id} --out FILE"
        raise EvalPipelineError(
            f"{path}: cannot be written: {error.strerror}. The results are stored: {again}"
        ) from None


def _obstacle(place: Path) -> str:
    if not os.access(place, os.W_OK):
        return "read-only"
    return "a folder" if place.is_dir() else "a file"
