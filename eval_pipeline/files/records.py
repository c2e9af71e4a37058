"""A file of records, whichever way it was saved: JSON, JSONL, YAML, CSV, xlsx or Parquet."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TextIO
from zipfile import ZipFile

from eval_pipeline.files.text import MAX_FILE_BYTES, WrittenFloat, read_bytes, read_text
from eval_pipeline.files.yaml_document import parse_yaml
from eval_pipeline.model.errors import InputError

Record = tuple[str, Any]
"""Where a record stands in its file, such as `line 7`, and the record."""

_HEADER_SEARCH_ROWS = 50
_SEVERAL_LINES = re.compile(r"\s*+\{[^\r\n]*\}\s*?[\r\n]\s*+\{")
_NO_DOCUMENT = re.compile(r"\s*+(?!\[|\{\s*?[\r\n])")
_JSON = json.JSONDecoder(parse_float=WrittenFloat)


@lru_cache(maxsize=1024)
def field_name(heading: str) -> str:
    """`Gold SQL`, `gold-sql` and `goldSql` all name `gold_sql`."""
    return re.sub(r"[\s_-]+|(?<=[a-z])(?=[A-Z])", "_", heading.strip()).lower()


def typed_number(text: str, *, whole: bool) -> str | None:
    """A number as spreadsheets write it, in the form that Python reads. What is ambiguous is left to be refused."""
    text = text.strip()
    if text.lower() in ("nan", "na", "n/a", "#n/a", "null", "none", "-"):
        return None
    if whole:
        return re.sub(r"\D", "", text) if re.fullmatch(r"[1-9]\d{0,2}([,.'\s])\d{3}(\1\d{3})*", text) else text
    return text.replace(",", ".") if re.fullmatch(r"(?![1-9]\d{0,2},\d{3}$)\d+,\d+", text) else text


def read_records(path: Path, key_field: str, text_fields: Collection[str] = ()) -> Iterator[Record]:
    """Yields the records of a file. In a table, the header is the first row that names `key_field`."""
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: the file name must end in one of {', '.join(_READERS)}")
    return reader(path, key_field, text_fields)


def parse_json(text: str, source: object, first_line: int = 1) -> Any:
    try:
        return _JSON.decode(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{source}, {place}: is not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{source}, line {first_line}: is nested too deeply, or holds too long a number") from None


def _json(path: Path, key_field: str, text_fields: Collection[str]) -> Iterator[Record]:
    """One document, or one on each line. Tools write both under either extension."""
    text = read_text(path)
    if not (_SEVERAL_LINES if path.suffix.lower() == ".json" else _NO_DOCUMENT).match(text):
        yield from _items(parse_json(text, path), path, key_field, lambda keys: f"item {keys[-1]!r}")
        return
    # Only CR and LF end a line: str.splitlines would also cut at separators that JSON strings may hold.
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.isspace():
            yield f"line {number}", parse_json(line.rstrip(), path, number)


def _yaml(path: Path, key_field: str, text_fields: Collection[str]) -> Iterator[Record]:
    document = parse_yaml(read_text(path), path, text_fields)
    return _items(document.value or [], path, key_field, lambda keys: f"line {document.line(keys)}")


def _items(document: Any, path: Path, key_field: str, place: Callable[[list[Any]], str]) -> Iterator[Record]:
    """The records are a list, the only list of a mapping, or a mapping from id to record."""
    keys: list[Any] = []
    if isinstance(document, dict):
        lists = [key for key, value in document.items() if isinstance(value, list)]
        if field_name(key_field) in map(field_name, document):
            document = [document]
        elif len(lists) == 1:
            keys, document = lists, document[lists[0]]
        else:
            for key, value in document.items():
                yield place([key]), {"id": key, **(value if isinstance(value, dict) else {"text": value})}
            return
    if not isinstance(document, list):
        raise InputError(f"{path}: must hold a list of records")
    for index, item in enumerate(document):
        yield place([*keys, index]), item


def _csv(path: Path, key_field: str, text_fields: Collection[str]) -> Iterator[Record]:
    return read_csv(io.StringIO(read_text(path), newline=""), path, key_field)


def read_csv(file: TextIO, path: Path, key_field: str) -> Iterator[Record]:
    """`file` is seekable, and was opened with newline=""."""
    csv.field_size_limit(MAX_FILE_BYTES)

    def rows(delimiter: str, *, strict: bool) -> Iterator[tuple[str, list[str]]]:
        file.seek(0)
        reader = csv.reader(file, delimiter=delimiter, strict=strict, skipinitialspace=True)
        line = 1
        try:
            for row in reader:
                yield f"line {line}", row
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{path}, line {line}: a quote is misplaced or never closed ({error})") from None

    # SQL is full of commas and semicolons, so counting them misleads. The separator is the one that yields a header.
    for delimiter in ",;\t|":
        if any(_is_header(row, key_field) for _, row in islice(rows(delimiter, strict=False), _HEADER_SEARCH_ROWS)):
            break
    return _table(rows(delimiter, strict=True), path, key_field)


def _xlsx(path: Path, key_field: str, text_fields: Collection[str]) -> Iterator[Record]:
    import openpyxl

    data = read_bytes(path)
    try:
        _require_room(sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist()))
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = {sheet.title: [[_cell_text(cell) for cell in row] for row in sheet.iter_rows()] for sheet in book}
    except Exception as error:
        raise InputError(f"{path}: is not a readable workbook ({error})") from None
    tables = [
        name for name, rows in sheets.items() if any(_is_header(row, key_field) for row in rows[:_HEADER_SEARCH_ROWS])
    ]
    for name in tables or list(sheets)[:1]:
        numbered = ((f"sheet {name}, row {number}", row) for number, row in enumerate(sheets[name], 1))
        yield from _table(numbered, path, key_field)


def _cell_text(cell: Any) -> str:
    """What the cell shows, as far as ids and expected answers go: `007` and `1.10` are formatted numbers."""
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and re.fullmatch(r"0+(\.0+)?", shown := cell.number_format):
        return f"{value:0{len(shown)}.{len(shown.partition('.')[2])}f}"
    if value is not None and cell.is_date:
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _parquet(path: Path, key_field: str, text_fields: Collection[str]) -> Iterator[Record]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(read_bytes(path)))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        # Repeated values take next to no room in the file, and some in memory.
        _require_room(sum(group.total_byte_size + 100 * group.num_rows for group in groups))
        rows = file.read().to_pylist(maps_as_pydicts="strict")
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise InputError(f"{path}: is not a readable Parquet file ({error})") from None
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _require_room(unpacked_bytes: int) -> None:
    if unpacked_bytes > MAX_FILE_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_FILE_BYTES // 1024**2:,} MB")


def _is_header(row: Sequence[str], key_field: str) -> bool:
    return field_name(key_field) in (field_name(cell) for cell in row if len(cell) < 200)


def _table(rows: Iterable[tuple[str, list[str]]], path: Path, key_field: str) -> Iterator[Record]:
    rows = iter(rows)
    for place, row in islice(rows, _HEADER_SEARCH_ROWS):  # noqa: B007
        if _is_header(row, key_field):
            header = [cell.strip() for cell in row]
            break
    else:
        raise InputError(f"{path}: none of the first {_HEADER_SEARCH_ROWS} rows is a header that names '{key_field}'")
    names = [field_name(heading) for heading in header if heading]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"{path}, {place}: two columns are named '{twice}'")
    for place, row in rows:
        if any(cell.strip() for cell in row[len(header) :]):
            raise InputError(f"{path}, {place}: has more cells than the header; quote text that holds the separator")
        record = {name: cell for name, cell in zip(header, row, strict=False) if name and cell.strip()}
        if record and row[: len(header)] != header:
            yield place, record


_READERS: dict[str, Callable[[Path, str, Collection[str]], Iterator[Record]]] = {
    ".jsonl": _json,
    ".ndjson": _json,
    ".json": _json,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".csv": _csv,
    ".tsv": _csv,
    ".xlsx": _xlsx,
    ".parquet": _parquet,
}
