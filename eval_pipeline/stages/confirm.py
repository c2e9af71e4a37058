"""To be written."""

from eval_pipeline.stages.evaluation import Evaluation


def confirm(evaluation: Evaluation) -> None:
    pass
