"""To be written."""


def publish() -> None:
    raise NotImplementedError
