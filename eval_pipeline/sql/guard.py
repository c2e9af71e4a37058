"""The first of two guards: by its syntax alone, SQL must be one query without side effects.

The second is the read-only session of each warehouse. What sqlglot cannot parse is checked token by token and then
left to that session, so that a gap in sqlglot's grammar never fails a valid query.
"""

import logging
import re
from collections.abc import Iterator, Sequence

from sqlglot import exp
from sqlglot.errors import SqlglotError

from eval_pipeline.sql.errors import BlockedError, RejectedError
from eval_pipeline.sql.statements import CHANGE
from eval_pipeline.sql.tokens import Token, dialect_named, source, split, tokenize

MAX_SQL_LENGTH = 1_000_000

_QUERY_WORDS = frozenset(
    {"SELECT", "WITH", "VALUES", "TABLE", "FROM", "(", "PIVOT", "UNPIVOT", "PIVOT_WIDER", "PIVOT_LONGER"}
    | {"SHOW", "DESCRIBE", "DESC", "SUMMARIZE"}
)
# No tree holds a write without one of these words, so most queries need no parse.
_WRITE_WORDS = frozenset({"INSERT", "UPDATE", "DELETE", "MERGE", "INTO", "SHARE", "COPY", "CREATE", "DROP", "ALTER"})
_WRITES = (exp.DML, exp.Create, exp.Drop, exp.Alter, exp.Into, exp.Lock)
# Parsing time can double with each level of brackets.
_DEEPEST_PARSE = 16

# Functions that write, keep state, signal other sessions, reach files or the network, or run SQL given as text.
_SIDE_EFFECTS = {
    "sqlite": r"load_extension|readfile|writefile|edit|fsdir|zipfile|fts3_tokenizer",
    "duckdb": r"""
        read_(?:csv|json|ndjson|parquet|text|blob|duckdb|single|xlsx|avro)\w*|parquet_\w+|sniff_csv|glob|getenv
        |(?:sqlite|postgres|mysql|iceberg|delta|arrow|pandas)_(?:scan\w*|attach|query|execute)|python_(?:arrow|map)_\w+
        |query|json_execute_serialized_sql|nextval|setval|setseed|sleep_ms|(?:force_)?checkpoint|write_log
        |(?:en|dis)able_(?:logging|profiling)|truncate_duckdb_logs|duckdb_secrets|which_secret
        |(?:create|destroy|(?:de)?register)_external_resource\w*|(?:add|remove)_grammar_extension""",
    "postgres": r"""
        set_config|setseed|nextval|setval|pg_notify|pg_(?:try_)?advisory_\w+|pg_(?:terminate|cancel)_backend
        |pg_read_\w*file\w*|pg_ls_\w+|pg_stat_file|pg_file_\w+|pg_logdir_ls|pg_(?:hba_file_rules|ident_file_mappings)
        |lo_(?:import|export|creat|create|unlink|put|from_bytea|truncate\d*)|lowrite|dblink\w*|postgres_fdw_disconnect\w*
        |query_to_xml\w*|ts_stat|ts_rewrite|http(?:_(?:get|post|put|patch|delete|head))?
        |pg_(?:reload_conf|rotate_logfile\w*|promote|switch_wal|nextoid|prewarm|export_snapshot|import_system_collations)
        |pg_(?:create|copy|drop|logical|replication|backup|start|stop|log)_\w+|pg_wal_replay_\w+|pg_stat_\w*reset\w*
        |brin_\w*summarize_\w+|gin_clean_pending_list|heap_force_\w+|pg_truncate_visibility_map""",
    # Trino's scalar functions are pure. Its table functions are checked by an allow list.
    "trino": r"(?!)",
}
_DENIED = {dialect: re.compile(names, re.VERBOSE) for dialect, names in _SIDE_EFFECTS.items()}
# A short SELECT that has none of these anywhere, even inside a string or a longer name, needs no closer look.
_SUSPECT = {
    dialect: re.compile(";|&|table|" + "|".join(_WRITE_WORDS).lower() + "|" + names, re.VERBOSE)
    for dialect, names in _SIDE_EFFECTS.items()
}
_SELECT, _SHORT = re.compile(r"\s*select\s", re.IGNORECASE), 2000
_PURE_TABLE_FUNCTIONS = frozenset({"sequence", "exclude_columns", "table_changes"})
_LEADING_WORD = re.compile(r"\s*+(\w+|\(|--|/\*)")

# sqlglot warns of every statement that it keeps as an opaque command.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


