"""The values of YuniKorn's Helm chart, which it writes into the ConfigMap `yunikorn-defaults`."""

from collections.abc import Iterator
from typing import Any

from reprieve.history.changes import mapping
from reprieve.reading.charts import Chart, Values
from reprieve.yunikorn.reading.documents import DEFAULTS


def _data(values: Values) -> dict[str, Any]:
    """Return the queue files and the policy group. `configuration` is the older key for `queues.yaml`."""
    defaults, older = mapping(values.get("yunikornDefaults")).items(), values.get("configuration")
    data = {key: text for key, text in defaults if text and str(key).endswith((".yaml", ".policyGroup"))}
    return {"queues.yaml": older, **data} if "partitions" in str(older) else data


def _objects(values: Values) -> Iterator[dict[str, Any]]:
    yield {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": DEFAULTS}, "data": _data(values)}


CHART = Chart("yunikorn", lambda values: bool(_data(values)), _objects)
