"""To be written."""

from typing import Literal

from eval_pipeline.scorers.base import Scorer


class RubricJudge(Scorer):
    type: Literal["judge"]
