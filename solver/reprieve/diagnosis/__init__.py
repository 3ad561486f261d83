"""Why a workload waits, and what would start it."""


def explain() -> None:
    raise NotImplementedError
