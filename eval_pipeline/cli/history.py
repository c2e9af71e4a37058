"""To be written."""


def history() -> None:
    raise NotImplementedError


def show() -> None:
    raise NotImplementedError
