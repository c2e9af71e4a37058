"""Evaluations with their cases, gold, answers and scores; releases; memos."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _table(name: str, key: dict[str, Any], required: dict[str, Any], optional: dict[str, Any], **options: Any) -> None:
    op.create_table(
        name,
        *(sa.Column(column, kind, primary_key=True) for column, kind in key.items()),
        *(sa.Column(column, kind, nullable=False, unique=column == "id") for column, kind in required.items()),
        *(sa.Column(column, kind) for column, kind in optional.items()),
        **options,
    )


def upgrade() -> None:
    text, integer, big, double = sa.Text, sa.Integer, sa.BigInteger, sa.Double
    attempt = {"evaluation": text, "engine": text, "case_id": text, "repeat": integer}
    _table("contents", {"digest": text}, {"body": sa.LargeBinary}, {})
    _table("case_snapshots", {"snapshot": text, "position": integer}, {"content": text}, {}, sqlite_with_rowid=False)
    _table(
        "evaluations",
        {"number": integer},
        {"id": text, "suite": text, "created_at": double, "state": text, "plan": sa.JSON, "stops": sa.JSON},
        {"run_key": text, "verdict": sa.JSON},
    )
    _table(
        "gold",
        {"evaluation": text, "case_id": text},
        {"reason": text, "vacuous": sa.Boolean, "content": text},
        {"failure": text},
        sqlite_with_rowid=False,
    )
    _table(
        "answers",
        attempt,
        {"reason": text, "calls": integer, "answered_at": double},
        {"content": text, "failure": text, "request_key": text, "origin": text, "latency_seconds": double}
        | {"cost": double, "input_tokens": big, "output_tokens": big, "tool_calls": big},
        sqlite_with_rowid=False,
    )
    _table(
        "scores",
        attempt,
        {"status": text, "scores": text, "reason": text, "flags": text},
        {"score": double, "cause": text, "detail": text, "evidence": text},
        sqlite_with_rowid=False,
    )
    _table(
        "releases",
        {"number": integer},
        {"suite": text, "created_at": double, "action": text},
        {"engine": text, "evaluation": text},
    )
    _table("notes", {"evaluation": text, "kind": text}, {"value": sa.JSON}, {})
    _table("memos", {"key": text}, {"value": sa.JSON}, {})
    op.create_index("ix_evaluations_suite", "evaluations", ["suite"])
    op.create_index("ix_releases_suite", "releases", ["suite"])
