"""How statements begin. Many English sentences open with an SQL verb, so the verb alone says too little."""

import re

_NAME = r"""(?:[\w$]{1,128}|"[^"]{1,128}"|`[^`]{1,128}`|\[[^\]]{1,128}\])"""
_PATH = rf"{_NAME}(?:\.{_NAME}){{0,3}}"
_END = r"\s*+(?:;|$|--)"
_OBJECT = (
    r"(?:table|view|index|schema|database|catalog|sequence|function|procedure|macro|trigger|type|role|user|secret"
    r"|extension|system|session|server|rule|policy|domain|owned|publication|subscription|tablespace|statistics)"
)
_KIND = r"(?:or\s++replace|temp|temporary|unique|virtual|materialized|unlogged|persistent|global|local|foreign)"

CHANGE = re.compile(
    rf"""(?:
        (?:insert|replace|merge|upsert)\s++(?:or\s++\w++\s++)?(?:into|overwrite)\b
      | delete\s++from\b
      | update\s++(?:or\s++\w++\s++|only\s++)?{_PATH}\s++(?:(?:as\s++)?{_NAME}\s++)?set\b
      | (?:create|drop|alter|refresh|comment\s++on)\s++(?:{_KIND}\s++){{0,3}}{_OBJECT}\b
      | (?:truncate|lock)\s++table\b
      | copy\s*+(?:\(|from\s++database\b|{_PATH}\s*+(?:\(|(?:to|from)\s++(?:'|std|program)))
      | (?:grant|revoke)\s++(?:all|select|insert|update|delete|usage|execute|create|{_NAME}\s++(?:to|from))\b
      | (?:export|import|attach|detach)\s++database\b
      | (?:attach|install|load|do|vacuum\s++into)\s*+['"$]
      | set\s++(?:session|local|global|variable|role|transaction|time\s++zone|{_PATH}\s*+(?:=|to\b))
      | (?:call|execute)\s++{_PATH}\s*+\(
      | execute\s++immediate\b
      | prepare\s++{_NAME}\s*+(?:\(|as\b|from\b)
      | declare\s++{_NAME}\s++cursor\b
      | explain\s*+(?:\(|(?:analy[sz]e|verbose|query\s++plan|select|with|insert|update|delete|create)\b)
      | (?:start|begin)\s++transaction\b
      | pragma\s++{_PATH}(?:\s*+[=(]|{_END})
      | (?:vacuum|reindex|(?:force\s++)?checkpoint|savepoint|deallocate)(?:\s++{_PATH}){{0,2}}{_END}
      | (?:truncate|use|install|force\s++install|load|detach|reset|discard|analy[sz]e|execute|listen|notify|lock)
        \s++{_PATH}{_END}
      | (?:begin(?:\s++(?:immediate|exclusive))?|commit|rollback|analy[sz]e){_END}
    )""",
    re.IGNORECASE | re.VERBOSE,
)
"""Matches at the start of a statement that is no query."""

QUERY = re.compile(
    rf"""(?:\(\s*+){{0,20}}(?:
        select\b
      | with\s++(?:recursive\s++)?{_NAME}\s*+(?:\([^()]{{0,2000}}\)\s*+)?as\s*+(?:not\s++)?(?:materialized\s*+)?\(
      | (?-i:VALUES|values)\s*+\(
    )""",
    re.IGNORECASE | re.VERBOSE,
)
"""Matches at the start of a query in the standard's forms."""

TERSE_QUERY = re.compile(
    rf"""(?:
        (?:from|table|describe|summarize|show)\s++{_PATH}{_END}
      | from\s++{_PATH}(?:\(|\s++(?:{_NAME}\s++)?(?:select|where|join|limit|(?:order|group)\s++by)\b)
      | (?:un)?pivot\s++{_PATH}\s++on\b
    )""",
    re.IGNORECASE | re.VERBOSE,
)
"""Matches at the start of a query such as DuckDB's `FROM city`."""
