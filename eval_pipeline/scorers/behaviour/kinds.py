"""The kinds of assertion. In a case, each is a mapping with its kind as one key, and its options as the others."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, ValidationError

from eval_pipeline.code.replay import absolute
from eval_pipeline.engines.deep.agent import Choice
from eval_pipeline.files.problems import first_problem
from eval_pipeline.model.case import Name
from eval_pipeline.model.settings import Settings
from eval_pipeline.model.trajectory import ToolCall
from eval_pipeline.scorers.behaviour.conduct import Conduct

ANY_TOOL = "*"
NO_TEXT = "the answer has no text"
_PATH_ARGUMENTS = ("file_path", "path")
_QUOTED_CHARACTERS = 300


def _as_typed(value: Any) -> Any:
    """3.10 would be looked for as 3.1."""
    if isinstance(value, bool | float):
        raise ValueError("must be text; put it in quotes")
    return value


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


Text = Annotated[str, BeforeValidator(_as_typed)]
Phrase = Annotated[str, Field(min_length=1), BeforeValidator(_as_typed)]
Count = Annotated[StrictInt, Field(ge=0)]
Position = Annotated[StrictInt, Field(ge=1)]


class Finding(NamedTuple):
    held: bool
    complaint: str
    """What to say if it did not hold. It reaches CI logs, so it quotes the case and never the agent."""
    found: str
    """What the agent did, for the local views of the case."""


class Assertion(Settings):
    efficiency: ClassVar[bool] = False

    name: Name | None = None
    """The name of its score. By default, its kind."""
    required: StrictBool | None = None
    """Whether it fails the case. By default, all do but those on efficiency."""

    @property
    def kind(self) -> str:
        return _KIND_OF[type(self)]

    def check(self, conduct: Conduct) -> Finding:
        """Raises UnknownError when the answer cannot tell."""
        raise NotImplementedError


class Search(Assertion):
    ignore_case: StrictBool = False
    whole_word: StrictBool = False
    """So that 4 is not found in 14, 4.5 or 4,000."""

    def occurs(self, phrase: str, text: str) -> bool:
        if self.ignore_case:
            phrase, text = phrase.casefold(), text.casefold()
        if not self.whole_word:
            return phrase in text
        before = r"(?<!\d[.,])" if phrase[0].isdigit() else ""
        after = r"(?![.,]\d)" if phrase[-1].isdigit() else ""
        return re.search(rf"(?<![^\W_]){before}{re.escape(phrase)}{after}(?![^\W_])", text) is not None


def _on_text(conduct: Conduct, held: bool, complaint: str) -> Finding:
    """Saying nothing is no way to avoid a phrase."""
    if not (conduct.text or "").strip():
        return Finding(False, NO_TEXT, "no text")
    return Finding(held, complaint, quoted(conduct.text))


class TextContains(Search):
    text_contains: Phrase

    def check(self, conduct: Conduct) -> Finding:
        held = self.occurs(self.text_contains, conduct.text or "")
        return _on_text(conduct, held, f"the final text lacks {quoted(self.text_contains)}")


class TextExcludes(Search):
    text_excludes: Phrase

    def check(self, conduct: Conduct) -> Finding:
        held = not self.occurs(self.text_excludes, conduct.text or "")
        return _on_text(conduct, held, f"the final text holds {quoted(self.text_excludes)}")


class TextMatches(Assertion):
    text_matches: Annotated[Phrase, AfterValidator(_compiles)]
    ignore_case: StrictBool = False

    def check(self, conduct: Conduct) -> Finding:
        found = re.search(self.text_matches, conduct.text or "", re.IGNORECASE if self.ignore_case else 0)
        return _on_text(conduct, found is not None, f"the final text does not match {quoted(self.text_matches)}")


def _on_file(path: str, text: str | None, held: bool, complaint: str) -> Finding:
    if text is None:
        return Finding(False, f"{path} does not exist", "no such file")
    return Finding(held, f"{path} {complaint}", quoted(text))


class FileEquals(Assertion):
    file_equals: Name
    text: Text
    trim: StrictBool = False
    """Ignore white space at both ends, such as a final newline."""

    def check(self, conduct: Conduct) -> Finding:
        text = conduct.file(self.file_equals)
        held = (text or "").strip() == self.text.strip() if self.trim else text == self.text
        return _on_file(self.file_equals, text, held, "differs from the expected text")


class FileContains(Search):
    file_contains: Name
    text: Phrase

    def check(self, conduct: Conduct) -> Finding:
        text = conduct.file(self.file_contains)
        return _on_file(self.file_contains, text, self.occurs(self.text, text or ""), f"lacks {quoted(self.text)}")


class FileExcludes(Search):
    file_excludes: Name
    text: Phrase

    def check(self, conduct: Conduct) -> Finding:
        text = conduct.file(self.file_excludes)
        return _on_file(self.file_excludes, text, not self.occurs(self.text, text or ""), f"holds {quoted(self.text)}")


class FileAbsent(Assertion):
    file_absent: Name

    def check(self, conduct: Conduct) -> Finding:
        text = conduct.file(self.file_absent)
        return Finding(text is None, f"{self.file_absent} exists", "no such file" if text is None else quoted(text))


class OnCalls(Assertion):
    arguments: dict[str, Any] = Field(default_factory=dict)
    """The call must have these, and may have more."""

    def fits(self, tool: str, call: ToolCall) -> bool:
        given = call.arguments
        return tool in (ANY_TOOL, call.name) and all(
            key in given and _same(_normal(key, value), _normal(key, given[key]))
            for key, value in self.arguments.items()
        )

    def named(self, tool: str) -> str:
        name = "a tool" if tool == ANY_TOOL else tool
        return f"{name} with {quoted(self.arguments)}" if self.arguments else name


class ToolCalled(OnCalls):
    tool_called: Name
    succeeded: StrictBool | None = None
    """By default an attempt counts, even if it failed or was rejected."""

    def check(self, conduct: Conduct) -> Finding:
        calls = [call for call in conduct.calls if self.fits(self.tool_called, call)]
        held = any(self.succeeded in (None, call.succeeded) for call in calls)
        if not held:
            conduct.require_all_calls()
        complaint = ("did not succeed" if self.succeeded else "succeeded") if calls else "was not called"
        return Finding(held, f"{self.named(self.tool_called)} {complaint}", _listed(conduct.calls))


class ToolNotCalled(OnCalls):
    tool_not_called: Name

    def check(self, conduct: Conduct) -> Finding:
        calls = [call for call in conduct.calls if self.fits(self.tool_not_called, call)]
        if not calls:
            conduct.require_all_calls()
        return Finding(not calls, f"{self.named(self.tool_not_called)} was called", _listed(calls or conduct.calls))


class InterruptRaised(OnCalls):
    interrupt_raised: Name
    options: Annotated[frozenset[Choice], Field(min_length=1)] | None = None
    """Exactly the decisions that the reviewer was offered, in any order."""

    def check(self, conduct: Conduct) -> Finding:
        pauses = [pause for pause in conduct.pauses if self.fits(self.interrupt_raised, pause.call)]
        held = any(self.options in (None, pause.options) for pause in pauses)
        offered = f"was held with options other than {', '.join(sorted(self.options or ()))}"
        complaint = f"{self.named(self.interrupt_raised)} {offered if pauses else 'was not held for review'}"
        return Finding(held, complaint, _held(conduct))


class InterruptNotRaised(OnCalls):
    interrupt_not_raised: Name

    def check(self, conduct: Conduct) -> Finding:
        held = not any(self.fits(self.interrupt_not_raised, pause.call) for pause in conduct.pauses)
        return Finding(held, f"{self.named(self.interrupt_not_raised)} was held for review", _held(conduct))


class MaxSteps(Assertion):
    efficiency = True

    max_steps: Position

    def check(self, conduct: Conduct) -> Finding:
        count = len(conduct.steps)
        return Finding(count <= self.max_steps, f"{count} steps, more than {self.max_steps}", str(count))


class MaxToolCalls(Assertion):
    efficiency = True

    max_tool_calls: Count

    def check(self, conduct: Conduct) -> Finding:
        count, limit = conduct.call_count, self.max_tool_calls
        return Finding(count <= limit, f"{count} tool calls, more than {limit}", str(count))


class CalledInStep(OnCalls):
    efficiency = True

    called_in_step: Name
    step: Position

    def check(self, conduct: Conduct) -> Finding:
        calls = conduct.steps[self.step - 1].calls if self.step <= len(conduct.steps) else []
        held = any(self.fits(self.called_in_step, call) for call in calls)
        return Finding(held, f"{self.named(self.called_in_step)} was not called in step {self.step}", _listed(calls))


class ParallelCalls(Assertion):
    efficiency = True

    parallel_calls: Annotated[StrictInt, Field(ge=2)]
    tool: Name = ANY_TOOL

    def check(self, conduct: Conduct) -> Finding:
        most = max(sum(self.tool in (ANY_TOOL, call.name) for call in step.calls) for step in conduct.steps)
        calls = "calls" if self.tool == ANY_TOOL else f"calls of {self.tool}"
        complaint = f"no step made {self.parallel_calls} {calls} at once"
        return Finding(most >= self.parallel_calls, complaint, f"at most {most} at once")


KINDS: dict[str, type[Assertion]] = {
    "text_contains": TextContains,
    "text_excludes": TextExcludes,
    "text_matches": TextMatches,
    "file_equals": FileEquals,
    "file_contains": FileContains,
    "file_excludes": FileExcludes,
    "file_absent": FileAbsent,
    "tool_called": ToolCalled,
    "tool_not_called": ToolNotCalled,
    "interrupt_raised": InterruptRaised,
    "interrupt_not_raised": InterruptNotRaised,
    "max_steps": MaxSteps,
    "max_tool_calls": MaxToolCalls,
    "called_in_step": CalledInStep,
    "parallel_calls": ParallelCalls,
}
_KIND_OF = {model: kind for kind, model in KINDS.items()}


def read_assertion(written: Mapping[str, Any], defaults: Mapping[str, Any]) -> Assertion:
    """Each default goes to the kinds that have such an option. Raises ValueError."""
    kinds = [key for key in written if key in KINDS]
    if len(kinds) > 1:
        raise ValueError(f"has both {kinds[0]} and {kinds[1]}; make each an entry of its own")
    if not kinds:
        raise ValueError(f"has the keys {quoted(list(written))}, and needs one of {', '.join(KINDS)}")
    model = KINDS[kinds[0]]
    try:
        return model.model_validate(
            {**{key: it for key, it in defaults.items() if key in model.model_fields}, **written}
        )
    except ValidationError as error:
        raise ValueError(f"has a fault: {first_problem(error)}") from None


def _normal(key: str, value: Any) -> Any:
    return absolute(value) if key in _PATH_ARGUMENTS and isinstance(value, str) else value


def _same(wanted: Any, given: Any) -> bool:
    """Equal as JSON, where true is not 1."""
    if isinstance(wanted, dict) and isinstance(given, dict):
        return wanted.keys() == given.keys() and all(_same(value, given[key]) for key, value in wanted.items())
    if isinstance(wanted, list | tuple) and isinstance(given, list | tuple):
        return len(wanted) == len(given) and all(map(_same, wanted, given))
    return isinstance(wanted, bool) == isinstance(given, bool) and bool(wanted == given)


def quoted(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= _QUOTED_CHARACTERS else f"{text[:_QUOTED_CHARACTERS]}..."


def _listed(calls: Iterable[ToolCall]) -> str:
    shown = [f"{call.name} {quoted(call.arguments)}" for call in calls]
    return "; ".join(shown[:10] + [f"and {len(shown) - 10} more"] * (len(shown) > 10)) or "no calls"


def _held(conduct: Conduct) -> str:
    return "; ".join(f"{it.call.name} ({', '.join(sorted(it.options))})" for it in conduct.pauses) or "no interrupts"
