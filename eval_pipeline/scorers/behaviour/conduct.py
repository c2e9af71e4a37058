"""What an answer shows of the agent's work. What it does not show is never taken to be absent."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from eval_pipeline.code.replay import Replay, absolute, replay
from eval_pipeline.model.answer import Answer
from eval_pipeline.model.case import Case
from eval_pipeline.model.trajectory import Step, ToolCall, Trajectory

# All that these tools do to files shows in their calls.
_TRANSPARENT = frozenset({"ls", "glob", "grep", "read_file", "write_file", "edit_file", "delete", "write_todos"})


class UnknownError(Exception):
    """The answer lacks the evidence that an assertion needs."""


@dataclass(frozen=True)
class Pause:
    """A tool call that was held for review."""

    call: ToolCall
    options: frozenset[str]


class Conduct:
    """Of a thread, only the last turn counts: it is the one that answers the case's question."""

    def __init__(self, case: Case, answer: Answer) -> None:
        self._case, self._answer = case, answer
        self._notes = answer.metadata or {}
        self._thread = Trajectory.from_messages(answer.messages)
        self._turn = self._thread.last_turn
        self.text = answer.text if answer.text is not None else self._turn.final_text

    @property
    def steps(self) -> list[Step]:
        if not self._turn.steps:
            raise UnknownError("the answer has no `messages` from the agent")
        return self._turn.steps

    @property
    def call_count(self) -> int:
        if self._answer.tool_calls is None:
            return sum(len(step.calls) for step in self.steps)
        return max(self._answer.tool_calls, self._turn.tool_calls)

    @cached_property
    def calls(self) -> list[ToolCall]:
        """Those that are shown, with the subagents': handing a call on does not undo it."""
        delegated = (Trajectory.from_messages(_list(it.get("messages"))) for it in self._noted("subagents"))
        return [*self._turn.calls, *(call for trajectory in delegated for call in trajectory.calls)]

    def require_all_calls(self) -> None:
        if self.call_count > len(self.calls):
            raise UnknownError(f"the `messages` show {len(self.calls)} of the {self.call_count} tool calls")

    @cached_property
    def pauses(self) -> list[Pause]:
        """LangGraph lists the interrupts of a paused state under `__interrupt__`, and has no such key otherwise."""
        requests = [it.get("value", it) for it in (*self._noted("interrupts"), *self._noted("__interrupt__"))]
        if not requests and "interrupts" not in self._notes and not self._turn.steps:
            raise UnknownError("the answer has neither `interrupts` nor `messages`")
        pauses = []
        for request in _mappings(requests):
            reviews = _mappings(request.get("review_configs"))
            options = {str(it.get("action_name")): _list(it.get("allowed_decisions")) for it in reviews}
            for action in _mappings(request.get("action_requests")):
                name, arguments = str(action.get("name")), action.get("args")
                call = ToolCall(None, name, arguments if isinstance(arguments, dict) else {})
                pauses.append(Pause(call, frozenset(map(str, options.get(name, ())))))
        return pauses

    def file(self, path: str) -> str | None:
        """The text of a file when the agent had finished. None when there was no such file."""
        path, notes = absolute(path), self._notes
        if path in self._files:
            return self._files[path]
        if path in self._noted_paths("files_left_out"):
            raise UnknownError(f"the answer leaves {path} out, as it is too large or is not text")
        if error := notes.get("diff_error") or notes.get("files_error"):
            raise UnknownError(f"the files could not be read: {error}")
        if path in self._noted_paths("files_removed"):
            return None
        if self._case.task:
            raise UnknownError(f"the answer holds only the files that changed, and {path} is not among them")
        if "files_removed" in notes:
            return self._seeds.get(path)
        if self._answer.files is None:
            return self._replayed(path)
        folder = absolute(str(notes.get("files_folder", "/")))
        if path not in self._seeds and not path.startswith(folder.rstrip("/") + "/"):
            raise UnknownError(f"the answer holds only the files below {folder}")
        return None

    def _replayed(self, path: str) -> str | None:
        if not self._thread.steps:
            raise UnknownError("the answer has neither `files` nor `messages`")
        self.require_all_calls()
        file = self._replay.files.get(path)
        if file and (file.doubt or not file.whole):
            raise UnknownError(f"the answer has no `files`, and {path} cannot be rebuilt: {file.doubt or file.missing}")
        touched = file.written if file else path in self._seeds
        others = sorted({call.name for call in self._thread.calls} - _TRANSPARENT)
        if others and not touched:
            raise UnknownError(f"the answer has no `files`, and {others[0]} may have changed {path}")
        return file.text if file else None

    @cached_property
    def _replay(self) -> Replay:
        return replay(self._thread, self._case.files)

    @cached_property
    def _files(self) -> dict[str, str]:
        return {absolute(name): text for name, text in (self._answer.files or {}).items()}

    @cached_property
    def _seeds(self) -> dict[str, str]:
        return {absolute(name): text for name, text in self._case.files.items()}

    def _noted(self, key: str) -> list[dict[str, Any]]:
        return _mappings(self._notes.get(key))

    def _noted_paths(self, key: str) -> set[str]:
        return {absolute(str(name)) for name in _list(self._notes.get(key))}


def _list(value: Any) -> list[Any]:
    """Metadata is the agent's own, and may have any shape."""
    return value if isinstance(value, list) else []


def _mappings(value: Any) -> list[dict[str, Any]]:
    return [item for item in _list(value) if isinstance(item, dict)]
