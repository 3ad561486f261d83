"""Serves /metrics, /healthz and /readyz. Nothing listens unless a port is given."""

from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any, get_args

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.registry import Collector

from reprieve.client.apiserver import ApiError
from reprieve.controller.health import Trouble
from reprieve.controller.loop import Controller
from reprieve.controller.queue_gauges import queue_gauges
from reprieve_models import InputError
from reprieve_models.control import ControlRecord, QueueSaving

_PREFIX = "reprieve_control"
_SAVINGS = {
    "evictions_spared": "Evictions of Kueue's that did not happen, beyond those that we made instead.",
    "evictions_added": "Evictions beyond Kueue's: in a larger plan that loses less, or in a further round.",
    "work_saved_gpu_hours": "Work that Kueue's victims would have lost, beyond what ours lost.",
    "work_added_gpu_hours": "Work that our victims lost, beyond what Kueue's would have.",
}
_COUNTERS = {
    "evictions": "Evictions that we made, or in shadow mode would have.",
    **_SAVINGS,
    **{f"team_{name}": f"{text} By the victims' queue." for name, text in _SAVINGS.items()},
    "protections_overruled": "Workloads that were evicted against a hard protection.",
    "protections_gave_way": "Workloads that were evicted against a soft protection.",
    "holds": "Holds that began.",
    "held_minutes": "Minutes waited in holds that have ended.",
    "evictions_outwaited": "Evictions that never happened, as the preemptor started after a hold.",
    "rescues": "Workloads that we admitted where Kueue found no way, or in shadow mode would have.",
    "moves": "Jobs that a rescue moved to other nodes. They are among the evictions.",
    "moves_lost": "Moved jobs whose new place was taken before they had stopped.",
    "admissions_undone": "Admissions that were undone, as one of ours and one of Kueue's took the same room.",
}
_GAUGES = {
    "leader": "1 in the replica that holds the heartbeat.",
    "heartbeat_age_seconds": "Since the leader's last beat. The veto lapses at 10.",
    "held_workloads": "Workloads that are held now.",
    "refused_workloads": "Preemptors that a hard protection keeps waiting, and that cannot be held.",
}
_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4)
"""The upper ends of the histogram of decisions, in seconds."""
_WAIT_BUCKETS = (1, 10, 60, 300, 600, 1800, 3600, 4 * 3600, 8 * 3600, 24 * 3600)
"""The upper ends of the histogram of waits, in seconds."""
_WAITS_BY_PROTECTION = {
    "protection_waits": "Waits that began because no plan kept a hard protection.",
    "protection_wait_minutes": "Minutes waited in holds for a protection that have ended.",
}
_MOST_PAIRS = 1000
"""The most pairs of a queue and a protection with series of their own. Further ones count as `other`."""


class ProtectionWaits(Collector):
    """The waits that protections cause, by the preemptor's queue and the protection.

    There are too many possible pairs to show each at zero in advance. So a pair is zero in the first scrape
    that has it, since Prometheus misses the rise of a counter that it first sees above zero.
    """

    def __init__(self) -> None:
        self._totals: dict[tuple[str, str, str], tuple[int, float]] = {}
        self._shown: set[tuple[str, str, str]] = set()

    def count(self, record: ControlRecord) -> None:
        if record.protection and record.action in ("hold", "refuse", "release"):
            key = record.mode, record.queue, record.protection
            if key not in self._totals and len(self._totals) >= _MOST_PAIRS:
                key = record.mode, record.queue, "other"
            waits, minutes = self._totals.get(key, (0, 0.0))
            self._totals[key] = waits + int(record.action != "release"), minutes + record.held_s / 60

    def collect(self) -> Iterator[Metric]:
        totals = self._totals.copy()
        shown, self._shown = self._shown, set(totals)
        for place, (name, text) in enumerate(_WAITS_BY_PROTECTION.items()):
            family = CounterMetricFamily(f"{_PREFIX}_{name}", text, labels=["mode", "queue", "protection"])
            for key, values in totals.items():
                family.add_metric(key, values[place] if key in shown else 0)
            yield family


