"""`reprieve serve`."""


def run() -> None:
    raise NotImplementedError
