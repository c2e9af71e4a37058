"""A report's tables as plain text, for each format to escape and lay out in its own way."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from eval_pipeline.model.score import COUNTED, Status
from eval_pipeline.reports.report import Report
from eval_pipeline.stages.compare import EngineSummary, Tally

VERDICT_WORDS = {"go": "GO", "no_go": "NO-GO", "inconclusive": "INCONCLUSIVE"}
UNMEASURED = "-"

_MOST_ROWS = 30
_REGRESSIONS = 5


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    """How many columns, from the left, hold words. The others hold figures."""
    by_engine: bool = False
    """Whether each column after the first is an engine."""


def figure(value: float | None, pattern: str) -> str:
    return UNMEASURED if value is None else pattern.format(value)


def seconds(value: float | None) -> str:
    return figure(value, "{:.3f} s" if value is not None and value < 1 else "{:.1f} s")


def tables(report: Report) -> Iterator[Table]:
    """Only those that have something to show."""
    for build in (engines, comparisons, statuses, causes, tags, regressions):
        table = build(report)
        if hidden := table.rows[_MOST_ROWS:]:
            table.rows[_MOST_ROWS:] = [[f"and {len(hidden):,} more", *[""] * (len(table.header) - 1)]]
        if table.rows:
            yield table


def engines(report: Report) -> Table:
    summaries = report.engines.values()
    apart = any(it.unverified.counted for it in summaries)
    graded = any(abs((it.mean_score or 0) - (it.accuracy or 0)) > 1e-9 for it in summaries)
    figures: dict[str, Callable[[EngineSummary], str]] = {
        "accuracy": _tally,
        "95% interval": lambda it: "{:.1%} to {:.1%}".format(*it.interval) if it.interval else UNMEASURED,
        "on trusted gold": lambda it: _tally(it.trusted) if apart else UNMEASURED,
        "on unverified gold": lambda it: _tally(it.unverified) if apart else UNMEASURED,
        "mean score": lambda it: figure(it.mean_score if graded else None, "{:.3f}"),
        "latency p50": lambda it: seconds(it.latency_p50),
        "latency p95": lambda it: seconds(it.latency_p95),
        "input tokens": lambda it: figure(it.avg_input_tokens, "{:,.0f}"),
        "output tokens": lambda it: figure(it.avg_output_tokens, "{:,.0f}"),
        "tool calls": lambda it: figure(it.avg_tool_calls, "{:.1f}"),
        "cost per case": lambda it: figure(it.avg_cost, "{:.4g}"),
        "reused answers": lambda it: figure(it.reused or None, "{:,}"),
    }
    rows = [[name, *map(show, summaries)] for name, show in figures.items()]
    rows = [row for row in rows if row[0] == "accuracy" or set(row[1:]) != {UNMEASURED}]
    if len(names := _union(it.scores for it in summaries)) > 1:
        rows += [[name, *(figure(it.scores.get(name), "{:.3f}") for it in summaries)] for name in names]
    return Table("Engines", ["", *report.engines], rows, by_engine=True)


def comparisons(report: Report) -> Table:
    rows = [
        [
            f"{it.candidate} against {it.baseline}",
            f"{it.wins:,}",
            f"{it.losses:,}",
            f"{it.difference * 100:+.1f} ({it.interval[0] * 100:+.1f} to {it.interval[1] * 100:+.1f})",
            figure(it.p_value, "{:.2g}"),
        ]
        for it in report.comparisons
        if it.interval and it.difference is not None
    ]
    return Table("Paired comparison", ["", "wins", "losses", "points (95%)", "p"], rows)


def statuses(report: Report) -> Table:
    summaries = report.engines.values()
    seen = _union(it.statuses for it in summaries)
    rows = [
        [
            status if status in COUNTED else f"{status} (not counted)",
            *(f"{it.statuses.get(status, 0):,}" for it in summaries),
        ]
        for status in map(str, Status)
        if status in seen
    ]
    rows += [
        [f"flagged {flag}", *(f"{it.flags.get(flag, 0):,}" for it in summaries)]
        for flag in _union(it.flags for it in summaries)
    ]
    return Table("Statuses", ["", *report.engines], rows, by_engine=True)


def causes(report: Report) -> Table:
    summaries = report.engines.values()
    names = sorted(_union(it.causes for it in summaries), key=lambda c: -sum(it.causes.get(c, 0) for it in summaries))
    rows = [[cause, *(f"{it.causes.get(cause, 0):,}" for it in summaries)] for cause in names]
    return Table("Failures by cause", ["", *report.engines], rows, by_engine=True)


def tags(report: Report) -> Table:
    summaries = report.engines.values()
    names = _union(it.by_tag for it in summaries)
    rows = [[tag, *(figure(it.by_tag.get(tag), "{:.1%}") for it in summaries)] for tag in names]
    return Table("Accuracy by tag", ["", *report.engines], rows, by_engine=True)


def regressions(report: Report) -> Table:
    lost = report.regressions
    questions = {case.id: case.question for case in report.evaluation.cases} if lost else {}
    rows = [[it.case_id, _cut(questions[it.case_id]), _cut(it.reason or it.status)] for it in lost[:_REGRESSIONS]]
    title = f"Regressions of {lost[0].engine} ({len(rows)} of {len(lost):,})" if lost else ""
    return Table(title, ["case", "question", "what went wrong"], rows, text_columns=3)


def _tally(tally: Tally) -> str:
    return UNMEASURED if tally.accuracy is None else f"{tally.accuracy:.1%} ({tally.correct:,}/{tally.counted:,})"


def _union(mappings: Iterator[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for mapping in mappings for key in mapping))


def _cut(text: str, length: int = 160) -> str:
    text = " ".join(text[: 4 * length].split())
    return text if len(text) <= length else f"{text[: length - 3]}..."
