def delay(attempt):
    """The seconds to wait after a failed attempt. Attempts count from 1."""
    return 2 ** (attempt - 1)