def check(sql: str, dialect: str) -> str:
    """Returns the query as written, less its closing semicolon, which Trino would reject.

    Raises `BlockedError` for SQL that must not run, and `RejectedError` for text that is no SQL.
    """
    if len(sql) > MAX_SQL_LENGTH:
        raise RejectedError(f"The SQL has {len(sql):,} characters; the limit is {MAX_SQL_LENGTH:,}.")
    # A driver written in C would run only the text before a NUL.
    if "\0" in sql or not (sql.isascii() or sql.encode(errors="replace").decode() == sql):
        raise RejectedError("The SQL holds a NUL or an unpaired surrogate.")
    sql = sql.removeprefix("\ufeff")
    if len(sql) < _SHORT:
        bare = sql.rstrip().removesuffix(";")
        if _SELECT.match(bare) and not _SUSPECT[dialect].search(bare.lower()):
            return bare
    tokens = tokenize(sql, dialect)
    if tokens is None:
        _check_raw_text(sql, dialect)
        return sql
    statements = list(split(tokens, ";"))
    others = [statement for statement in statements if statement[0].word not in _QUERY_WORDS]
    for statement in others:
        if CHANGE.match(sql, statement[0].start) or CHANGE.match(_without_comments(sql, statement)):
            raise BlockedError(f"Only a query may run, and this holds {statement[0].word} as a statement.")
    if others or not statements:
        raise RejectedError(f"Syntax error: {_opening(sql, others)} does not begin a query.")
    if len(statements) > 1:
        raise BlockedError(f"Only one statement may run, and this holds {len(statements)}.")
    query = statements[0]
    _check_query(sql, query, dialect)
    start = 0 if query[0] is tokens[0] else query[0].start
    return sql[start:] if query[-1] is tokens[-1] else sql[start : tokens[tokens.index(query[-1]) + 1].start]


def parse(sql: str, tokens: Sequence[Token], dialect: str) -> exp.Expr | None:
    """The syntax tree of the first statement, or None where sqlglot cannot make one."""
    if max((token.depth for token in tokens), default=0) > _DEEPEST_PARSE:
        return None
    try:
        return next((tree for tree in dialect_named(dialect).parse(sql) if tree), None)
    # sqlglot's function builders index their arguments unchecked.
    except (SqlglotError, RecursionError, LookupError, ValueError, TypeError, AttributeError):
        return None


def _opening(sql: str, statements: Sequence[Sequence[Token]]) -> str:
    return repr(source(sql, statements[0][:1])[:40]) if statements else "an empty text"


def _without_comments(sql: str, statement: Sequence[Token]) -> str:
    return " ".join(sql[token.start : token.stop] for token in statement[:40]).replace(" . ", ".")


def _check_query(sql: str, tokens: Sequence[Token], dialect: str) -> None:
    calls = list(_denied_calls(tokens, dialect))
    if not calls and not any(token.word in _WRITE_WORDS for token in tokens):
        return
    if tree := parse(sql, tokens, dialect):
        if write := tree.find(*_WRITES):
            what = "a row lock" if isinstance(write, exp.Lock) else write.key.upper()
            raise BlockedError(f"Only a read-only query may run, and this holds {what}.")
        # `WITH query(a) AS ...` looks like a call.
        aliases = {alias.this.meta.get("start") for alias in tree.find_all(exp.TableAlias) if alias.this}
        calls = [call for call in calls if call.start not in aliases]
    if calls:
        raise BlockedError(f"{calls[0].name}() has side effects or reaches outside the database.")


def _denied_calls(tokens: Sequence[Token], dialect: str) -> Iterator[Token]:
    denied = _DENIED[dialect].fullmatch
    for index, token in enumerate(tokens[:-1]):
        following = tokens[index + 1]
        if token.word == "TABLE" and following.word == "(" and dialect == "trino":
            yield from _table_function(tokens, index + 2)
        elif following.word == "(" and denied(token.name):
            # `name GLOB ('a*')` is an operator.
            if token.word != "GLOB" or tokens[index - 1].word in ("FROM", "JOIN", ",", "."):
                yield token
        # PostgreSQL reads `(x).f` and `alias.f` as `f(x)`, but a column may well be named `nextval`.
        elif token.word == "." and dialect == "postgres" and denied(following.name):
            plain_column = tokens[index - 1].word != ")" and not following.name.startswith(("pg_", "dblink"))
            if not plain_column:
                yield following


def _table_function(tokens: Sequence[Token], index: int) -> Iterator[Token]:
    """A connector's table function, such as `system.query`, hands its text to another database unread."""
    while index + 2 < len(tokens) and tokens[index + 1].word == ".":
        index += 2
    if index + 1 < len(tokens) and tokens[index + 1].word == "(":
        name = tokens[index]
        if name.name not in _PURE_TABLE_FUNCTIONS and name.word not in _QUERY_WORDS:
            yield name


def _check_raw_text(sql: str, dialect: str) -> None:
    """Text without tokens is nearly always broken, but SQLite does accept a comment that is never closed."""
    if CHANGE.match(sql.lstrip()):
        raise BlockedError("Only a query may run.")
    first = _LEADING_WORD.match(sql)
    if not first or first[1].upper() not in _QUERY_WORDS | {"--", "/*"}:
        raise RejectedError("Syntax error: the text does not begin a query.")
    # The embedded databases refuse every side effect by themselves. The servers do not.
    if dialect in ("postgres", "trino"):
        raise RejectedError("Syntax error: a string, name or comment is never closed.")
