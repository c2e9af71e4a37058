"""Finds the SQL in an agent's reply, in time linear in its length."""

import re
from collections.abc import Iterator

from eval_pipeline.model.answer import Answer
from eval_pipeline.sql.statements import CHANGE, QUERY, TERSE_QUERY

_SQL_LABELS = frozenset({"sql", "sqlite", "sqlite3", "duckdb", "postgres", "postgresql", "pgsql", "psql", "trino"})
_SQL_LABELS |= {"presto", "mysql", "plpgsql", "tsql"}
_FENCE = re.compile(r"(?<![`~])(`{3,}+|~{3,}+)(?:[ \t]*+([\w+#-]++)[ \t]*+(?=\r?\n)|(?i:(sql))\b)?")
_INLINE = re.compile(r"(?<!`)`([^`]++)`(?!`)")
_COMMENTS = re.compile(r"(?:\s++|--[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
_SELECT_IN_PROSE = re.compile(
    r"select\s++(?:(?:the|an?|all|one|any|your|which|from|only|each|every)\s++(?!from\b|as\b)[a-z]++(?![(.,]\S))",
    re.IGNORECASE,
)
_SQL_SIGNS = re.compile(r"[(*'\d]|\bfrom\b", re.IGNORECASE)
# A statement amid prose starts a line, follows a colon or tag, or shouts its first word.
_START = re.compile(r"(?:^|[:>])[ \t]*+(?=[(A-Za-z])|(?<![\w(])(?=(?:SELECT|WITH|INSERT|UPDATE|DELETE|DROP)\b)", re.M)
_PIECE = re.compile(r"""'[^']*+'|"[^"]*+"|--[^\n]*+|/\*.*?(?:\*/|\Z)|\$\$.*?(?:\$\$|\Z)|[;()\n]|</|\.(?=\s|\Z)""", re.S)
_CLAUSE = (
    r"select|from|where|group|having|window|qualify|order|limit|offset|fetch|union|intersect|except|join|inner|left"
    r"|right|full|cross|natural|on|using|and|or|not|in|is|as|by|case|when|then|else|end|with|values|set|returning"
    r"|distinct|all|like|between|asc|desc|over|filter|delete|insert|update"
)
_ENDS_OPEN = re.compile(rf"(?:[,(+*/=<>|-]|\b(?!end|asc|desc|all)(?:{_CLAUSE}))\Z", re.IGNORECASE)
_SENTENCE = re.compile(
    rf"[ \t]*+(?:(?!(?i:{_CLAUSE})\b)(?:[A-Z][a-z']*+,? [a-z]|[A-Z][a-z]++[:!]|\*\*\w|#{{1,6}} )"
    r"|(?:In|As|On|From|With|And|Or|Using|When|Then|All|Not) (?:this|the|these|that|it|other|short|you|a)\b)"
)


def sql_of(answer: Answer) -> str | None:
    """`answer.sql`, else the SQL in `answer.text`; None when there is none."""
    if answer.sql and answer.sql.strip():
        return (_fenced(answer.sql) if answer.sql.lstrip().startswith("```") else None) or answer.sql
    # A reasoning model's drafts are not its answer.
    text = (answer.text or "").rpartition("</think>")[2].strip()
    if _begins_statement(text) and "\n```" not in text:
        return text[: _end(text, _skip_comments(text, 0))].strip()
    return _fenced(text) or _inline(text) or _amid_prose(text)


def _skip_comments(text: str, position: int) -> int:
    comments = _COMMENTS.match(text, position)
    return comments.end() if comments else position


def _begins_statement(text: str) -> bool:
    position = _skip_comments(text, 0)
    return _statement_at(text, position) or bool(TERSE_QUERY.match(text, position))


def _statement_at(text: str, position: int) -> bool:
    if not QUERY.match(text, position):
        return bool(CHANGE.match(text, position))
    if text.startswith("SELECT", position):
        return True
    ahead = text[position : position + 2000]
    return not _SELECT_IN_PROSE.match(ahead) and bool(_SQL_SIGNS.search(ahead) or len(ahead.split()) == 2)


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    position = 0
    while opening := _FENCE.search(text, position):
        label, start = (opening[2] or opening[3] or "").lower(), opening.end()
        if label in ("select", "with"):
            label, start = "", opening.end(1)
        # A reply that was cut short leaves its last block open.
        stop = text.find(opening[1], start)
        stop = len(text) if stop < 0 else stop
        yield label, text[start:stop].strip()
        position = stop + len(opening[1])


def _fenced(text: str) -> str | None:
    """The last block of SQL, since an agent that corrects itself ends with its answer."""
    blocks = [(label, body) for label, body in _blocks(text) if body and (not label or label in _SQL_LABELS)]
    found = [body for _, body in blocks if _begins_statement(body)] or [body for label, body in blocks if label]
    if found:
        return found[-1]
    # A prompt that ends with an opening fence is answered with SQL and only the closing one.
    before = text.partition("\n```")[0]
    return before[: _end(before, 0)].strip() if _begins_statement(before) else None


def _inline(text: str) -> str | None:
    spans = [span.strip() for span in _INLINE.findall(text)]
    found = [span for span in spans if " " in span and _statement_at(span, 0)]
    # Prose that explains a query quotes pieces of it, so a piece must not win over the whole.
    whole = _amid_prose(_INLINE.sub(lambda span: "" if _statement_at(span[1], 0) else span[0], text)) if found else None
    return max([*reversed(found), whole or ""], key=len) or None


def _amid_prose(text: str) -> str | None:
    found: list[str] = []
    position = 0
    while start := _START.search(text, position):
        if _statement_at(text, start.end()):
            position = _end(text, start.end())
            found.append(text[start.end() : position].strip())
        position = max(position, start.end() + 1)
        if position > len(text):
            break
    # "The SELECT clause names the columns" is found too, and says less than the query that it explains.
    return next((sql for sql in reversed(found) if _is_whole(sql)), None)


def _is_whole(sql: str) -> bool:
    mention = re.match(r"(?i)select\s++(?:clause|statement|query|queries|list|keyword|permission|privilege)s?\b", sql)
    return not mention and bool(_SQL_SIGNS.search(sql) or CHANGE.match(sql))


def _end(text: str, start: int) -> int:
    """Where the statements that begin at `start` give way to prose."""
    depth, last = 0, start
    ends_open = False
    for piece in _PIECE.finditer(text, start):
        mark = piece[0]
        if code := text[last : piece.start()].strip():
            ends_open = bool(_ENDS_OPEN.search(code[-12:]))
        last = piece.end()
        if mark in ("(", ")"):
            depth += 1 if mark == "(" else -1
        if mark == "</" or (mark == "." and not depth and not ends_open and not _decimal_point(text, piece.start())):
            return piece.start()
        if mark == ";":
            following = _skip_comments(text, last)
            # A second statement is kept, so that the guard sees it.
            if not _statement_at(text, following):
                return last
        elif mark == "\n":
            if depth <= 0 and not ends_open and _SENTENCE.match(text, last):
                return piece.start()
        elif not mark.startswith(("--", "/*")):
            ends_open = False
    return len(text)


def _decimal_point(text: str, position: int) -> bool:
    """Whether the full stop is that of a number such as `100.`, with more of the query to follow."""
    return text[position - 1].isdigit() and bool(_MORE_SQL.match(text, position + 1))


_MORE_SQL = re.compile(rf"\s++(?:[*/+,)-]|(?:{_CLAUSE}|{_CLAUSE.upper()})\b)")
