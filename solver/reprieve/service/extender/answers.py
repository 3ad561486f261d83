"""This module answers the scheduler in time, whatever happens, and counts what came of each call."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge

from reprieve.client.apiserver import ApiError
from reprieve.common.wording import printable
from reprieve.search.cpsat import Model
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Cutoff
from reprieve.service.extender.advice import Recommendation, advise, repeated
from reprieve.service.extender.doubts import DoubtError, Reason
from reprieve.service.extender.state import NodeVictims, pod_of
from reprieve.service.extender.watcher import Watcher
from reprieve_models.extender import PreemptionCall, SchedulerPod

_ONE_PREEMPTION_S = 10.0
"""Calls for one pod that lie this close together belong to one preemption."""
_LATE = Recommendation("time", "time ran out")
_log = logging.getLogger(__name__)


class _Preemption(NamedTuple):
    began: float
    sent: NodeVictims | None


class Extender:
    """This answers kube-scheduler's preemption calls. In shadow mode it only counts what it would save."""

    def __init__(
        self, watcher: Watcher, *, active: bool, time_limit: float, registry: CollectorRegistry
    ) -> None:
        self._watcher, self._active, self._time_limit = watcher, active, time_limit
        self._mode = "active" if active else "shadow"
        self._threads = ThreadPoolExecutor(2)
        self._recent: dict[str, _Preemption] = {}
        self._meters = _Meters(registry, self._mode, watcher)
        Model()  # Loads the solver, which would cost the first hard call half a second.

    async def answer(self, call: PreemptionCall) -> dict[str, Any]:
        """Return the victims by node. There is always one node with a victim, as every valid call has one."""
        pod = pod_of(call.pod)
        if pod is None:
            advice = Recommendation("unmodelled", "the pod cannot be read")
        else:
            advice = await self._in_time(pod, call)
            self._note(pod, advice)
        self._meters.calls.labels(self._mode, advice.reason).inc()
        line = f"{self._mode}: {pod.key if pod else 'a pod'}: {advice.reason}: {advice.message}"
        _log.log(logging.ERROR if advice.reason == "error" else logging.INFO, "%s", printable(line[:1000]))
        if self._active and (eviction := advice.eviction):
            nodes = {eviction.node: _victims((each.uid for each in eviction.victims), advice.over_budget)}
        else:
            nodes = {
                name: _victims((each.uid for each in offer.pods), offer.violations)
                for name, offer in call.offers.items()
            }
        return {"NodeNameToMetaVictims": nodes}

    async def _in_time(self, pod: SchedulerPod, call: PreemptionCall) -> Recommendation:
        now = time.monotonic()
        self._recent = {
            uid: each for uid, each in self._recent.items() if now - each.began <= _ONE_PREEMPTION_S
        }
        earlier = self._recent[pod.uid].sent if pod.uid in self._recent else None
        work = self._threads.submit(self._advice, pod, call, earlier, Cutoff(now + self._time_limit))
        try:
            return await asyncio.wait_for(asyncio.wrap_future(work), self._time_limit)
        except TimeoutError:
            return _LATE

    def _advice(
        self, pod: SchedulerPod, call: PreemptionCall, earlier: NodeVictims | None, cutoff: Cutoff
    ) -> Recommendation:
        advice = _or_doubt(lambda: advise(self._watcher, pod, call.offers, cutoff))
        if earlier is None or earlier == advice.eviction:
            return advice
        return _or_doubt(lambda: repeated(self._watcher, earlier, cutoff) or advice)

    def _note(self, pod: SchedulerPod, advice: Recommendation) -> None:
        """Count the victims of a preemption once, and remember what we told the scheduler."""
        known = self._recent.get(pod.uid)
        if known is None and advice.scheduler_victims:
            self._meters.victims.labels(self._mode).inc(advice.scheduler_victims)
            self._meters.saved.labels(self._mode).inc(advice.saved)
        if advice.reason != "repeat" and (known or advice.scheduler_victims):
            sent = advice.eviction if self._active else None
            self._recent[pod.uid] = _Preemption(known.began if known else time.monotonic(), sent)


class _Meters:
    def __init__(self, registry: CollectorRegistry, mode: str, watcher: Watcher) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"reprieve_extender_{name}", meaning, ["mode", *labels], registry=registry)

        self.calls = counter("calls", "Calls from the scheduler, by what came of them", "result")
        self.victims = counter("scheduler_victims", "The scheduler's own victims, where we could compare")
        self.saved = counter("victims_saved", "How many fewer we took, or in shadow mode would have")
        current = Gauge("reprieve_extender_view_current", "Whether all watches are up", registry=registry)
        current.set_function(lambda: watcher.is_current)
        for reason in get_args(Reason):
            self.calls.labels(mode, reason)
        self.victims.labels(mode)
        self.saved.labels(mode)


def _or_doubt(work: Callable[[], Recommendation]) -> Recommendation:
    try:
        return work()
    except DoubtError as doubt:
        return Recommendation(doubt.reason, str(doubt))
    except OutOfTimeError:
        return _LATE
    except ApiError as error:
        return Recommendation("stale", str(error))
    except Exception:
        _log.exception("BUG in reprieve: the extender failed")
        return Recommendation("error", "the extender failed")


def _victims(uids: Iterable[str], violations: int) -> dict[str, Any]:
    return {"Pods": [{"UID": uid} for uid in uids], "NumPDBViolations": violations}
