"""The values of Kueue's Helm chart, which show its Configuration, its version and its feature gates."""

from collections.abc import Iterator
from typing import Any

from reprieve.history.changes import mapping
from reprieve.kueue.versions.release import release_object
from reprieve.kueue.versions.table import known_gates
from reprieve.reading.charts import Chart, Values
from reprieve.reading.decoding import model_of, text_and_fields
from reprieve.reading.parsing import parse_text
from reprieve_models import InputError
from reprieve_models.errors import located
from reprieve_models.installs import CONFIGURATION, GATES, REPOSITORY, TAG, ChartValues
from reprieve_models.releases import dig


def _sets_anything(values: Values) -> bool:
    return any(dig(values, *path.split(".")) for path in (TAG, GATES, CONFIGURATION))


def _is_named(values: Values) -> bool:
    """Many operators' charts have these keys, since one generator made them all. An image says most."""
    image, text, gates = (dig(values, *path.split(".")) for path in (REPOSITORY, CONFIGURATION, GATES))
    if image or text:
        return "kueue" in str(image) or "config.kueue.x-k8s.io" in str(text)
    names = [dig(each, "name") for each in gates] if isinstance(gates, list) else []
    return "kueue" in str(values).lower() or any(each in names for each in known_gates())


def _objects(values: Values) -> Iterator[dict[str, Any]]:
    """Without a tag the version is the chart's own, so the gates must leave a known Deployment in place."""
    given = model_of(ChartValues, text_and_fields(values)[1])
    if given.repository and not _is_named(values):
        raise InputError(
            f"nothing shows that these are the values of Kueue's chart, as their image is {given.repository}"
            ". If they are, pipe in `helm template` instead"
        )
    gates = {each.name: each.enabled for each in given.gates}
    if given.configuration:
        with located(field=CONFIGURATION):
            yield _configuration(given.configuration, has_flags=bool(gates))
    if given.tag:
        yield _deployment(given.tag, gates)
    elif gates:
        yield release_object("helm-values", {"featureGates": gates})


def _configuration(text: str, has_flags: bool) -> dict[str, Any]:
    found = [dict(mapping(each)) for each in parse_text(text) if each is not None]
    if [each.get("kind") for each in found] != ["Configuration"] or "kueue" not in text:
        raise InputError(
            "expected one Configuration of Kueue, with its apiVersion and kind. Helm does not merge this "
            "text with the chart's own"
        )
    if has_flags and found[0].get("featureGates"):
        raise InputError("Kueue does not start with featureGates both here and in controllerManager")
    return found[0]


def _deployment(tag: str, gates: dict[str, bool]) -> dict[str, Any]:
    flag = ",".join(f"{name}={str(value).lower()}" for name, value in gates.items())
    manager = {"name": "manager", "image": f"kueue:{tag}", "args": [f"--feature-gates={flag}"]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "kueue-controller-manager", "namespace": "kueue-system"},
        "spec": {"template": {"spec": {"containers": [manager]}}},
    }


CHART = Chart("kueue", _sets_anything, _objects, _is_named)
