"""Cursor paging with the quirks that the services document."""

import base64


def page_of(rows, cursor, limit, quirks):
    """The rows and the next cursor. With `quirks`, pages are short, every third is empty, and rows repeat."""
    position, number = map(int, base64.urlsafe_b64decode(cursor).split()) if cursor else (0, 0)
    size = limit if not quirks else 0 if number % 3 == 1 else min(limit, 3)
    end = position + size
    repeated = rows[max(position - 1, 0) : position] if quirks and size else []
    following = base64.urlsafe_b64encode(f"{end} {number + 1}".encode()).decode() if end < len(rows) else None
    return repeated + rows[position:end], following
