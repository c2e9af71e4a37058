"""Streams the rows of an export file."""

import codecs
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from eval_pipeline.files.records import Record, parse_json, read_csv, read_records
from eval_pipeline.model.errors import InputError
from eval_pipeline.tracking.traces.rows import Item, read_row
from eval_pipeline.tracking.traces.trace import Span

MAX_RECORD_CHARACTERS = 256 * 1024**2
_SAMPLE_BYTES = 1024**2
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv")


def export_files(place: Path) -> list[Path]:
    """A file, or the exports below a folder."""
    if not place.is_dir():
        return [place]
    found = (it for it in place.rglob("*") if it.suffix.lower() in _SUFFIXES and it.is_file())
    return sorted(it for it in found if not any(part.startswith(".") for part in it.relative_to(place).parts))


def read_export(path: Path) -> Iterator[Span | Item]:
    for place, record in read_records(path, "id") if path.suffix.lower() in (".parquet", ".xlsx") else _records(path):
        try:
            yield from read_row(record, f"{path}, {place}")
        except RecursionError:
            raise InputError(f"{path}, {place}: is nested too deeply") from None


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """For files that may be too large to decode at once."""
    import chardet

    try:
        with path.open("rb") as raw:
            guess = chardet.detect(raw.read(_SAMPLE_BYTES), encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"]
        # The sample is not the whole file, and UTF-8 begins as ASCII.
        with path.open(encoding="utf-8" if guess in (None, "ascii") else guess, newline="") as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or 'it is not a plain file'}") from None
    except UnicodeError:
        raise InputError(f"{path}: is not text; save it as UTF-8") from None


def _records(path: Path) -> Iterator[Record]:
    with open_text(path) as file:
        opening = file.read(4096).lstrip()[:1]
        file.seek(0)
        if path.suffix.lower() in (".csv", ".tsv"):
            yield from read_csv(file, path, "id")
        elif opening == "[":
            yield from _array(path, file.encoding)
        else:
            yield from _objects(file, path)


def _array(path: Path, encoding: str) -> Iterator[Record]:
    import ijson

    number = 0
    with path.open("rb") as raw:
        try:
            items = ijson.items(
                codecs.EncodedFile(raw, "utf-8", encoding), "item", multiple_values=True, use_float=True
            )
            for number, item in enumerate(items, 1):
                yield f"item {number}", item
        except ijson.JSONError as error:
            raise InputError(f"{path}, item {number + 1}: is not valid JSON: {str(error).splitlines()[0]}") from None


def _objects(file: TextIO, path: Path) -> Iterator[Record]:
    """One on each line, or a single one over many lines. The name does not tell: both are saved as .json."""
    number, begun = 0, False
    while line := file.readline(MAX_RECORD_CHARACTERS + 1):
        number += 1
        if line.isspace():
            continue
        if not begun and not _is_whole(line):
            line += file.read(MAX_RECORD_CHARACTERS + 1)
        if len(line) > MAX_RECORD_CHARACTERS:
            limit = f"{MAX_RECORD_CHARACTERS // 1024**2} MB"
            raise InputError(f"{path}, line {number}: one object is larger than the limit of {limit}; export as JSONL")
        begun = True
        yield f"line {number}", parse_json(line.rstrip(), path, number)


def _is_whole(line: str) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True
