"""The report as Markdown."""

import re

from eval_pipeline.reports.report import Report
from eval_pipeline.reports.tables import VERDICT_WORDS, Table, tables

_MARKUP = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])")
# GitHub turns these into links and notifications whatever is escaped, so an invisible character breaks them up.
_AUTOMATIC = re.compile(r"(?<=[@#])(?=\w)|(?<=:)(?=//)|(?<=www)(?=\.)")


def escape(text: str) -> str:
    text = " ".join("".join(it if it.isprintable() else " " for it in text).split())
    text = _AUTOMATIC.sub("\N{ZERO WIDTH SPACE}", _MARKUP.sub(r"\\\g<0>", text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_table(table: Table) -> str:
    rule = ["---" if column < table.text_columns else "---:" for column in range(len(table.header))]
    lines = [map(escape, table.header), rule, *(map(escape, row) for row in table.rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def to_markdown(report: Report) -> str:
    gate = report.gate
    decided = f": {VERDICT_WORDS[gate.verdict]}" if gate.checks else ""
    parts = [f"# {escape(report.suite)}{decided}", f"{escape(gate.summary)} Evaluation `{report.evaluation_id}`."]
    if gate.checks:
        rows = [
            [check.name, "passed" if check.passed else check.verdict, f"{check.reason} {check.remedy or ''}"]
            for check in sorted(gate.checks, key=lambda check: check.passed)
        ]
        parts.append(markdown_table(Table("", ["check", "outcome", "reason"], rows, text_columns=3)))
    parts += [f"## {escape(table.title)}\n\n{markdown_table(table)}" for table in tables(report)]
    return "\n\n".join(parts) + "\n"
