"""To be written."""


def review() -> None:
    raise NotImplementedError
