"""What an engine gets for one call, and where it leaves its answer."""

from dataclasses import dataclass, field
from typing import Any, Literal

from langgraph.types import interrupt

from .progress import Progress
from .tables import Tables


@dataclass
class Turn:
    """It is never checkpointed, so an earlier turn's answer cannot pass for this one's."""

    thread_id: str
    tables: Tables
    progress: Progress
    prompt: str
    approve_sql: bool
    steps_left: int
    answer: dict[str, Any] = field(default_factory=dict)
    """Fields of the reply."""
    path: list[str] = field(default_factory=list)

    async def report(self, node: str, status: Literal["active", "completed", "error"]) -> None:
        if status != "active":
            self.path.append(node)
        await self.progress.publish(self.thread_id, node, status)


def ask(subtype: Literal["clarification", "approval"], reason: str) -> str:
    """Pauses the thread. When it is resumed, the step runs again and this returns the user's reply."""
    return str(interrupt({"type": "hitl_escalation", "subtype": subtype, "reason": reason}))
