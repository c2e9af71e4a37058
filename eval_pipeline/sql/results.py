"""The rows that a query returned."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any


class ResultSet:
    """An immutable table of values. Column names may repeat."""

    def __init__(self, columns: Sequence[str], rows: list[tuple[Any, ...]]) -> None:
        self.columns = list(columns)
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    @classmethod
    def from_arrow(cls, table: Any) -> ResultSet:
        return cls(table.column_names, list(zip(*(c.to_pylist() for c in table.columns), strict=True)))

    @classmethod
    def from_rows(cls, columns: Sequence[str], rows: Iterable[Any], float32: Iterable[int] = ()) -> ResultSet:
        return cls(columns, [tuple(row) for row in rows])

    @classmethod
    def from_answer(cls, rows: Sequence[Any], columns: Sequence[str] | None = None) -> ResultSet:
        if rows and isinstance(rows[0], Mapping):
            names = list(rows[0])
            if any(not isinstance(row, Mapping) or set(row) != set(names) for row in rows):
                raise ValueError("the rows have different columns")
            return cls(names, [tuple(row[name] for name in names) for row in rows])
        table = [tuple(row) if isinstance(row, list | tuple) else (row,) for row in rows]
        names = list(columns or [f"column {i + 1}" for i in range(len(table[0]) if table else 0)])
        if any(len(row) != len(names) for row in table):
            raise ValueError("the rows have different lengths")
        return cls(names, table)

    def slice(self, start: int, stop: int | None = None) -> ResultSet:
        return ResultSet(self.columns, self._rows[start:stop])

    def select(self, positions: Iterable[int]) -> ResultSet:
        kept = list(positions)
        return ResultSet([self.columns[i] for i in kept], [tuple(row[i] for i in kept) for row in self._rows])

    def rows(self) -> list[tuple[Any, ...]]:
        return list(self._rows)

    def preview(self, n: int = 5) -> list[list[Any]]:
        return [[v if v is None or isinstance(v, int) else str(v)[:200] for v in row] for row in self._rows[:n]]

    def to_bytes(self) -> bytes:
        def plain(value: Any) -> str:
            return format(value, "f") if isinstance(value, Decimal) else str(value)

        return zlib.compress(json.dumps([self.columns, self._rows], default=plain).encode())

    @classmethod
    def from_bytes(cls, data: bytes) -> ResultSet:
        return cls.from_rows(*json.loads(zlib.decompress(data)))
