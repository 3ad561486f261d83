"""The objects of a live cluster."""

from collections.abc import Iterator
from typing import Any


def read_live(kubeconfig: str | None, context: str | None) -> Iterator[tuple[str, Any]]:
    """Yield each object that a decision needs, after a word on where it came from."""
    raise NotImplementedError
