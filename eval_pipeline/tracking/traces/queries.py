"""Finds the last query that succeeded among an agent's tool calls."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from eval_pipeline.model.answer import Answer
from eval_pipeline.model.messages import ToolCall
from eval_pipeline.sql.extraction import sql_of
from eval_pipeline.sql.statements import CHANGE
from eval_pipeline.tracking.traces.payloads import as_mapping, decoded

_SQL_KEY = re.compile(r"sql|query|statement|^(?:input|tool_input|args|kwargs|arguments|request|q|__arg1)$", re.I)
_RUNS_NOTHING = re.compile(r"check|valid|lint|explain|format|dry.?run|web|wiki|google", re.IGNORECASE)
_CATALOG = re.compile(
    r"\b(?:information_schema|sqlite_master|sqlite_schema|pg_catalog)\b|^\s*(?:show|describe)\b", re.I
)
# Most SQL tools catch the database's error and return its words, with the status of a success.
_FAILURE = re.compile(
    r"""\W{0,5}(?:[\w.()]{1,60}[ ]){0,4}?[\w.(]{0,60}(?:error|exception|failed|failure)
        (?:\)|\]|\(type=|[ ]?:(?![ ]*(?:\d+|none|null|false)\s*(?:$|[,|]))|[ ]\(?\d+\)?[ :]\S|\.\s*$
           |[ ](?:executing|running|while|in|at|on|near|occurred|invoking|calling|to|with|during)\b(?![^\n]*\|))
      | [^\n|]{0,200}?(?:no[ ]such[ ](?:table|column|function)|syntax[ ]error|(?:does[ ]not|doesn't)[ ]exist)
      | traceback[ ]\( | user[ ]rejected | permission[ ]denied | (?:query[ ])?timed[ ]out | invalid[ ](?:sql|query)
    """,
    re.IGNORECASE | re.VERBOSE,
)


def query_of(call: ToolCall) -> str | None:
    """The query that a call sent to a database."""
    return None if _RUNS_NOTHING.search(call.name) else _query_in(call.arguments, 0)


def last_success(calls: Iterable[ToolCall]) -> tuple[str, str] | None:
    """The query and what the tool printed. A look at the catalog counts only when the agent tried nothing else."""
    tried = [(sql, call) for call in calls if (sql := query_of(call))]
    tried = [(sql, call) for sql, call in tried if not _CATALOG.search(sql)] or tried
    for sql, call in reversed(tried):
        if call.result is not None and not call.failed and not _says_failed(call.result):
            return sql, call.result
    return None


@lru_cache(maxsize=32)
def query_in_text(text: str | None) -> str | None:
    sql = sql_of(Answer.model_construct(text=text)) if text else None
    return None if sql is None or CHANGE.match(sql) else sql


def _query_in(value: Any, depth: int) -> str | None:
    value = decoded(value)
    if isinstance(value, str):
        text, sql = value.strip(), query_in_text(value)
        # An instruction to a subagent may quote a query, and runs none.
        return sql if sql and text.startswith("```") else text if sql and text.startswith(sql[:20]) else None
    if isinstance(value, dict):
        value = [item for key, item in value.items() if _SQL_KEY.search(key)]
    if isinstance(value, list) and depth < 4:
        return next(filter(None, (_query_in(item, depth + 1) for item in value)), None)
    return None


def _says_failed(result: str, depth: int = 0) -> bool:
    if not (reply := as_mapping(result)):
        return isinstance(text := decoded(result), str) and bool(_FAILURE.match(text.lstrip()[:500]))
    reply = {key.lower().replace("_", ""): value for key, value in reply.items()}
    wrapped = reply.get("result", reply.get("output"))
    return (
        any(reply.get(key) for key in ("error", "errors", "iserror", "errormessage", "exception"))
        or any(reply.get(key) is False for key in ("success", "ok"))
        or str(reply.get("status")).lower() in ("error", "failed", "failure")
        or (isinstance(wrapped, str) and depth < 2 and _says_failed(wrapped, depth + 1))
    )
