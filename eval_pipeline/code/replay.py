"""Rebuilds files from an agent's tool calls. Nothing is run, and no real file is touched."""

import json
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from eval_pipeline.code.reads import Window, read_window
from eval_pipeline.model.messages import ToolCall
from eval_pipeline.model.trajectory import Step, Trajectory

MAX_FILE_CHARACTERS = 1_000_000
MAX_REPLAYED_CHARACTERS = 200_000_000
"""Each edit and read goes over its file once. This bounds their sum, and with it the time and memory."""

_FILE_TOOLS = ("write_file", "edit_file", "read_file", "delete")
# Older releases report these with a status of success.
_REFUSALS = ("Error", "Cannot ", "Failed ", "User rejected", "Tool call ")
_REVIEWED = re.compile(r"Executed instead: (\w+) with arguments (\{.*\})\.\n\nTool response:\n?")
_REPLACED = re.compile(r"Successfully replaced (\d{1,9}) instance")
_SHORTENED = "...(argument truncated)"
# deepagents counts these as line ends, and then shows them inside lines.
_ODD_BREAKS = re.compile("[\v\f\x1c-\x1e\x85\u2028\u2029]")
# Stands for a line that nobody has seen. Unicode reserves both characters for a program's inner use.
_UNSEEN = "\ufdd0\ufdd1"


@dataclass(slots=True)
class File:
    """What is known of a file. By default, nothing."""

    text: str = ""
    ends: bool = False
    """Whether `text` reaches the end of the file."""
    written: bool = False
    """Whether the agent wrote or edited it, as opposed to reading it."""
    missing: str = "the thread never shows all of its lines"
    """Why it is not whole, if it is not."""
    doubt: str | None = None
    """Why a whole file may yet differ from the real one."""

    @property
    def whole(self) -> bool:
        return self.ends and _UNSEEN not in self.text

    def forget(self, why: str) -> None:
        self.text, self.ends, self.missing, self.doubt = "", False, why, None


