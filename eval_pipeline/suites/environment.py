"""Fills `${NAME}` in a suite, and keeps a copy of it that is safe to store."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from eval_pipeline.model.digest import digest
from eval_pipeline.model.secrets import MASK, SECRET_NAME, remember

Keys = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_SECRET_HEADER = re.compile(r"(?i)auth|key|token|secret|cookie|sig|pass|session")
_LIKE_A_KEY = re.compile(r"(?=[A-Za-z0-9]{16})(?:[A-Za-z]*\d){4}")
_IN_URL = re.compile(
    r"://[^/:@\s]*:([^/\s]+)@|[?&](?:[\w-]*(?i:key|token|secret|password|signature)|code|sig)=([^&\s]+)"
    r"|\b(?i:password|pwd)=([^\s;&]+)"
)


@dataclass
class Expansion:
    """A variable that is not set is only an error once its part of the suite is needed: a report needs no key."""

    unset: dict[Keys, str] = field(default_factory=dict)

    def expand(self, value: Any, keys: Keys = ()) -> tuple[Any, Any]:
        """The value with its variables filled, and the same with its secrets masked."""
        if keys[:1] == ("dataset",) and keys[-1] == "cases":
            return value, None  # A case is data, and may well be about a shell's ${VARIABLES}.
        if isinstance(value, dict):
            pairs = {key: self.expand(item, (*keys, key)) for key, item in value.items()}
            return {key: pair[0] for key, pair in pairs.items()}, {key: pair[1] for key, pair in pairs.items()}
        if isinstance(value, list):
            items = [self.expand(item, (*keys, index)) for index, item in enumerate(value)]
            return [item[0] for item in items], [item[1] for item in items]
        return self._text(value, keys) if isinstance(value, str) else (value, value)

    def _text(self, text: str, keys: Keys) -> tuple[str, str]:
        def fill(found: re.Match[str], *, masked: bool) -> str:
            escaped, name, default = found.groups()
            if escaped:
                return found[0][1:]
            value = os.environ.get(name) or (os.environ.get(name) if default is None else default)
            if value is None:
                self.unset[keys] = name
                return MASK
            if SECRET_NAME.search(name) or ("headers" in keys and _SECRET_HEADER.search(f"{keys[-1]} {name}")):
                remember(value)
                return MASK if masked else value
            if "headers" in keys or "env" in keys:
                # It may be a key, or a catalog that right SQL names and that makes this another engine.
                remember(value, certain=bool(_LIKE_A_KEY.search(value)))
                return f"{MASK}{digest(value.encode())[:6]}" if masked else value
            return value

        filled = _VARIABLE.sub(lambda found: fill(found, masked=False), text)
        public = _VARIABLE.sub(lambda found: fill(found, masked=True), text)
        # An engine's `answer` maps fields such as `input_tokens` to places in a reply, and holds no secret.
        if keys and SECRET_NAME.search(str(keys[-1])) and "answer" not in keys:
            remember(filled)
            remember(filled.removeprefix("Bearer ").removeprefix("Basic "))
            return filled, MASK
        for found in _IN_URL.finditer(filled):
            remember(secret := found[found.lastindex or 0])
            remember(unquote(secret))
        return filled, _IN_URL.sub(_mask_group, public)


def _mask_group(found: re.Match[str]) -> str:
    start, end = found.span(found.lastindex or 0)
    return found.string[found.start() : start] + MASK + found.string[end : found.end()]


def remember_environment() -> None:
    """An agent's own SDK reads keys that no suite names, and may quote them in an error."""
    for name, value in os.environ.items():
        if len(value) >= 8 and SECRET_NAME.search(name):
            remember(value)
