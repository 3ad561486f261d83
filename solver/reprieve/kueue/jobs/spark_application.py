"""The pod sets of a SparkApplication: its driver and its first executors."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import Annotated, Any

from reprieve.kueue.jobs.pod_sets import Json, Pods
from reprieve.reading.decoding import model_of
from reprieve.store import Store
from reprieve_models.jobs import ComposedJob
from reprieve_models.kubernetes import Labels
from reprieve_models.record import Count, at, record


@record
class _SparkPod:
    instances: Count = 0
    core_request: str = ""
    core_limit: str = ""
    memory: str = ""
    memory_limit: str = ""
    gpu: Annotated[str, at("gpu.name")] = ""
    gpus: Annotated[Count, at("gpu.quantity")] = 0
    labels: Labels = field(default_factory=dict)
    annotations: Labels = field(default_factory=dict)
    template_labels: Annotated[Labels, at("template.metadata.labels")] = field(default_factory=dict)
    template_annotations: Annotated[Labels, at("template.metadata.annotations")] = field(default_factory=dict)
    sidecars: tuple[Json, ...] = ()


@record
class _Spark:
    driver: _SparkPod
    executor: _SparkPod


_OF_A_SPARK_POD = ("affinity", "initContainers", "nodeSelector", "priorityClassName", "tolerations")


def pods_of(_: Store, job: ComposedJob) -> Iterator[Pods]:
    """Kueue counts neither `cores`, nor the memory overhead, nor the spec in a role's `template`."""
    spark = model_of(_Spark, job.spec, "spec")
    for name, count, pod in [
        ("driver", 1, spark.driver),
        ("executor", spark.executor.instances, spark.executor),
    ]:
        requests = {"cpu": pod.core_request, "memory": _from_java(pod.memory)}
        limits = {
            "cpu": pod.core_limit,
            "memory": _from_java(pod.memory_limit),
            pod.gpu: pod.gpu and pod.gpus,
        }
        main = {"name": name, "resources": {"requests": _set(requests), "limits": _set(limits)}}
        spec = _set({each: job.spec[name].get(each) for each in _OF_A_SPARK_POD})
        metadata = {
            "labels": pod.template_labels | pod.labels,
            "annotations": pod.template_annotations | pod.annotations,
        }
        yield name, count, {"metadata": metadata, "spec": {"containers": [main, *pod.sidecars], **spec}}


def _from_java(memory: str) -> str:
    """Java's `512m` and `2gb` are powers of two."""
    return re.sub(r"([kmgtp])b?$", lambda unit: f"{unit[1].upper()}i", memory, flags=re.IGNORECASE)


def _set(fields: Mapping[str, Any]) -> Json:
    return {name: value for name, value in fields.items() if value}
