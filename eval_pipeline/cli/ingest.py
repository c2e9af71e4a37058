"""To be written."""


def ingest() -> None:
    raise NotImplementedError
