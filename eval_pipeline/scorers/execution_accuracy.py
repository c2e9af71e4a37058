"""The answer's SQL gives the gold query's result."""

from typing import Literal

from eval_pipeline.model.answer import Answer
from eval_pipeline.model.case import Case
from eval_pipeline.model.score import Score
from eval_pipeline.scorers.base import Bench, Judge, Scorer


class ExecutionAccuracy(Scorer):
    """Runs the answer's SQL on the warehouse, and passes when its result matches a gold result."""

    needs = "gold_sql"

    type: Literal["execution_accuracy"]
    extra_columns: bool = False
    """Admit answers that have the gold's columns and more."""

    def threads(self, bench: Bench) -> int:
        return bench.warehouse.concurrency if bench.warehouse else 1

    def open(self, bench: Bench) -> Judge:
        from eval_pipeline.warehouses.judging import judge

        warehouse = bench.warehouse
        assert warehouse, "a suite with this scorer and no warehouse does not load"

        def score(case: Case, answer: Answer) -> Score:
            return judge(warehouse, bench.gold(case), answer, case.database, extra_columns=self.extra_columns)

        return score
