"""A question to ask, and what a right answer looks like."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from eval_pipeline.model.task import Task

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Case(BaseModel):
    """One question with its gold. Engines never see a case, only the `Request` made from it."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, ser_json_inf_nan="constants")

    id: Name
    question: Annotated[str, StringConstraints(min_length=1)]
    gold_sql: str | tuple[str, ...] | None = None
    """One query, or alternatives of which any may match."""
    gold_source: str | None = None
    database: Name | None = None
    tags: tuple[Name, ...] = ()
    expected: str | None = None
    inputs: dict[str, Any] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)
    assertions: tuple[dict[str, Any], ...] = ()
    turns: tuple[str, ...] = ()
    """Questions asked before `question`, on the same thread."""
    replies: tuple[str, ...] = ()
    """What to say, in order, each time that the agent asks for a clarification."""
    expect: Literal["clarification", "unanswerable"] | None = None
    task: Task | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)

    @property
    def gold_queries(self) -> tuple[str, ...]:
        return (self.gold_sql,) if isinstance(self.gold_sql, str) else self.gold_sql or ()

    @property
    def unverified(self) -> bool:
        """Whether nobody has vouched for the gold."""
        return (self.gold_source or "").strip().lower().endswith("unverified")
