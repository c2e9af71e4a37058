"""Accepts a short answer that repeats the gold's very values, without the solver's fixed costs."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from eval_pipeline.sql.expected import Expected
from eval_pipeline.sql.results import ResultSet, read_cells, read_encoded
from eval_pipeline.sql.solver.tables import is_long


def plainly_same(expected: Expected, actual: ResultSet) -> bool:
    """True is a match, since cells that Python finds equal are equal by the rules. False says nothing."""
    gold = expected.rows
    if len(actual) != expected.length or actual.width != gold.width or not actual.width or is_long(actual.data[0]):
        return False
    if len(gold) > len(actual):
        return plainly_same(expected.as_returned, actual)
    try:
        (own_types, own), (other_types, other) = _by_content(gold, read_encoded), _by_content(actual, read_encoded)
        if own_types != other_types:
            (_, own), (_, other) = _by_content(gold, _decoded), _by_content(actual, _decoded)
        if own == other:
            return True
        if expected.ties is not None:
            groups = [group for group, size in enumerate(expected.ties) for _ in range(size)]
            own, other = (groups, *own), (groups, *other)
        return Counter(zip(*own, strict=True)).items() == Counter(zip(*other, strict=True)).items()
    except TypeError:  # Lists and maps have no hash.
        return False


def _decoded(column: Any) -> tuple[None, Sequence[Any]]:
    return None, read_cells(column)


def _by_content(
    result: ResultSet, read: Callable[[Any], tuple[Any, Sequence[Any]]]
) -> tuple[tuple[Any, ...], tuple[Sequence[Any], ...]]:
    """The columns' encodings and cells, in an order that depends on neither the rows' nor the columns'."""
    encodings, cells = zip(*sorted(map(read, result.data), key=lambda column: sum(map(hash, column[1]))), strict=True)
    return encodings, cells
