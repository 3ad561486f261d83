"""YuniKorn settles ties by goroutine timing and map order, so its answer varies between runs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Ties:
    """Who wins a tie. What this leaves open goes by node name, the newer pod, and its key."""

    node: str | None = None
    pods: frozenset[str] = frozenset()
