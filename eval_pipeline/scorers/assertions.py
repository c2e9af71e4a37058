"""To be written."""

from typing import Literal

from eval_pipeline.scorers.base import Scorer


class Assertions(Scorer):
    type: Literal["assertions"]