class Metrics(Collector):
    """The records of the log, added up for Prometheus."""

    def __init__(self, controller: Controller) -> None:
        self._controller, self.registry = controller, CollectorRegistry()
        self.registry.register(self)  # First, so that a scrape shows the zeros that `collect` adds.
        common: dict[str, Any] = {"namespace": _PREFIX, "registry": self.registry}
        labels = ["mode", "queue"]
        self._counters = {name: Counter(name, text, labels, **common) for name, text in _COUNTERS.items()}
        self._hand_overs = Counter("hand_overs", "Preemptors left to Kueue.", [*labels, "reason"], **common)
        self._seconds = Histogram(
            "decision_seconds", "From signal to answer.", labels, buckets=_BUCKETS, **common
        )
        self._waits = Histogram(
            "wait_seconds",
            "From a Workload's creation or last eviction to its quota, holds included.",
            ["queue", "held"],
            buckets=_WAIT_BUCKETS,
            **common,
        )
        controller.journal.wait_readers.append(
            lambda queue, held, seconds: self._waits.labels(queue, str(held).lower()).observe(seconds)
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(waits := ProtectionWaits())
        controller.journal.readers += [self._count, waits.count]

    def collect(self) -> Iterator[Metric]:
        snapshot = self._controller.view.snapshot
        # Prometheus misses the rise of a counter that it first sees above zero.
        for queue in snapshot.forest.queues:
            for counter in self._counters.values():
                counter.labels(self._controller.settings.mode, queue)
            for held in ("true", "false"):
                self._waits.labels(queue, held)
        for name, value in self._controller.gauges().items():
            yield GaugeMetricFamily(f"{_PREFIX}_{name}", _GAUGES[name], value)
        troubles = GaugeMetricFamily(
            f"{_PREFIX}_trouble", "1 while this keeps us from acting.", labels=["trouble"]
        )
        for each in get_args(Trouble):
            troubles.add_metric([each], each in self._controller.troubles.now)
        yield troubles
        with suppress(ApiError):  # The time is not known until the API server has answered.
            yield from queue_gauges(f"{_PREFIX}_queue", snapshot, self._controller.view.now().now)

    def _count(self, record: ControlRecord) -> None:
        amounts = {
            "evictions": len(record.victims),
            **_gains_and_costs(record),
            "protections_overruled": record.action == "overruled",
            "protections_gave_way": record.action == "gave-way",
            "rescues": record.action == "rescue",
            "moves": len(record.moved),
            "moves_lost": record.action == "move-lost",
            "admissions_undone": record.action == "undo",
            "holds": record.action == "hold",
            "held_minutes": record.held_s / 60,
            "evictions_outwaited": record.evictions_spared if record.action == "start" else 0,
        }
        for name, amount in amounts.items():
            self._counters[name].labels(record.mode, record.queue).inc(max(0.0, amount))
        for queue, saving in record.by_queue.items():
            for name, amount in _gains_and_costs(saving).items():
                self._counters[f"team_{name}"].labels(record.mode, queue).inc(amount)
        if record.reason:
            self._hand_overs.labels(record.mode, record.queue, record.reason).inc()
        if record.decision_s:
            self._seconds.labels(record.mode, record.queue).observe(record.decision_s)


def _gains_and_costs(saving: ControlRecord | QueueSaving) -> dict[str, float]:
    """A counter cannot fall, so a saving that is negative goes to one of its own."""
    return {
        "evictions_spared": max(0, saving.evictions_spared),
        "evictions_added": max(0, -saving.evictions_spared),
        "work_saved_gpu_hours": max(0.0, saving.work_saved),
        "work_added_gpu_hours": max(0.0, -saving.work_saved),
    }


def serve(controller: Controller, host: str, port: int) -> str:
    """Listen in the background, and return the address."""
    metrics = Metrics(controller)

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            faults = {
                "/healthz": "" if controller.is_alive else "hung",
                "/readyz": controller.why_not_ready(),
            }
            if path == "/metrics":
                self._reply(200, generate_latest(metrics.registry), CONTENT_TYPE_LATEST)
            elif path in faults:
                self._reply(503 if faults[path] else 200, f"{faults[path] or 'ok'}\n".encode())
            else:
                self._reply(404, b"there are /metrics, /healthz and /readyz\n")

        def _reply(self, status: int, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """Probes come every few seconds."""

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise InputError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    Thread(target=server.serve_forever, daemon=True, name="metrics").start()
    return f"http://{host}:{server.server_port}"
