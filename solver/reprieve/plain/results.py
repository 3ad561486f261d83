"""This module gives a public function's answer about a plain cluster in the caller's own terms."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any

from reprieve.placement.layout import HOSTNAME
from reprieve.plain.documents import setup_of
from reprieve.plain.twins import NODE, TWINNED, document_of, job_of
from reprieve.plain.words import reworded
from reprieve.schedulers import GREEDY
from reprieve.store import Store
from reprieve_models import Fix, InputError, Notice, Plan
from reprieve_models.plans import Result
from reprieve_models.workloads import PLAIN

_Rules = Mapping[str, Callable[[Any], Any]]
"""By the name of a result's field, what becomes of its value."""
_IS_INSIDE = ContextVar("is_inside", default=False)
"""Our functions call each other, and only the outermost one rewords."""
_PROSE = "message summary details story notes condition remedy cause object disagreement reason level levels"
_OUT: _Rules = {
    **dict.fromkeys(("flavor", "scheduler_says"), lambda _: None),
    **dict.fromkeys(("flavors", "diff", "rejections"), lambda value: type(value)()),
    "scheduler": lambda _: GREEDY,
    "kind": lambda _: "Queue",
    "contested": lambda pairs: [("", resource) for _, resource in pairs],
    "code": lambda code: code.replace("pods", "tasks"),
    "objects": lambda found: [document_of(found)] if isinstance(found[0], dict) else found,
}
_FLAT = {str, int, float, bool}
_IN: _Rules = {"levels": lambda levels: [HOSTNAME if each == NODE else each for each in levels]}


def answer(store: Store, function: Callable[..., Any], given: Any, options: Mapping[str, Any]) -> Any:
    if _IS_INSIDE.get():
        return function(*given, **options)
    say, restored, token = words_of(store), partial(_restored, store), _IS_INSIDE.set(True)
    try:
        found = function(*map(restored, given), **{name: restored(each) for name, each in options.items()})
    except InputError as error:
        raise InputError(say(str(error))).about(**{k: v and say(v) for k, v in vars(error).items()}) from None
    finally:
        _IS_INSIDE.reset(token)
    prose = dict.fromkeys(
        _PROSE.split(), lambda text: say(text) if isinstance(text, str) else [*map(say, text)]
    )
    return _changed(found, {**prose, **_OUT})


def words_of(store: Store) -> Callable[[str], str]:
    return partial(reworded, names=setup_of(store).names)


def _restored(store: Store, given: Any) -> Any:
    """Give a plan that comes back the flavor and the levels of its twin."""
    if isinstance(given, Plan) and given.counts and (entry := store.entries("Workload").get(given.workload)):
        flavors = dict.fromkeys(
            setup_of(store).guaranteed.intersection(job_of(entry.manifest()).requests), PLAIN
        )
        given = given.model_copy(update={"flavors": {"main": flavors}})
    return _changed(given, _IN) if isinstance(given, Result) else given


def _changed(value: Any, rules: _Rules) -> Any:
    if type(value) in _FLAT:
        return value
    if isinstance(value, list):
        return [_changed(each, rules) for each in value if _has_meaning(each)]
    if isinstance(value, dict):
        return {key: _changed(each, rules) for key, each in value.items()}
    if not isinstance(value, Result):
        return value
    kept = ((name, each) for name, each in vars(value).items() if name in rules or type(each) not in _FLAT)
    ruled = ((name, rules[name](each) if name in rules else each) for name, each in kept if each)
    return value.model_copy(update={name: _changed(each, rules) for name, each in ruled})


def _has_meaning(item: object) -> bool:
    """Leave out a fix that plain objects cannot express, and the warnings that no twin can avoid."""
    if type(item) is Fix:
        return all(each["kind"] in TWINNED for each in item.objects)
    return type(item) is not Notice or item.code not in ("missing-pods", "resource-not-covered")
