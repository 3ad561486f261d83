"""This module invents a namespace from which a ClusterQueue takes jobs, and labels that match a selector."""

import re
from collections.abc import Sequence

from reprieve.kueue.api.namespaces import NAME_LABEL
from reprieve.placement.matching import meets
from reprieve_models.kubernetes import Requirement
from reprieve_models.queues import ClusterQueue


def namespace_for(queue: ClusterQueue) -> dict[str, str] | None:
    """Return the labels of such a namespace, its name among them, or None if the selector selects none."""
    if (selector := queue.namespace_selector) is None:
        return None
    exact = selector.match_labels.items()
    wanted = [Requirement(key=key, operator="In", values=(value,)) for key, value in exact]
    wanted += selector.match_expressions
    own_name = re.sub("[^a-z0-9]+", "-", queue.name.lower())[:55].strip("-") or "team"
    if not wanted:
        return {NAME_LABEL: own_name}
    return labels_meeting(wanted, own_name, NAME_LABEL)


def labels_meeting(wanted: Sequence[Requirement], word: str, *needed: str) -> dict[str, str] | None:
    """Return the fewest labels that have the `needed` keys and meet these requirements, if any do.

    Where any value will do, it is `word`.
    """
    labels: dict[str, str] = {}
    for key in dict.fromkeys([*needed, *(each.key for each in wanted)]):
        rules = [each for each in wanted if each.key == key]
        named = [value for each in rules for value in each.values]
        options = [{key: value} for value in (word, *named, f"{word}-example")]
        if key not in needed:
            options.insert(0, {})
        found = next((each for each in options if all(meets(each, rule) for rule in rules)), None)
        if found is None:
            return None
        labels |= found
    return labels
