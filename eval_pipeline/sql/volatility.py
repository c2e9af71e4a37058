"""Whether a query's result depends on more than the data: on the clock, or on chance."""

import re
from collections.abc import Sequence
from itertools import takewhile

from eval_pipeline.sql.tokens import Token, split, tokenize

_CLOCK_WORDS = frozenset({"CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "LOCALTIME", "LOCALTIMESTAMP"})
_CLOCK_CALLS = frozenset(
    {"NOW", "TODAY", "TIMEOFDAY", "CLOCK_TIMESTAMP", "STATEMENT_TIMESTAMP", "TRANSACTION_TIMESTAMP"}
    | {"GET_CURRENT_TIME", "GET_CURRENT_TIMESTAMP", "CURRENT_LOCALTIME", "CURRENT_LOCALTIMESTAMP"}
)
# These read the clock when given just so many arguments: `age(born)`, and SQLite's `date()` and `strftime('%Y')`.
_CLOCK_ARITY = {"AGE": 1, "STRFTIME": 1, "DATE": 0, "TIME": 0, "DATETIME": 0, "JULIANDAY": 0, "UNIXEPOCH": 0}
_CLOCK_TEXT = {"sqlite": ("now",), "postgres": ("now", "today", "tomorrow", "yesterday")}
_CHANCE_CALLS = frozenset(
    {"RANDOM", "RAND", "RANDOMBLOB", "RANDOM_NORMAL", "SHUFFLE", "UUID", "UUIDV4", "UUIDV7", "GEN_RANDOM_UUID"}
)
_MAY_MATTER = re.compile(
    r"current_|local|now|today|morrow|yester|time|date|julian|epoch|age\s*\(|rand|shuffle|uuid|sample", re.IGNORECASE
)


def depends_on(sql: str, dialect: str) -> set[str]:
    """Any of `clock` and `chance`. Views and user-defined functions are not looked into."""
    tokens = (tokenize(sql, dialect) or []) if _MAY_MATTER.search(sql) else []
    words = [token.word for token in tokens] + [""]
    quotes = ("'", '"') if dialect == "sqlite" else ("'",)
    found = set()
    for index, token in enumerate(tokens):
        called = words[index + 1] == "("
        keyword = token.word in _CLOCK_WORDS and words[index - 1] not in (".", "AS")
        literal = token.word in quotes and token.text.lower() in _CLOCK_TEXT.get(dialect, ())
        if keyword or literal or (called and _reads_clock(tokens, index)):
            found.add("clock")
        sampled = token.word == "TABLESAMPLE" or words[index : index + 2] == ["USING", "SAMPLE"]
        if sampled or (called and token.word in _CHANCE_CALLS):
            found.add("chance")
    return found


def _reads_clock(tokens: Sequence[Token], call: int) -> bool:
    name = tokens[call]
    if name.word not in _CLOCK_ARITY:
        return name.word in _CLOCK_CALLS
    arguments = list(takewhile(lambda token: token.depth > name.depth, tokens[call + 2 :]))
    return len(list(split(arguments, ","))) == _CLOCK_ARITY[name.word]
