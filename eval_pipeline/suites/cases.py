"""All the cases of a suite."""

from eval_pipeline.model.case import Case
from eval_pipeline.suites.datasets import read_cases
from eval_pipeline.suites.suite import Suite


def load_cases(suite: Suite) -> list[Case]:
    """It reads files only."""
    suite.origin.require_variables("dataset")
    return read_cases(suite.settings.dataset, suite.path)
