"""This module lets a caller settle the ties that YuniKorn leaves to goroutine timing and map order."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Ties:
    """This says which node and pods win a tie. Other ties go by node name, the newer pod, and its key."""

    node: str | None = None
    pods: frozenset[str] = frozenset()
