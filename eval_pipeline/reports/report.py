"""Everything that there is to say about one evaluation."""

import os
import shlex
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from eval_pipeline.model.result import Result
from eval_pipeline.model.verdict import Verdict
from eval_pipeline.stages.compare import Comparison, EngineSummary, compare_engines, summarise
from eval_pipeline.stages.evaluation import Evaluation, case_means

FORMAT = 1

_UNDECIDED = Verdict(verdict="inconclusive", summary="The evaluation did not finish, so nothing was decided.")
_RESULT_FIELDS = (
    *("case_id", "engine", "repeat", "status", "score", "scores", "reason", "cause", "flags"),
    *("latency_seconds", "input_tokens", "output_tokens", "tool_calls", "cost"),
)


class Report:
    """The verdict is the stored one. The figures are worked out from the stored results, on first use."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.suite = evaluation.entry.suite
        self.evaluation_id = evaluation.id
        self.created_at = datetime.fromtimestamp(evaluation.entry.created_at, UTC)

    @cached_property
    def gate(self) -> Verdict:
        """The verdict, with the suite's path in the commands that it suggests."""
        verdict = (self.evaluation.entry.verdict or _UNDECIDED).model_copy(deep=True)
        for check in verdict.checks:
            check.remedy = check.remedy and check.remedy.replace(" SUITE", f" {self.suite_argument}")
        return verdict

    @cached_property
    def suite_argument(self) -> str:
        path = self.evaluation.suite.path
        return shlex.quote(os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path))

    @cached_property
    def engines(self) -> dict[str, EngineSummary]:
        return summarise(self.evaluation)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return compare_engines(self.evaluation)

    @cached_property
    def results(self) -> list[Result]:
        return [result for results in self.evaluation.results.values() for result in results]

    @cached_property
    def regressions(self) -> list[Result]:
        """The worst result of each case on which the first comparison's candidate lost, largest loss first."""
        if not self.comparisons:
            return []
        pair, results = self.comparisons[0], self.evaluation.results
        before, after = case_means(results[pair.baseline]), case_means(results[pair.candidate])
        losses = {case: before[case] - score for case, score in after.items() if score < before.get(case, 0)}
        lost = [it for it in results[pair.candidate] if it.case_id in losses and it.score is not None]
        worst: dict[str, Result] = {}
        for result in sorted(lost, key=lambda it: (-losses[it.case_id], it.score)):
            worst.setdefault(result.case_id, result)
        return list(worst.values())

    def result_records(self) -> list[dict[str, Any]]:
        rescored = self.evaluation.plan.rescored_from
        return [
            {name: getattr(result, name) for name in _RESULT_FIELDS} | {"reused": bool(result.origin and not rescored)}
            for result in self.results
        ]

    def to_dict(self) -> dict[str, Any]:
        """The JSON report. It holds no warehouse rows."""
        entry = self.evaluation.entry
        report = {
            "format": FORMAT,
            "suite": self.suite,
            "evaluation_id": self.evaluation_id,
            "created_at": self.created_at,
            "state": entry.state,
            "partial": entry.plan.partial,
            "rescored_from": entry.plan.rescored_from,
            "engines": self.engines,
            "comparisons": self.comparisons,
            "gate": self.gate,
            "results": self.result_records(),
        }
        return to_jsonable_python(report)  # type: ignore[no-any-return]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the report in the format that the file's extension names."""
        from eval_pipeline.reports.output import write_report

        write_report(self, Path(path))
