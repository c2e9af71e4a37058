"""To be written."""

from collections.abc import Iterator
from pathlib import Path

from eval_pipeline.files.records import Record


def read_tasks(folder: Path) -> Iterator[Record]:
    raise NotImplementedError
