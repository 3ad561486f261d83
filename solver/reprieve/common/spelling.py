"""Finds the known names that a misspelt one may have meant, and words the question."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

_MOST_CHARACTERS = 300
"""Bounds the part of a name that is compared, since the time grows with its square."""
_MOST_NAMES = 5000
"""Bounds the known names that are compared, so that an error in a large cluster comes quickly."""


def near_names(name: str, known: Iterable[str], most: int = 1, likeness: float = 0.6) -> list[str]:
    """Return the likest names first, whatever their case. `likeness` runs from 0 to 1."""
    others = islice((each for each in known if each != name), _MOST_NAMES)
    lowered = {each.lower(): each for each in others}
    found = get_close_matches(name[:_MOST_CHARACTERS].lower(), lowered, most, likeness)
    return [lowered[each] for each in found]


def completions(part: str, known: Iterable[str]) -> list[str]:
    """Return the first three names that contain `part`."""
    return list(islice((each for each in known if part and part in each), 3))


def did_you_mean(near: Iterable[str], *, sentence: bool = False) -> str:
    """Return the end of a message, as a clause or as a sentence of its own. It is empty for no names."""
    if not (names := " or ".join(near)):
        return ""
    return f" Did you mean {names}?" if sentence else f"; did you mean {names}?"
