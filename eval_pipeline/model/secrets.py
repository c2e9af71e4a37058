"""Keeps credentials out of messages, reports and the store."""

import json
import re
from urllib.parse import quote, quote_plus

MASK = "***"
# A bare "key" counts only in capitals, as in LANGFUSE_PUBLIC_KEY: a parameter named sort_key is no secret.
SECRET_NAME = re.compile(
    r"_KEY$|_PWD$|(?:^|_|PG)PASS$|(?:^|_)PAT$|(?:^|_)TOKEN_(?!LIMIT|BUDGET|COUNT)|API_?KEY_"
    r"|(?i:api.?key$|token$|jwt$|cookie$|webhook(?:_url)?$|secret|password|passwd|credential|authorization)"
)

_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)[^/\s]+@")
_PLAIN_WORD = re.compile(r"[A-Za-z_]{1,19}|.{1,7}|\d{1,11}")
_known: list[str] = []
_doubtful: set[str] = set()


def remember(secret: str, *, certain: bool = True) -> None:
    """Masks this value from now on, also in its URL-encoded forms. If not `certain`, in messages only."""
    if not certain and secret not in _known:
        _doubtful.update((secret, quote(secret, safe=""), quote_plus(secret)))
    elif certain:
        _doubtful.discard(secret)
    if len(secret) >= 4 and secret not in _known:
        forms = {secret, quote(secret, safe=""), quote_plus(secret), json.dumps(secret, ensure_ascii=False)[1:-1]}
        _known[:] = sorted({*_known, *forms}, key=len, reverse=True)


def redact(message: str) -> str:
    """Masks every known secret, and the password of any URL."""
    for secret in _known:
        message = message.replace(secret, MASK)
    return _URL_PASSWORD.sub(rf"\1{MASK}@", message) if "://" in message else message


def redact_content(content: str) -> str:
    """Masks secrets in text that is scored or compared.

    A password such as `analytics` is left alone here: masking it would rewrite right SQL into wrong SQL.
    """
    for secret in _known:
        if secret in content and secret not in _doubtful and not _PLAIN_WORD.fullmatch(secret):
            content = content.replace(secret, MASK)
    return content
