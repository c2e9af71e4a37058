"""The report in a terminal."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from eval_pipeline.reports.report import Report
from eval_pipeline.reports.tables import VERDICT_WORDS, Table, tables

_COLOURS = {"go": "green", "no_go": "red", "inconclusive": "yellow"}


def plain(text: str, style: str = "") -> Text:
    """Text that cannot carry markup or escape sequences."""
    return Text("".join(it if it.isprintable() or it == "\n" else " " for it in text), style, overflow="fold")


def print_table(console: Console, table: Table) -> None:
    for part in _fitted(table, console.width):
        shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for position, heading in enumerate(part.header):
            heading = heading or part.title
            shown.add_column(
                plain(heading), justify="left" if position < part.text_columns else "right", overflow="fold"
            )
        for row in part.rows:
            shown.add_row(*map(plain, row))
        console.print()
        if part.header[0] and part.title:
            console.print(plain(part.title, "bold"))
        console.print(shown)


def print_report(console: Console, report: Report) -> None:
    """The verdict comes last, where it stays on the screen."""
    gate = report.gate
    cases = len(report.evaluation.cases)
    console.print(
        plain(f"{report.suite}: {cases:,} case{'s' * (cases != 1)}, evaluation {report.evaluation_id}", "bold")
    )
    for table in tables(report):
        print_table(console, table)
    console.print()
    if not gate.checks:
        console.print(plain(gate.summary))
        return
    console.print(plain(VERDICT_WORDS[gate.verdict], f"bold {_COLOURS[gate.verdict]}") + plain(f": {gate.summary}"))
    checks = RichTable.grid(padding=(0, 2))
    for check in gate.checks:
        mark = {"go": "pass", "no_go": "FAIL", "inconclusive": "UNSURE"}[check.verdict]
        checks.add_row(plain(f"  {mark}", _COLOURS[check.verdict]), check.name, plain(check.reason))
    console.print(checks)
    for remedy in dict.fromkeys(check.remedy for check in gate.checks if check.remedy):
        console.print(plain(f"Next: {remedy}"), soft_wrap=True)


def _fitted(table: Table, width: int) -> Iterator[Table]:
    """A table with a column for each engine goes on below itself, rather than squeeze its figures."""
    if not table.by_engine:
        yield table
        return
    widths = [max(map(len, column)) + 3 for column in zip(table.header, *table.rows, strict=True)]
    first = max(widths[0], len(table.title) + 3)
    start = 1
    while start < len(widths):
        stop = start + 1
        while stop < len(widths) and first + sum(widths[start : stop + 1]) - 3 <= width:
            stop += 1
        header, *rows = ([row[0], *row[start:stop]] for row in (table.header, *table.rows))
        yield Table(table.title, header, rows)
        start = stop
