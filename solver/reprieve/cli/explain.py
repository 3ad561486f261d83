"""`reprieve explain`."""


def run() -> None:
    raise NotImplementedError
