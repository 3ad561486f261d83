"""This module says which nodes a pod may run on, by its selectors, affinity and tolerations."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from reprieve_models.kubernetes import (
    LabelSelector,
    Node,
    NodeSelectorTerm,
    PodSpec,
    Requirement,
    Taint,
    Toleration,
)

_LONGEST_SELECTOR = 4096
"""The most characters in a label selector that a user gives."""
_REQUIREMENT = re.compile(
    r"(?P<absent>!?) ?(?P<key>[\w./-]+)"
    r"(?: ?(?P<sign>==|!=|=|<|>) ?(?P<value>[\w.-]*)| (?P<word>in|notin) ?\((?P<values>[\w., -]*)\))?"
)
_OPERATORS: Mapping[str, Any] = {
    **dict.fromkeys(["=", "==", "in"], "In"),
    **dict.fromkeys(["!=", "notin"], "NotIn"),
    **{"": "Exists", "!": "DoesNotExist", ">": "Gt", "<": "Lt"},
}
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def has_labels(labels: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return wanted.items() <= labels.items()


def meets(labels: Mapping[str, str], requirement: Requirement) -> bool:
    value = labels.get(requirement.key)
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case operator:
            return len(requirement.values) == 1 and _compares(value or "", operator, requirement.values[0])


def selects(selector: LabelSelector, labels: Mapping[str, str]) -> bool:
    return has_labels(labels, selector.match_labels) and all(
        meets(labels, requirement) for requirement in selector.match_expressions
    )


def parse_selector(text: str) -> list[Requirement]:
    """Read a label selector as `kubectl -l` takes it. An empty one, which selects all, is refused."""
    requirements = []
    for part in re.split(r",(?![^()]*\))", text[:_LONGEST_SELECTOR]):
        found = _REQUIREMENT.fullmatch(" ".join(part.split()))
        if not found or (found["absent"] and (found["sign"] or found["word"])) or text[_LONGEST_SELECTOR:]:
            raise ValueError(f"{part[:100]!r} is not part of a label selector")
        operator = _OPERATORS[found["sign"] or found["word"] or found["absent"]]
        listed = found["value"] if found["sign"] else found["values"]
        values = () if listed is None else tuple(each.strip() for each in listed.split(","))
        requirements.append(Requirement(key=found["key"], operator=operator, values=values))
    return requirements


def tolerates(tolerations: Sequence[Toleration], taints: Iterable[Taint]) -> bool:
    """Whether no taint keeps the pod away. PreferNoSchedule never does."""
    return all(
        taint.effect == "PreferNoSchedule" or any(_excuses(each, taint) for each in tolerations)
        for taint in taints
    )


def may_run_on(spec: PodSpec, node: Node, extra_tolerations: Sequence[Toleration] = ()) -> bool:
    return (
        (not node.taints or tolerates([*spec.tolerations, *extra_tolerations], node.taints))
        and has_labels(node.labels, spec.node_selector)
        and (spec.node_terms is None or any(_matches(term, node) for term in spec.node_terms))
    )


def _matches(term: NodeSelectorTerm, node: Node) -> bool:
    """An empty term matches no node."""
    return (
        bool(term.match_expressions or term.match_fields)
        and all(meets(node.labels, each) for each in term.match_expressions)
        and all(meets({"metadata.name": node.name}, each) for each in term.match_fields)
    )


def _excuses(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator in ("Gt", "Lt"):
        return _compares(taint.value, toleration.operator, toleration.value)
    return toleration.operator == "Exists" or toleration.value == taint.value


def _compares(value: str, operator: str, bound: str) -> bool:
    if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)


def selector_text(requirements: Iterable[Requirement]) -> str:
    """Write a label selector as for `kubectl -l`. One that selects everything is `{}`."""

    def text(each: Requirement) -> str:
        if each.operator in ("Exists", "DoesNotExist"):
            return each.key if each.operator == "Exists" else f"!{each.key}"
        if len(each.values) == 1:
            return f"{each.key}{'=' if each.operator == 'In' else '!='}{each.values[0]}"
        return f"{each.key} {each.operator.lower()} ({','.join(each.values)})"

    return ",".join(map(text, requirements)) or "{}"
