"""Answers that were given earlier, read from a file."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, ValidationError

from eval_pipeline.engines.base import Engine
from eval_pipeline.engines.replies import CONTENT, completed
from eval_pipeline.files.problems import first_problem
from eval_pipeline.files.records import Record, field_name, parse_json, read_records, typed_number
from eval_pipeline.files.text import read_text
from eval_pipeline.model.answer import Answer
from eval_pipeline.model.attempt import Attempt
from eval_pipeline.model.case import Case, Name
from eval_pipeline.model.errors import InputError
from eval_pipeline.model.score import Status
from eval_pipeline.model.settings import SuitePath

_BIRD_SEPARATOR = "\t----- bird -----\t"
_FIGURES = {"latency_seconds": False, "cost": False, "input_tokens": True, "output_tokens": True, "tool_calls": True}
_CONTENT = CONTENT | {"failure"}
_STRUCTURED = ("rows", "columns", "messages", "files")


class _Line(Answer):
    id: Name
    repeat: NonNegativeInt | None = None
    latency_seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    failure: Literal["error", "timeout", "no_answer", "unavailable"] | None = None
    failure_reason: str = ""


_LINE_FIELDS = frozenset(_Line.model_fields)
_ANSWER_FIELDS = frozenset(Answer.model_fields)


class RecordedEngine(Engine):
    """Replays answers from a file, and calls nothing."""

    type: Literal["recorded"]
    path: SuitePath | None = None
    """Records with the case's `id`, or a .sql or .txt file with one query per line in the dataset's order.
    Without it, each case brings its own `answer`, as cases made from traces do."""

    def sources(self, folder: Path) -> list[Path]:
        return [self.path] if self.path else []

    def attempts(self, name: str, dataset: Sequence[Case], repeats: int) -> list[Attempt]:
        """One for each case and repeat. A record with no `repeat` serves all repeats of its case."""
        lines = self._lines(dataset)
        if all(repeat is not None and repeat > 0 for _, repeat in lines):
            raise InputError(f"{self.path}: has no answer with `repeat` 0; repeats are numbered from 0")
        attempts = []
        for case in dataset:
            for repeat in range(repeats):
                attempt = Attempt(name, case.id, repeat)
                attempts.append(attempt)
                if (line := lines.get((case.id, repeat)) or lines.get((case.id, None))) is None:
                    attempt.fail(Status.NO_ANSWER, "no answer was recorded for this case")
                    continue
                attempt.latency_seconds = line.latency_seconds
                if line.failure:
                    attempt.fail(Status(line.failure), line.failure_reason)
                else:
                    given = line.model_fields_set & _ANSWER_FIELDS
                    attempt.record(completed(Answer.model_construct(**{key: getattr(line, key) for key in given})))
        return attempts

    def _lines(self, dataset: Sequence[Case]) -> dict[tuple[str, int | None], _Line]:
        if self.path is None:
            return _own_answers(dataset)
        plain = self.path.suffix.lower() in (".sql", ".txt")
        known = {case.id for case in dataset}
        lines: dict[tuple[str, int | None], _Line] = {}
        places: dict[tuple[str, int | None], str] = {}
        for place, record in _queries(self.path, dataset) if plain else read_records(self.path, "id", ("id", "text")):
            line = _read_line(record, f"{self.path}, {place}")
            key = line.id, line.repeat
            if line.id not in known:
                raise InputError(f"{self.path}, {place}: answers the case '{line.id}', which the dataset does not have")
            if key in lines:
                raise InputError(f"{self.path}, {place}: duplicate id '{line.id}', already answered at {places[key]}")
            lines[key], places[key] = line, place
        if all(line.model_fields_set.isdisjoint(_CONTENT) and not line.metadata for line in lines.values()):
            raise InputError(f"{self.path}: holds no answers; each record needs its `sql`, `text` or `rows`")
        return lines


def _queries(path: Path, dataset: Sequence[Case]) -> Iterator[Record]:
    queries = [line.strip() for line in io.StringIO(read_text(path), newline=None)]
    while len(queries) > len(dataset) and not queries[-1]:
        queries.pop()
    # A blank line is a missing answer, unless the queries alone already make one for each case.
    if len(filled := list(filter(None, queries))) == len(dataset):
        queries = filled
    if len(queries) != len(dataset):
        raise InputError(
            f"{path}: has {len(queries):,} lines for {len(dataset):,} cases; "
            "it needs one query on each line, in the dataset's order"
        )
    for number, (case, query) in enumerate(zip(dataset, queries, strict=True), 1):
        yield f"line {number}", {"id": case.id, "sql": query.removesuffix(f"\t{case.database}") or None}


def _own_answers(dataset: Sequence[Case]) -> dict[tuple[str, int | None], _Line]:
    lines: dict[tuple[str, int | None], _Line] = {}
    for case in dataset:
        if (answer := case.metadata.get("answer")) is not None:
            record = answer if isinstance(answer, dict) else {"text": answer}
            lines[case.id, None] = _read_line({**record, "id": case.id}, f"case '{case.id}', answer")
    if not lines:
        raise InputError("a recorded engine has no `path`, and no case of the dataset has an `answer`")
    return lines


def _read_line(record: Any, where: str) -> _Line:
    if not isinstance(record, dict):
        raise InputError(f"{where}: must be a mapping with the case's id")
    fields = {name: value for key, value in record.items() if (name := field_name(key)) in _LINE_FIELDS}
    for name in ("id", "text"):
        if isinstance(fields.get(name), float):
            fields[name] = str(fields[name])
    if not isinstance(fields.get("metadata"), dict):
        fields.pop("metadata", None)
    for name, whole in _FIGURES.items():
        if isinstance(value := fields.get(name), str | float):
            fields[name] = typed_number(str(value), whole=whole and isinstance(value, str))
    for name in _STRUCTURED:
        if isinstance(fields.get(name), str):
            fields[name] = parse_json(fields[name], f"{where}, {name}")
    if isinstance(text := fields.get("text"), str) and _BIRD_SEPARATOR in text:
        fields["sql"] = fields.pop("text").partition(_BIRD_SEPARATOR)[0]
    try:
        return _Line.model_validate(fields)
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error)}") from None
