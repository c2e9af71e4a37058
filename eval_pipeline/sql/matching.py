"""When two results match."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from itertools import groupby
from typing import Any

from eval_pipeline.sql.results import ResultSet


@dataclass(frozen=True)
class Expected:
    """Every row that a right answer may contain, with its tie groups and the window that is asked for."""

    rows: ResultSet
    ties: Sequence[int] | None = None
    skip: int = 0
    count: int | None = None


@dataclass(frozen=True)
class Match:
    match: bool
    reason: str
    cause: str | None = None
    rows: dict[str, Any] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.match


def _key(value: Any) -> Any:
    if isinstance(value, date):
        value = value.isoformat(" ").removesuffix(" 00:00:00") if isinstance(value, datetime) else str(value)
    if isinstance(value, str):
        value = value.strip()
        if not re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?", value):
            return value
        value = Decimal(value)
    if isinstance(value, float | Decimal):
        return ("nan",) if value != value else round(float(value), 6)
    return tuple(map(_key, value)) if isinstance(value, list | tuple) else value


def _fits(gold: ResultSet, sizes: Sequence[int], skip: int, actual: ResultSet) -> bool:
    groups = [group for group, size in enumerate(sizes) for _ in range(size)]

    def extend(chosen: list[int]) -> bool:
        have = Counter(zip(groups, map(_key, gold.select(range(len(chosen))).rows()), strict=True))
        if Counter(zip(groups[skip:], map(_key, actual.select(chosen).rows()), strict=False)) - have:
            return False
        free = (j for j in range(len(actual.columns)) if j not in chosen)
        return len(chosen) == len(gold.columns) or any(extend([*chosen, j]) for j in free)

    return extend([])


def match(expected: Expected, actual: ResultSet, *, extra_columns: bool = False) -> Match:
    gold = expected.rows
    wanted = len(range(len(gold))[expected.skip :][: expected.count])
    spare = len(actual.columns) - len(gold.columns) if actual.columns else 0
    if spare < 0 or (spare and not extra_columns):
        return Match(False, "The number of columns differs.", "missing_columns" if spare < 0 else "extra_columns")
    if len(actual) != wanted:
        return Match(False, "The number of rows differs.", "missing_rows" if len(actual) < wanted else "extra_rows")
    if not wanted or _fits(gold, expected.ties or [len(gold)], expected.skip, actual):
        return Match(True, "The results match.")
    return Match(False, "Values differ.", "values_differ")


def drawn_from(sent: ResultSet, result: ResultSet) -> bool:
    return not len(sent) or match(Expected(result, count=len(sent)), sent).match


def compare_results(gold: Any, actual: Any, ordered: bool = False) -> Match:
    a, b = (ResultSet.from_answer(x) if isinstance(x, list) else ResultSet.from_arrow(x) for x in (gold, actual))
    return match(Expected(a, [1] * len(a) if ordered else None), b)


def tie_groups(keys: ResultSet) -> list[int]:
    return [len(list(run)) for _, run in groupby(keys.rows())]


def is_vacuous(result: ResultSet) -> bool:
    return all(_key(value) in (None, 0) for row in result.rows() for value in row)
