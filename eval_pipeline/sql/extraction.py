"""Finds the SQL in an agent's reply, in time linear in its length."""

import json
import re
from collections.abc import Iterator

from eval_pipeline.model.answer import Answer
from eval_pipeline.sql.statements import CHANGE, QUERY, TERSE_QUERY

_SQL_LABEL = re.compile(r"\w*sql\w*|duckdb|postgres|trino|presto")
_FENCE = re.compile(r"(?<![`~])(`{3,}+|~{3,}+)(?:[ \t]*+([\w+#-]++)[ \t]*+(?=\r?\n)|(?i:(sql))\b)?")
_INLINE = re.compile(r"(?<!`)`([^`]++)`(?!`)")
_COMMENTS = re.compile(r"(?:\s++|--[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
_SELECT_IN_PROSE = re.compile(
    r"(?i:select\s++(?:all\s++(?:of\s++)?)?(?:the|an?|one|any|your|which|only|each|every)\s++(?!from\b|as\b)[a-z])"
    r"|[Ss]elect[^\n'\"]*:\s*(?:\n|SELECT\b|`)"
)
_MENTION = re.compile(r"SELECT (?:clause|statement|query|keyword|permission|privilege)s? (?!as )[a-z]")
_LOOK_AHEAD = 500
_SQL_SIGNS = re.compile(r"[(*'\d]|\bfrom\b", re.IGNORECASE)
# A statement amid prose starts a line, follows a colon or a tag, or shouts its first word.
_START = re.compile(r"(?:^|[:>])[ \t]*+(?=[(A-Za-z])|(?<![\w(])(?=(?:SELECT|WITH|INSERT|UPDATE|DELETE|DROP)\b)", re.M)

_CLAUSE = (
    r"(?i:select|from|where|group|having|window|qualify|order|limit|offset|fetch|union|intersect|except|join|inner"
    r"|left|right|full|cross|natural|on|using|and|or|not|in|is|as|by|case|when|then|else|with|values|set|returning"
    r"|distinct|like|between|over|filter|delete|insert|update|into)\b"
)
_WORD_OF_SQL = rf"(?:{_CLAUSE}|(?i:end|asc|desc|all|nulls|tablesample|collate)\b|[A-Z_]{{2,}}\b)"
_PIECE = re.compile(
    rf"""'[^']*+'|"[^"]*+"|--[^\n]*+|/\*.*?(?:\*/|\Z)|\$\$.*?(?:\$\$|\Z)|[;()]|\n\s*+|</|```
    |\.(?=\s*+\Z|\s++(?!{_WORD_OF_SQL})[A-Z][a-z']*+,?[ ])""",
    re.DOTALL | re.VERBOSE,
)
_ENDS_OPEN = re.compile(rf"(?:[,(+*/=<>|-]|\b{_CLAUSE}|(?i:union all))\Z")
_SENTENCE = re.compile(
    r"(?:The|This|These|That|It|Here|Note|I|We|You)[ ',:]|\*\*\w|#{1,6} |[-*] [`*]|(?:[A-Z][a-z]++ ?){1,3}[:!](?!:)"
    r"|(?:In|As|On|From|With|Using|When|If) (?:this|the|these|that|it|other|short|you)\b"
)
_PARAGRAPH = re.compile(rf"(?!{_WORD_OF_SQL})(?:[^\W\d]|\d++\. |- [A-Z][a-z]++ [a-z])")


def sql_of(answer: Answer) -> str | None:
    """`answer.sql`, else the SQL in `answer.text`; None when there is none."""
    if answer.sql and answer.sql.strip():
        return (_fenced(answer.sql) if answer.sql.lstrip().startswith("```") else None) or answer.sql
    # A reasoning model's drafts are not its answer.
    text = (answer.text or "").rpartition("</think>")[2].strip()
    return _in_json(text) or _fenced(text) or _bare(text) or _amid_prose(text)


def _in_json(text: str) -> str | None:
    """Structured output, such as `{"sql": "..."}`."""
    try:
        reply = json.loads(text) if text.startswith("{") else {}
    except (ValueError, RecursionError):
        return None
    fields = (value for key, value in reply.items() if key.lower() in ("sql", "query", "sql_query"))
    return next((value for value in fields if isinstance(value, str) and _begins_statement(value)), None)


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    position = 0
    while opening := _FENCE.search(text, position):
        label, start = (opening[2] or opening[3] or "").lower(), opening.end()
        if label in ("select", "with"):
            label, start = "", opening.end(1)
        # A reply that was cut short leaves its last block open.
        stop = text.find(opening[1], start)
        stop = len(text) if stop < 0 else stop
        body = text[start:stop].strip()
        yield ("sql", _in_json(body) or "") if label == "json" else (label, body)
        position = stop + len(opening[1])


def _fenced(text: str) -> str | None:
    blocks = [(label, body) for label, body in _blocks(text) if body and (not label or _SQL_LABEL.fullmatch(label))]
    return _last([body for _, body in blocks if _begins_statement(body)] or [body for label, body in blocks if label])


def _bare(text: str) -> str | None:
    return text[: _end(text, 0)].strip() if _begins_statement(text) else None


def _amid_prose(text: str) -> str | None:
    quoted = [span for span in _INLINE.findall(text) if " " in span.strip() and _statement_at(span, 0)]
    text = _INLINE.sub(lambda span: "" if _statement_at(span[1], 0) else span[0], text)
    found, position = [], 0
    while position < len(text) and (start := _START.search(text, position)):
        if _statement_at(text, start.end()):
            position = _end(text, start.end())
            found.append(text[start.end() : position].strip())
        position = max(position, start.end() + 1)
    whole = _last([sql for sql in found if _SQL_SIGNS.search(sql) or CHANGE.match(sql)])
    # Prose that explains a query quotes pieces of it, and a piece must not win over the whole.
    return max([whole or "", *reversed(quoted)], key=len) or None


def _last(statements: list[str]) -> str | None:
    """An agent that corrects itself ends with its answer, though perhaps with advice such as CREATE INDEX after it."""
    queries = [sql for sql in statements if not CHANGE.match(sql, _skip_comments(sql, 0))]
    return (queries or statements)[-1] if statements else None


def _skip_comments(text: str, position: int) -> int:
    comments = _COMMENTS.match(text, position)
    return comments.end() if comments else position


def _begins_statement(text: str) -> bool:
    position = _skip_comments(text, 0)
    return _statement_at(text, position) or bool(TERSE_QUERY.match(text, position))


def _statement_at(text: str, position: int) -> bool:
    if not QUERY.match(text, position):
        return bool(CHANGE.match(text, position))
    ahead = text[position : position + _LOOK_AHEAD]
    if ahead.startswith("SELECT"):
        return not _MENTION.match(ahead)
    plausible = _SQL_SIGNS.search(ahead) or len(ahead) == _LOOK_AHEAD or len(ahead.split()) == 2
    return bool(plausible) and not _SELECT_IN_PROSE.match(ahead)


def _end(text: str, start: int) -> int:
    """Where the statements that begin at `start` give way to prose."""
    depth, last, unfinished = 0, start, True
    for piece in _PIECE.finditer(text, start):
        mark = piece[0]
        if code := text[last : piece.start()].strip():
            unfinished = bool(_ENDS_OPEN.search(code[-12:]))
        last = piece.end()
        could_end = depth <= 0 and not unfinished
        if mark == ";":
            # A second statement is kept, so that the guard sees it.
            if not _statement_at(text, _skip_comments(text, last)):
                return last
        elif mark == ".":
            # At the end of bare SQL, `100.` is a number.
            if could_end and not (start == 0 and last == len(text) and text[last - 2].isdigit()):
                return piece.start()
        elif mark.startswith("\n"):
            if could_end and (_SENTENCE.match(text, last) or (mark.count("\n") > 1 and _PARAGRAPH.match(text, last))):
                return piece.start()
        elif mark in ("</", "```"):
            return piece.start()
        elif not mark.startswith(("--", "/*")):
            depth += {"(": 1, ")": -1}.get(mark, 0)
            unfinished = False
    return len(text)
