"""The stages in their order, for callers that do not go through Dagster."""

from eval_pipeline.stages.confirm import confirm
from eval_pipeline.stages.early_stop import answer_until_worse
from eval_pipeline.stages.evaluation import Evaluation
from eval_pipeline.stages.gate import decide
from eval_pipeline.stages.gold import compute_gold
from eval_pipeline.stages.score import score
from eval_pipeline.stages.validate import failure, validate


def complete(evaluation: Evaluation) -> None:
    # Reading the dataset has already proven what is checked by default.
    if evaluation.suite.public.get("checks") and (error := failure(evaluation.suite, validate(evaluation))):
        raise error
    compute_gold(evaluation)
    answer_until_worse(evaluation)
    conclude(evaluation)


def conclude(evaluation: Evaluation) -> None:
    confirm(evaluation)
    score(evaluation)
    decide(evaluation)
