"""`reprieve tree`."""


def run() -> None:
    raise NotImplementedError
