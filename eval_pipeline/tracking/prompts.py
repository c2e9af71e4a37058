"""Pins the prompts that an engine names."""

from pathlib import Path

from eval_pipeline.files.text import read_text
from eval_pipeline.model.digest import digest
from eval_pipeline.model.plan import Prompt
from eval_pipeline.model.settings import SuitePath

PromptSource = SuitePath


def pin(source: Path, written: object) -> Prompt:
    """`written` is the source as the suite file has it, with secrets masked."""
    text = read_text(source)
    return Prompt(text=text, source=str(written), version=digest(text.encode())[:12])
