"""To be written."""

from typing import Literal

from eval_pipeline.engines.base import Engine


class CommandEngine(Engine):
    type: Literal["command"]
