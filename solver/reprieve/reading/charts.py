"""The values of a scheduler's Helm chart, read as the objects that the chart makes of them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from reprieve.schedulers import parts

Values = Mapping[str, Any]


class Chart(NamedTuple):
    """How a scheduler reads the values of its chart. They usually hold only what overrides its defaults."""

    name: str
    """The key under which an umbrella chart has these values."""
    sets_anything: Callable[[Values], bool]
    """Whether the values have one of the keys that we read."""
    objects: Callable[[Values], Iterator[dict[str, Any]]]
    """Yields the objects that those keys stand for."""
    is_named: Callable[[Values], bool] = bool
    """Whether the values show that they are this chart's. Other charts may have the same keys."""


def rendered(document: Any) -> Any:
    """Return the objects that a chart's values stand for, or any other document as it is."""
    return [each for chart, values in _values(document) for each in chart.objects(values)] or document


def is_values(document: Any) -> bool:
    """Tell a scheduler's values from those of the other charts in a repository."""
    return any(values is not document or chart.is_named(values) for chart, values in _values(document))


def _values(document: Any) -> Iterator[tuple[Chart, Values]]:
    """By convention an umbrella chart leaves out a chart with `enabled: false`."""
    if isinstance(document, Mapping) and document.keys().isdisjoint(("apiVersion", "kind")):
        for chart in parts("chart"):
            nested = document.get(chart.name)
            values = nested if isinstance(nested, Mapping) else document
            if values.get("enabled") is not False and chart.sets_anything(values):
                yield chart, values
