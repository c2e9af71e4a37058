"""What an engine is asked, and what it says."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from eval_pipeline.model.messages import file_text

OWN_THREAD = "e7a1e7a1-"
"""The thread ids that we send are UUIDs that begin so, which tells our traces from those of users."""

Count = Annotated[int, Field(ge=0, lt=2**63)]


@dataclass
class Request:
    """All that an engine gets. It never holds gold, expectations or a case's metadata."""

    case_id: str
    question: str
    database: str | None = None
    inputs: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    """The engine's `params`, with the levels of its matrix cell."""
    prompts: dict[str, str] = field(default_factory=dict)
    """The text of each prompt that the engine names, as pinned when the evaluation began."""
    history: list[dict[str, str]] = field(default_factory=list)
    """Earlier messages of this thread, each with a `role` and `content`."""
    repeat: int = 0
    thread_id: str = ""
    """The same for all calls of one conversation, and never used for another."""
    reply: str | None = None
    """The user's reply, when the previous answer asked for a clarification."""
    interactive: bool = False
    """Whether a clarification is welcome: the case scripts a reply, or expects to be asked."""
    workspace: str | None = None
    """A fresh folder to work in, for a repository task or a `command` engine."""


def _count(calls: Any) -> Any:
    return len(calls) if isinstance(calls, list | tuple) else calls


def _plain_rows(rows: Any) -> Any:
    """Iterating over a DataFrame gives its column names, and over an Arrow table its columns."""
    if hasattr(rows, "iloc") and hasattr(rows, "columns"):
        cells = rows.astype(object).where(rows.notna(), None)
        rows = cells.to_dict("records") if rows.columns.is_unique else cells.to_numpy().tolist()
    elif hasattr(rows, "num_rows") and hasattr(rows, "to_pylist"):
        rows = list(zip(*(column.to_pylist() for column in rows.columns), strict=True))
    elif hasattr(rows, "to_dicts"):
        rows = rows.to_dicts()
    return rows


class Answer(BaseModel):
    """An engine's reply. Every field is optional, and a figure that was not measured stays None."""

    model_config = ConfigDict(
        extra="forbid",
        validate_assignment=True,
        coerce_numbers_to_str=True,
        ser_json_inf_nan="constants",
        ser_json_bytes="hex",
    )

    text: str | None = None
    sql: str | None = None
    rows: Annotated[list[Any] | None, BeforeValidator(_plain_rows)] = None
    """Each row is a list of values, or a mapping from column name to value. A DataFrame or Arrow table will do."""
    columns: list[str] | None = None
    messages: list[Any] | None = None
    files: dict[str, Annotated[str, BeforeValidator(file_text)]] | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    tool_calls: Annotated[Count | None, BeforeValidator(_count)] = None
    """How many; a list of calls is counted."""
    cost: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    trace_id: str | None = None
    clarification: str | None = None
    """The question that the agent asks in place of an answer."""
    unanswerable: bool | None = None
    """The agent says that the data cannot answer the question."""
    thread_id: str | None = None
    """The thread to continue, for services that name their own."""
    diff: str | None = None
    """What the agent changed in its workspace."""
    prompt_versions: dict[str, str] | None = None
    """The version of each prompt that a remote agent says it used."""
    metadata: dict[str, Any] | None = None