@dataclass
class Replay:
    """The files after the last step, by absolute path."""

    files: dict[str, File] = field(default_factory=dict)
    _work: int = field(default=0, repr=False)

    @property
    def contents(self) -> dict[str, str]:
        """The files that could be rebuilt whole."""
        return {path: file.text for path, file in self.files.items() if file.whole}

    @property
    def incomplete(self) -> dict[str, str]:
        """The others, each with the reason."""
        return {path: file.missing for path, file in self.files.items() if not file.whole}

    def play(self, step: Step) -> None:
        changed = set()
        for call in map(_as_executed, step.calls):
            given = call.arguments.get("file_path", call.arguments.get("path"))
            result = call.result or ""
            if call.name not in _FILE_TOOLS or not isinstance(given, str):
                continue
            if not call.succeeded or result.startswith(_REFUSALS):
                continue
            path = absolute(given)
            if self._work > MAX_REPLAYED_CHARACTERS:
                why = f"the thread's calls go over more than {MAX_REPLAYED_CHARACTERS:,} characters"
                self.files[path] = File(written=True, missing=why)
                continue
            if call.name == "read_file":
                # A read beside a change may show the file from before it.
                if path not in changed and (window := read_window(result, call.arguments)):
                    self._read(self._open(path), window)
                continue
            if call.name == "delete":
                self._delete(path)
            elif call.name == "write_file":
                self._write(path, call.arguments.get("content"))
            else:
                self._edit(self._open(path), call.arguments, result)
            if path in changed and path in self.files:
                self.files[path].doubt = "it was changed by parallel calls, of which some releases lose one"
            changed.add(path)

    def _open(self, path: str) -> File:
        file = self.files.setdefault(path, File())
        self._work += len(file.text)
        return file

    def _fits(self, file: File, characters: int) -> bool:
        if characters > MAX_FILE_CHARACTERS:
            file.forget(f"it is longer than the limit of {MAX_FILE_CHARACTERS:,} characters")
            return False
        self._work += max(characters - len(file.text), 0)
        return True

    def _delete(self, path: str) -> None:
        if self.files.pop(path, None) is None:
            folder = path.rstrip("/") + "/"
            self._work += sum(map(len, self.files))
            self.files = {name: file for name, file in self.files.items() if not name.startswith(folder)}

    def _write(self, path: str, content: Any) -> None:
        file = self.files[path] = File(written=True, missing="the trace lacks what was written to it")
        if isinstance(content, str) and not content.endswith(_SHORTENED):
            file.text, file.ends = content, True

    def _edit(self, file: File, arguments: dict[str, Any], result: str) -> None:
        file.written = True
        old, new = arguments.get("old_string"), arguments.get("new_string")
        if not (old and isinstance(old, str) and isinstance(new, str)) or new.endswith(_SHORTENED):
            return file.forget("the trace lacks what an edit changed")
        text = file.text
        if old not in text:
            # Backends on disk match whatever the line ends are.
            text, old, new = map(unix_lines, (text, old, new))
        everywhere = str(arguments.get("replace_all")).lower() in ("true", "1")
        count = text.count(old) if everywhere else int(old in text)
        reported = _REPLACED.match(result)
        if file.whole and not count:
            file.forget("an edit replaced text that the replay lacks, so something else changed the file")
        elif not count or (everywhere and not file.whole and not (reported and int(reported[1]) == count)):
            file.forget(file.missing)
        elif self._fits(file, len(text) + count * (len(new) - len(old))):
            file.text = text.replace(old, new, count)
        return None

    def _read(self, file: File, window: Window) -> None:
        shown, end = window.lines, window.start + len(window.lines)
        if window.total == 0 and file.whole and not file.text.strip():
            return
        if _ODD_BREAKS.search(file.text) or _ODD_BREAKS.search("".join(shown)):
            if not file.whole and window.start == 0 and end == window.total:
                file.text, file.ends = "\n".join(shown).rstrip("\n") + "\n", True
            return
        if not self._fits(file, max(len(file.text), sum(map(len, shown)) + end + len(_UNSEEN) * window.start)):
            return
        lines = unix_lines(file.text).removesuffix("\n").split("\n") if file.text else []
        known = lines[window.start : end]
        agrees = all(mine in (seen, _UNSEEN) for mine, seen in zip(known, shown, strict=False))
        agrees = agrees and (end <= len(lines) or not file.ends)
        same_length = window.total in (None, len(lines)) if file.ends else (window.total or len(lines)) >= len(lines)
        if agrees and file.whole and (same_length or not (window.stated or file.doubt)):
            if window.start == 0 and end == len(lines):
                file.doubt = None
            return
        final_newline = "" if file.ends and file.text and not file.text.endswith("\n") else "\n"
        if not (same_length and (agrees or _in_step(known, window))):
            lines = []
            file.forget("a read showed that something else changed it, and not all of its lines")
        lines += [_UNSEEN] * (window.start - len(lines))
        lines[window.start : end] = shown
        file.ends = file.ends or window.total == len(lines)
        file.text = "\n".join(lines) + (final_newline if lines[-1:] != [""] else "\n") if lines else ""
        file.doubt = None if window.start == 0 and end == window.total else file.doubt


def replay(trajectory: Trajectory, files: Mapping[str, str] | None = None) -> Replay:
    """Applies the calls that succeeded, in order, to the files that the agent was given."""
    state = Replay({absolute(path): File(text, ends=True) for path, text in (files or {}).items()})
    for step in trajectory.steps:
        state.play(step)
    return state


def absolute(path: str) -> str:
    """The path as deepagents keeps it."""
    return posixpath.normpath("/" + path.replace("\\", "/").lstrip("/"))


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _in_step(known: list[str], window: Window) -> bool:
    """Whether the lines around a window that differs from ours still have their numbers."""
    if len(known) < len(window.lines):
        return False
    pairs = [(mine, seen) for mine, seen in zip(known, window.lines, strict=True) if seen.strip()]
    return window.total is not None or (bool(pairs) and pairs[-1][0] == pairs[-1][1])


def _as_executed(call: ToolCall) -> ToolCall:
    """When a reviewer edits a call, LangChain keeps the model's version and names the real one in the result."""
    result = call.result or ""
    if result.startswith("Note: a human reviewer") and (found := _REVIEWED.match(result, result.find("Executed in"))):
        with suppress(ValueError, RecursionError):
            return ToolCall(call.id, found[1], json.loads(found[2]), result[found.end() :], call.failed)
    return call
