"""What the newest evaluation of a project left in the store."""

from eval_pipeline.stages.evaluation import Evaluation
from eval_pipeline.store.store import Store
from eval_pipeline.suites.suite import load_suite


def stored_answers(project):
    """By engine and case."""
    with Store() as store:
        evaluation = Evaluation.stored(load_suite(project.path), store)
        attempts = store.attempts(evaluation.id, evaluation.plan.engines)
        return {(attempt.engine, attempt.case_id): attempt.answer for attempt in attempts}
