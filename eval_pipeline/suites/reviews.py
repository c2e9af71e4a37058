"""Decisions about gold, kept in a file beside the suite."""

import json
import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from eval_pipeline.files.problems import first_problem
from eval_pipeline.files.records import read_records
from eval_pipeline.model.case import Case, Name
from eval_pipeline.model.digest import digest_of
from eval_pipeline.model.errors import InputError, writing_to
from eval_pipeline.suites.suite import Suite
from eval_pipeline.tracking.traces.case_file import question_key

REVIEWED = "reviewed"
Decision = Literal["proposed", "approved", "edited", "accepted", "rejected", "dropped"]


class Review(BaseModel):
    """The gold that a case has after a decision. It holds for as long as what was decided on stays the same."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: Name
    decision: Decision
    question: str
    gold_sql: tuple[str, ...] = ()
    expected: str | None = None
    gold_source: str | None = None
    turns: tuple[str, ...] = ()
    database: str | None = None
    asked: str
    """The digest of all that an engine is asked."""
    replaces: str
    """The digest of the gold that the case had in its source."""
    standalone: bool = False
    """The case was made from traces, which a service forgets, and is whole without them."""
    at: str

    @classmethod
    def of(cls, source: Case, decision: Decision, result: Case) -> Self:
        return cls(
            id=source.id,
            decision=decision,
            question=source.question,
            gold_sql=result.gold_queries,
            expected=result.expected,
            gold_source=result.gold_source,
            turns=source.turns,
            database=source.database,
            asked=_asked(source),
            replaces=_gold(source),
            standalone="trace_ids" in source.metadata,
            at=datetime.now(UTC).isoformat(timespec="seconds"),
        )

    def holds_for(self, source: Case) -> bool:
        """A person's change to the question or the gold outdates a review. Ingestion's new proposal never does."""
        if self.asked != _asked(source):
            return False
        if self.decision == "dropped" or self.replaces == _gold(source):
            return True
        return _left_to_ingestion(source) and (self.decision != "proposed" or not source.gold_sql)

    def applied_to(self, source: Case) -> Case:
        queries = self.gold_sql[0] if len(self.gold_sql) == 1 else self.gold_sql or None
        return source.model_copy(
            update={"gold_sql": queries, "expected": self.expected, "gold_source": self.gold_source}
        )

    def as_source(self) -> Case:
        return Case(
            id=self.id, question=self.question, turns=self.turns, database=self.database, metadata={"trace_ids": []}
        )


def reviews_file(suite: Suite) -> Path:
    return suite.path.with_suffix(".reviews.jsonl")


def read_reviews(suite: Suite) -> dict[str, list[Review]]:
    """Each case's decisions, oldest first."""
    reviews: dict[str, list[Review]] = {}
    path = reviews_file(suite)
    for place, record in read_records(path, "id") if path.exists() else ():
        try:
            review = Review.model_validate(record)
        except ValidationError as error:
            raise InputError(f"{path}, {place}: {first_problem(error)}") from None
        reviews.setdefault(review.id, []).append(review)
    return reviews


def standing(reviews: list[Review], source: Case) -> Review | None:
    """The last decision that still holds. A proposal never overrides a person, whichever way git merged the lines."""
    holding = [review for review in reviews if review.holds_for(source)]
    holding = [review for review in holding if review.decision != "proposed"] or holding
    return holding[-1] if holding else None


def add_review(suite: Suite, review: Review) -> None:
    """Lines are only added, so the file is the history, and two people's reviews merge."""
    path = reviews_file(suite)
    line = json.dumps(review.model_dump(exclude_defaults=True), ensure_ascii=False) + "\n"
    with writing_to(path), path.open("a+b") as file:
        if file.tell():
            file.seek(-1, os.SEEK_END)
            line = line if file.read(1) == b"\n" else "\n" + line
        file.write(line.encode(errors="replace"))


def _asked(case: Case) -> str:
    # Ingestion names a case after its question, and keeps the spelling that it happens to meet first.
    others = case.model_dump(include={"inputs", "files", "replies", "task"}, exclude_defaults=True)
    return digest_of(question_key(case.question, case.turns, case.database), others)[:12]


def _gold(case: Case) -> str:
    return digest_of(case.gold_queries, case.expected)[:12]


def _left_to_ingestion(case: Case) -> bool:
    if "trace_ids" not in case.metadata or case.expected is not None:
        return False
    seen = [it.get("sql") for it in case.metadata.get("queries", ()) if isinstance(it, dict)]
    return not case.gold_sql or (case.unverified and case.gold_sql in seen)
