"""`reprieve simulate`."""


def run() -> None:
    raise NotImplementedError
