"""This module rewords what the engine says of the twins, so that it speaks of the caller's own objects."""

import re
from collections.abc import Iterable
from functools import lru_cache

from reprieve.plain.twins import POLICIES

_FLAVOR = re.compile(
    r"In flavor \(plain\),? (\w)|,? (?:in|of) (?:no flavor|(?:flavor )?\(plain\))|\(plain\)/"
)
_WORDS = {
    r"; (?:names are written namespace/name|add `kubectl.*`)| or has another flavor": "",
    r"(?:,? (?:up to its|with)) maxPriorityThreshold(?:: -?\d+)?": "",
    "running Workload has a topology assignment, and the input has no Pods": "nodes were given",
    r" With the feature gate .*": "",
    "Kueue": "the greedy",
    "(?:Cluster|Local)Queue": "queue",
    "[Cc]ohort(?: tree)?": "group",
    "(?:job or )?[Ww]orkload|pod set(?: main)?": "job",
    "WORKLOAD": "JOB",
    "[Pp]od": "task",
    r"kubernetes\.io/hostname": "node",
    "nominal ?[Qq]uota": "guarantee",
    "nominal": "guaranteed",
    "borrowingLimit": "borrowing_limit",
    "lendingLimit": "lending_limit",
    "reclaimWithinCohort": "reclaim",
    "withinClusterQueue": "preempt_own",
    "borrowWithinCohort": "preempt_to_borrow",
    **{f"(?:(?<=: )|(?<= is )){value}": word for word, value in POLICIES.items()},
    "InClusterQueue": "OwnQueue",
    "InCohort(?=[A-Z])": "",
}
_SPOKEN = list(_WORDS.values())
_START, _END = r"(?:(?<![\w/.-])|(?=\W))", r"(?=s?(?![\w/-]|\.\w)|(?<=InCohort))"
_ANY = f"{_START}(?:{'|'.join(f'({each})' for each in _WORDS)}){_END}"


def mistakable(names: Iterable[str]) -> frozenset[str]:
    """Return the names that have one of the words in them. Most clusters have none."""
    return frozenset(filter(re.compile(_ANY).search, names))


@lru_cache(maxsize=256)
def reworded(text: str, names: frozenset[str]) -> str:
    """Return the text in plain words. These names, and whatever is in quotes, stay as they are."""
    kept = sorted((re.escape(each) for each in names if each in text), key=len, reverse=True)
    own = "|".join([r"'[^']*'", *kept])
    text = _FLAVOR.sub(lambda found: (found[1] or "").upper(), text)
    return re.sub(rf"(?<!\w)(?:{own})(?!\w)|{_ANY}", _word, text)


def _word(found: re.Match[str]) -> str:
    if found.lastindex is None:
        return found[0]
    word, before = _SPOKEN[found.lastindex - 1], found.string[: found.start()]
    opens = found[0][0].isupper() and (not before or before.endswith(". "))
    return word[:1].upper() + word[1:] if opens else word
