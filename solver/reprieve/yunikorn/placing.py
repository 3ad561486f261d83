"""This module works out where an ask may run, as far as the facts and the dump's pod data tell.

The shim is the part of YuniKorn that runs Kubernetes' placement checks. Its cache has labels, selectors and
affinity. It has no ports, volumes or spread constraints, and leaves tolerations empty, so those verdicts
can only come from the facts.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from reprieve.common.lazy import cached_property
from reprieve.placement.matching import may_run_on, selects
from reprieve.yunikorn.partition import Ask, Partition
from reprieve_models.kubernetes import Node
from reprieve_models.record import validated
from reprieve_models.yunikorn_pods import AffinityTerm, Cache, CachedNode, CachedPod

_HOSTNAME = "kubernetes.io/hostname"
_NAMESPACE_NAME = "kubernetes.io/metadata.name"


class PlacementTerms(NamedTuple):
    """This is what placement requires for an ask to run on one node: which pods must go, and which stay.

    Pods are known by their keys. One that must go but is no allocation, such as a static pod, rules the
    node out.
    """

    denied: bool = False
    must_go: frozenset[str] = frozenset()
    companions: tuple[frozenset[str], ...] = ()
    """One pod of each of these sets must stay."""

    def met_without(self, gone: frozenset[str]) -> bool:
        return not self.denied and self.must_go <= gone and not any(each <= gone for each in self.companions)


NO_TERMS = PlacementTerms()


class _Resident(NamedTuple):
    key: str
    namespace: str
    node: str
    spec: CachedPod


class NodePods:
    """This is the pods on a partition's nodes, other schedulers' included, for judging affinity."""

    def __init__(self, partition: Partition) -> None:
        self._partition, self._cache = partition, partition.cache or Cache()
        allocated = {pod.name: pod for pod in partition.pods} if self._cache.pods else {}
        self._residents = []
        for name, spec in self._cache.pods.items():
            pod = allocated.get(name)
            key, node = (pod.key, pod.node) if pod else (name, spec.node_name)
            if node and spec.phase not in ("Succeeded", "Failed"):
                self._residents.append(_Resident(key, name.partition("/")[0], node, spec))
        self._repelling = [each for each in self._residents if each.spec.repelled_by]

    def knows(self, ask: Ask) -> bool:
        """Whether there is any word on where the ask may run."""
        return ask.name in self._cache.pods or self._partition.facts.predicates is not None

    def has_other_taints(self, ask: Ask, node: str, tolerated: str = "") -> bool:
        """Whether a node has taints that the dump cannot judge, beyond those of a node that is tolerated."""
        spec = self._cache.pods.get(ask.name)
        own, known = (self._cache.nodes.get(name, CachedNode()).taints for name in (node, tolerated))
        is_tainted = any(taint.effect != "PreferNoSchedule" and taint not in known for taint in own)
        return is_tainted and not (spec and spec.tolerations)

    def terms(self, ask: Ask) -> Mapping[str, PlacementTerms]:
        """Return the terms of each node that has any."""
        terms = dict(self._from_pod_data(ask)) if ask.name in self._cache.pods else {}
        if stated := self._partition.facts.predicates:
            for node, keys in stated.must_evict.items():
                old = terms.get(node, NO_TERMS)
                terms[node] = old._replace(must_go=old.must_go | keys)
            terms |= dict.fromkeys(stated.denied_nodes, PlacementTerms(denied=True))
        return {node: each for node, each in terms.items() if each != NO_TERMS and node in self._nodes}

    def _from_pod_data(self, ask: Ask) -> Iterator[tuple[str, PlacementTerms]]:
        spec = self._cache.pods[ask.name]
        asker = _Resident(ask.key, ask.name.partition("/")[0], "", spec)
        conflicts, company = self._conflicts(asker), self._company(asker)
        for name, node in self._nodes.items():
            unjudged = name not in self._cache.nodes
            if not unjudged and not may_run_on(spec, node if spec.tolerations else self._untainted[name]):
                yield name, PlacementTerms(denied=True)
            elif conflicts or spec.attracted_by:
                yield name, _terms_at(node.labels, spec, conflicts, company)

    def _conflicts(self, asker: _Resident) -> dict[str, dict[str, set[str]]]:
        """Return the pods that anti-affinity, theirs or the ask's, keeps apart from it, by domain."""
        clashes = [
            *((t, r) for t in asker.spec.repelled_by for r in self._residents if _matches(t, asker, r, True)),
            *((t, r) for r in self._repelling for t in r.spec.repelled_by if _matches(t, r, asker, True)),
        ]
        return self._by_domain([(term.topology_key, resident) for term, resident in clashes])

    def _company(self, asker: _Resident) -> dict[str, dict[str, set[str]]] | None:
        """Return the pods that satisfy the ask's affinity. None: it is the first of its own kind."""
        terms = asker.spec.attracted_by
        if not terms:
            return None
        liked = [each for each in self._residents if all(_matches(t, asker, each, False) for t in terms)]
        if not liked and all(_matches(term, asker, asker, False) for term in terms):
            return None
        return self._by_domain([(term.topology_key, each) for term in terms for each in liked])

    def _by_domain(self, pods: list[tuple[str, _Resident]]) -> dict[str, dict[str, set[str]]]:
        found: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for label, pod in pods:
            if pod.node in self._nodes and label in self._nodes[pod.node].labels:
                found[label][self._nodes[pod.node].labels[label]].add(pod.key)
        return found

    @cached_property
    def _nodes(self) -> Mapping[str, Node]:
        return {name: self._node(name, with_taints=True) for name in self._partition.nodes}

    @cached_property
    def _untainted(self) -> Mapping[str, Node]:
        return {name: self._node(name, with_taints=False) for name in self._partition.nodes}

    def _node(self, name: str, with_taints: bool) -> Node:
        cached = self._cache.nodes.get(name, CachedNode())
        manifest = {
            "metadata": {"name": name, "labels": {_HOSTNAME: name, **cached.labels}},
            "spec": {"taints": cached.taints if with_taints else ()},
        }
        return validated(Node, manifest)


def _terms_at(
    labels: Mapping[str, str],
    spec: CachedPod,
    conflicts: Mapping[str, Mapping[str, set[str]]],
    company: Mapping[str, Mapping[str, set[str]]] | None,
) -> PlacementTerms:
    topologies = [term.topology_key for term in spec.attracted_by]
    if any(label not in labels for label in topologies):
        return PlacementTerms(denied=True)
    companions = [] if company is None else [company.get(at, {}).get(labels[at], ()) for at in topologies]
    if not all(companions):
        return PlacementTerms(denied=True)
    clashing = [domains.get(labels[at], ()) for at, domains in conflicts.items() if at in labels]
    return PlacementTerms(False, frozenset[str]().union(*clashing), tuple(map(frozenset, companions)))


def _matches(term: AffinityTerm, owner: _Resident, other: _Resident, in_doubt: bool) -> bool:
    """The dump has no labels of namespaces, so a selector of those gets the careful answer, `in_doubt`."""
    if term.label_selector is None or not selects(term.label_selector, other.spec.labels):
        return False
    selector = term.namespace_selector
    if selector is None or other.namespace in term.namespaces:
        return other.namespace in (term.namespaces or [owner.namespace])
    keys = {*selector.match_labels, *(each.key for each in selector.match_expressions)}
    return selects(selector, {_NAMESPACE_NAME: other.namespace}) if keys <= {_NAMESPACE_NAME} else in_doubt
