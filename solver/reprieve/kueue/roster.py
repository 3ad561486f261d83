"""The facts about running Workloads that only plug-ins and protections ask for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from reprieve.kueue.holdings import Holding
from reprieve.store import Store
from reprieve_models.workloads import Workload


class Roster(NamedTuple):
    holdings: Sequence[Holding]
    store: Store

    def name(self, row: int) -> str:
        return self.holdings[row].name

    def queue(self, row: int) -> str:
        return self.holdings[row].queue

    def labels(self, row: int) -> Mapping[str, str]:
        """Kueue copies few of a job's labels to its Workload, but keeps those of its pod templates."""
        workload = self._workload(row)
        return {
            key: value for each in workload.pod_sets for key, value in each.labels.items()
        } | workload.labels

    def preemptions(self, row: int) -> int:
        return sum(each.count for each in self._workload(row).evictions if each.reason == "Preempted")

    def _workload(self, row: int) -> Workload:
        workload = self.store.get("Workload", self.name(row), Workload)
        if workload is None:
            raise LookupError(self.name(row))
        return workload
