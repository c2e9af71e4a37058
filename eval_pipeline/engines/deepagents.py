"""To be written."""

from typing import Literal

from eval_pipeline.engines.base import Engine


class DeepAgentsEngine(Engine):
    type: Literal["deepagents"]
