"""This module keeps the cluster in which counterexamples are replayed."""

from collections.abc import Mapping
from datetime import UTC, datetime

from reprieve.cluster import Cluster, from_objects
from reprieve.diagnosis.editing import Json
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.reading.manifests import entries

_NOW = datetime(2026, 1, 1, 12, tzinfo=UTC)


class Stage:
    """A stage is a cluster with fixed settings. Each replay swaps only the objects that differ."""

    def __init__(self, snapshot: Snapshot, settings: list[Json]) -> None:
        self.settings = settings
        dated = entries(("settings", each) for each in settings) if snapshot.policies else ()
        self.now = max([_NOW, *(moment for each in dated for moment in each.model.times())])
        """A file's moment is the newest time in it. No setting may be newer than a job that is young."""
        self._cluster = from_objects(settings, self.now)
        self._shown: Mapping[int, Json] = {}
        """The other objects in `_cluster`, by the identity of their manifests."""

    def showing(self, objects: list[Json]) -> Cluster:
        shown = {id(each): each for each in objects}
        self._cluster = self._cluster.update(
            upsert=[each for key, each in shown.items() if key not in self._shown],
            remove=[each for key, each in self._shown.items() if key not in shown],
        )
        self._shown = shown
        return self._cluster
