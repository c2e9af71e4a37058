"""To be written."""


def export() -> None:
    raise NotImplementedError


def import_() -> None:
    raise NotImplementedError


def compare() -> None:
    raise NotImplementedError
