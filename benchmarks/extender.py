"""This module times the extender's search on full nodes made from a seed, without an API server."""

import random
import time

from pydantic import TypeAdapter

from reprieve.placement.requests import total
from reprieve.search.problem import Cutoff
from reprieve.service.extender import state
from reprieve.service.extender.advice import advise
from reprieve_models.extender import Offer
from tests import builders as b
from tests.service.extender import pods as p

CALLS = 30
"""The calls that are timed for each size of cluster."""
_OFFER = TypeAdapter(Offer)


class _Still:
    """A view of a cluster in which nothing moves."""

    def __init__(self, infos):
        self._infos = infos

    def watched(self, nodes, version):
        return {name: self._infos[name] for name in nodes}, {}

    def read_node(self, name, cutoff):
        return self._infos[name]

    def read_budgets(self, namespaces, cutoff):
        return {}


def searches(nodes, pods):
    """Return the CPU milliseconds of each call, and the scheduler's victims and ours in all."""
    dice = random.Random(0)
    infos = {f"n{n}": _full_node(dice, f"n{n}", pods) for n in range(nodes)}
    times, theirs, saved = [], 0, 0
    while len(times) < CALLS:
        pod = state.pod_of(p.pod("new", _requests(dice, dice.randint(3, 8)), 1000))
        case = state.CallState(pod, state.request_of(pod), infos, {}, [], b.NOW)
        offers = {name: offer for name, info in infos.items() if (offer := _stock(case, info))}
        if not offers:
            continue
        started = time.process_time()
        advice = advise(_Still(infos), pod, offers, Cutoff(time.monotonic() + 60))
        times.append((time.process_time() - started) * 1000)
        theirs, saved = theirs + advice.scheduler_victims, saved + advice.saved
    return times, theirs, theirs - saved


def _requests(dice, scale=1):
    return {"cpu": scale * dice.choice([1, 1, 2, 4]), "memory": f"{scale * dice.choice([2, 4, 4, 16])}Gi"}


def _full_node(dice, name, count):
    manifests = [
        p.pod(f"{name}-{n}", _requests(dice), dice.choice([0, 0, 100]), name, minutes=dice.randint(1, 720))
        for n in range(count)
    ]
    residents = list(map(state.pod_info_of, manifests))
    used = total(each.request for each in residents)
    node = state.node_of(p.node(name, cpu=f"{used['cpu']}m", memory=used["memory"]))
    return state.NodeInfo(node, {each.uid: each for each in residents})


def _stock(case, info):
    """The scheduler's way: all go, and then each comes back that has room, the most important first."""
    spare = total(each.request for each in info.pods.values())
    spare = {name: spare[name] - case.request[name] for name in ("cpu", "memory")}
    if min(spare.values()) < 0:
        return None
    victims = []
    for pod in sorted(info.pods.values(), key=lambda each: (-each.priority, each.started)):
        if all(pod.request[name] <= left for name, left in spare.items()):
            spare = {name: left - pod.request[name] for name, left in spare.items()}
        else:
            victims.append({"UID": pod.uid})
    return _OFFER.validate_python({"Pods": victims})
