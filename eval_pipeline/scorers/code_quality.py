"""To be written."""

from typing import Literal

from eval_pipeline.scorers.base import Scorer


class CodeQuality(Scorer):
    type: Literal["code_quality"]
