"""`reprieve record`."""


def run() -> None:
    raise NotImplementedError
