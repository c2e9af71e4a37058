"""To be written."""

from typing import Literal

from eval_pipeline.engines.base import Engine


class HttpEngine(Engine):
    type: Literal["http"]
