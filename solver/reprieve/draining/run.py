"""This module has `drain`, as users call it."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from reprieve.cluster import Cluster, in_plain_words, protections_in, state_of
from reprieve.common.plugins import PluginError
from reprieve.common.wording import count as counted
from reprieve.common.wording import some
from reprieve.contract.giving_way import GAVE_WAY, given_way, soft_breaches
from reprieve.contract.options import Options
from reprieve.contract.protections import Bound, Protection, ProtectionsOption, bounds_of, hard_ones
from reprieve.draining.choosing import Chooser
from reprieve.draining.domains import domains_of, label_of, selected
from reprieve.draining.goals import DrainGoal, SomeDomains, WithinQuota
from reprieve.draining.scheduler import Ceiling, NodeMap, Occupancy, PlannedDrain, occupancy_of, unknown
from reprieve.measures.objectives import ObjectiveOption, costs_of, parse_objective
from reprieve.placement.layout import HOSTNAME
from reprieve.placement.matching import has_labels
from reprieve.search.problem import Cutoff
from reprieve_models import InputError, Notice, Plan
from reprieve_models.drains import Displaced, Drain, QuotaTarget, Restart

_SEARCH_SHARE = 0.7
"""Bounds the search's part of the time limit. The rest is for finding where the victims start again."""
_TRIAL_SHARE = 0.6
"""Bounds the part of the search's time that goes to finding how far soft protections must give way."""
_FROM_THE_PLAN = ("workload", "flavors", "counts", "placement", "objective", "proof", "bounds")
"""The fields that a drain for a workload shares with that workload's plan."""


@in_plain_words
def drain(
    cluster: Cluster,
    *,
    nodes: str | Iterable[str] = (),
    selector: str | None = None,
    level: str | None = None,
    count: int | None = None,
    queue: str | Iterable[str] = (),
    quota: Mapping[str, str | float] | None = None,
    for_workload: str | None = None,
    objective: ObjectiveOption = "fewest",
    protections: ProtectionsOption = (),
    weights: Mapping[str, float] | None = None,
    time_limit: float = 10.0,
    restarts: bool = True,
) -> Drain:
    """Plan to empty nodes, to bring queues within a quota, or to make room for a gang. Nothing is changed.

    Args:
        nodes: Their names. With `count`, those to choose among.
        selector: The same by labels, written as for `kubectl -l`.
        level: Choose whole domains of this node label, such as `rack`, and not single nodes.
        count: Choose this many, at the least cost.
        queue: One or several, to bring within `quota`, or else within their nominal quota or max.
        quota: Quantities by `resource`, or by `flavor:resource`.
        for_workload: Evict only those in the way of this pending workload, in one domain of `level` or
            of its own required level. `nodes` and `selector` narrow where it may go.
        objective: As for `solve`, like the arguments after it. The cluster's policies add their protections.
        restarts: Also find where each victim starts again. In a large cluster that is most of the time.
    """
    started = time.monotonic()
    options = Options(
        parse_objective(objective),
        weights=weights or {},
        time_limit=time_limit,
        protections=protections_in(cluster, protections),
    )
    names, queues = ([given] if isinstance(given, str) else list(given) for given in (nodes, queue))
    about_nodes = bool(names) or (selector, level, count, for_workload) != (None, None, None, None)
    if about_nodes == bool(queues) or (quota and not queues):
        raise InputError(
            "give either nodes, a selector, a count or a workload; or a queue, with or without a quota"
        )
    if for_workload is not None and count is not None:
        raise InputError("a drain for a workload takes as many nodes as that needs", field="count")
    if count is not None and (type(count) is not int or count < 1):
        raise InputError(f"expected a whole number, 1 or more, not {count!r}", field="count")
    if not isinstance(quota, Mapping | None):
        raise InputError("expected a mapping of resources to quantities", field="quota")
    try:
        planner = _Planner(cluster, options, started, restarts)
    except PluginError as error:
        raise InputError(str(error)) from error
    if queues:
        quantities = {name: str(each) for name, each in quota.items()} if quota else None
        return planner.within_quota(queues, quantities)
    node_map = planner.occupancy.node_map()
    among = selected(node_map, names, selector)
    if for_workload is not None:
        return planner.making_room(node_map, among, level and label_of(node_map, level), for_workload)
    if level is None and count is None:
        return planner.emptying(node_map, among)
    return planner.cheapest(
        node_map, among, label_of(node_map, level or HOSTNAME), count or 1, bool(names or selector)
    )


def lowered(before: Cluster, after: Cluster) -> list[str]:
    """Name the queues that a change gives a lower quota of something that they use."""
    old, new = (
        {each[:3]: each.most for queue in occupancy.queues for each in occupancy.ceilings(queue, None)}
        for occupancy in (occupancy_of(before, {}), occupancy_of(after, {}))
    )
    return sorted({key[0] for key, most in new.items() if most < old.get(key, most + 1)})


class _Planner:
    def __init__(self, cluster: Cluster, options: Options, started: float, restarts: bool) -> None:
        self._finds_restarts, self._options = restarts, options
        self._cluster, self._measures = cluster, options.objective.measures
        self._search_until = started + options.time_limit * (_SEARCH_SHARE if restarts else 1)
        self._deadline = started + options.time_limit
        self.occupancy: Occupancy = occupancy_of(cluster, options.weights)
        candidates = self.occupancy.candidates
        self._costs = costs_of(candidates, options.objective.added)
        if absent := [name for name in self._measures if name not in self._costs]:
            raise InputError(f"this scheduler has no measure {absent[0]}", field="objective")
        self._protections = [each for each in options.protections if self._bounds([each])]

    def _bounds(self, protections: Iterable[Protection]) -> list[Bound]:
        return [bound for each in protections for bound in bounds_of(each, self.occupancy.candidates)]

    def emptying(self, node_map: NodeMap, nodes: Sequence[str]) -> Drain:
        victims = self._on(node_map, nodes)
        broken = [
            each.violation(victims, self.occupancy.candidates)
            for each in self._bounds(hard_ones(self._protections))
            if each.is_broken_by(victims)
        ]
        return self._plan(
            victims, node_map, nodes, outcome="blocked" if broken else "planned", violations=broken
        )

    def cheapest(
        self, node_map: NodeMap, among: Sequence[str], label: str, count: int, is_narrowed: bool
    ) -> Drain:
        everything = domains_of(node_map, among, label)
        domains = {
            name: own
            for name, own in everything.items()
            if is_narrowed or any(node_map.machines[each].takes_jobs for each in own)
        }
        what = "node" if label == HOSTNAME else label.rpartition("/")[2]
        if count > len(domains):
            raise InputError(
                f"{count} is more than the {counted(len(domains), what)} to choose among", field="count"
            )
        if skipped := len(everything) - len(domains):
            text = (
                f"Left out {counted(skipped, what)} that no queue can use now. Name nodes, or give a "
                "selector, to choose among those too."
            )
            node_map = node_map._replace(
                notices=[*node_map.notices, Notice(code="out-of-service", message=text)]
            )
        names = list(domains)
        picks, fields = self._choose(
            SomeDomains([self._on(node_map, own) for own in domains.values()], count)
        )
        nodes = sorted(node for each in picks for node in domains[names[each]])
        chosen = [names[each] for each in picks]
        return self._plan(self._on(node_map, nodes), node_map, nodes, level=label, domains=chosen, **fields)

    def making_room(self, node_map: NodeMap, among: Sequence[str], label: str | None, name: str) -> Drain:
        occupancy = self.occupancy
        if occupancy.room_for is None:
            raise InputError("only Kueue can be drained for a workload", field="for_workload")
        plan, label = occupancy.room_for(name, self._options, among, label, Cutoff(self._search_until))
        places = {
            tuple(zip(e.levels, each.values, strict=True))
            for e in (plan.placement or {}).values()
            for each in e.domains
        }
        nodes = [
            e for e in among if any(has_labels(node_map.machines[e].labels, dict(each)) for each in places)
        ]
        domains = domains_of(node_map, sorted(node_map.machines), label) if label else {}
        names = {each.name for each in plan.victims}
        victims = [row for row in range(len(occupancy.candidates)) if occupancy.name(row) in names]
        notices = [each for each in plan.warnings if each.code != GAVE_WAY]
        return self._plan(
            victims,
            node_map._replace(notices=notices),
            nodes,
            admitted=plan,
            outcome="planned" if plan.outcome in ("fits", "preempt") else plan.outcome,
            level=label,
            domains=[name for name, own in domains.items() if not set(own).isdisjoint(nodes)],
            **{each: getattr(plan, each) for each in _FROM_THE_PLAN},
        )

    def within_quota(self, queues: Sequence[str], quota: Mapping[str, str] | None) -> Drain:
        occupancy, leaving = self.occupancy, self.occupancy.candidates.draining
        for name in queues:
            if name not in occupancy.queues:
                raise unknown("queue", name, occupancy.queues, "queue")
        ceilings = [
            each._replace(
                held={row: amount for row, amount in each.held.items() if amount and not leaving[row]}
            )
            for name in dict.fromkeys(queues)
            for each in occupancy.ceilings(name, quota)
        ]
        goal = WithinQuota(ceilings, set(np.flatnonzero(occupancy.movable).tolist()))
        picks, fields = self._choose(goal)
        victims = [goal.options[each][0] for each in picks]
        targets = [
            QuotaTarget(
                queue=each.queue,
                flavor=each.flavor,
                resource=each.resource,
                quota=each.most,
                used=sum(each.held.values()),
                used_after=sum(each.held.values()) - sum(each.held.get(row, 0) for row in victims),
            )
            for each in ceilings
        ]
        return self._plan(victims, NodeMap({}, (), ()), (), ceilings, quotas=targets, **fields)

    def _on(self, node_map: NodeMap, nodes: Iterable[str]) -> list[int]:
        return sorted(
            {row for name in nodes for row in node_map.machines[name].rows if self.occupancy.movable[row]}
        )

    def _choose(self, goal: DrainGoal) -> tuple[Collection[int], dict[str, Any]]:
        """Also return what the plan says of the search."""
        costs = [self._costs[name] for name in self._measures]
        until = self._search_until - (1 - _TRIAL_SHARE) * (self._search_until - time.monotonic())
        kept = given_way(
            self._protections, lambda each: Chooser(goal, costs, self._bounds(each)).has_choice(until)
        )
        chooser = Chooser(goal, costs, self._bounds(kept))
        chosen = chooser.run(self._search_until)
        fields: dict[str, Any] = {"objective": list(self._measures)}
        if chosen.picks is None:
            return (), fields | {"outcome": "blocked" if chosen.is_impossible else "unknown"}
        is_least = chosen.bounds[costs[0].name] == costs[0].of(chooser.victims(chosen.picks))
        bounds = {each.name: each.shown(chosen.bounds[each.name]) for each in costs}
        proof = "optimal" if is_least else "bounded"
        return chosen.picks, fields | {"outcome": "planned", "proof": proof, "bounds": bounds}

    def _plan(
        self,
        victims: Sequence[int],
        node_map: NodeMap,
        nodes: Sequence[str],
        ceilings: Sequence[Ceiling] = (),
        admitted: Plan | None = None,
        **fields: Any,
    ) -> Drain:
        occupancy, cluster, is_asked = self.occupancy, self._cluster, victims and self._finds_restarts
        emptied = () if admitted else nodes
        after = PlannedDrain(victims, emptied, ceilings, self._deadline, admitted)
        restarts, notices = occupancy.restarts(after) if is_asked else ({}, ())
        pending = [each for each in cluster.pending() if not (admitted and each == admitted.workload)]
        if pending and any(each.outcome != "waits" for each in restarts.values()):
            text = f"What is already pending may take the room before the victims do: {some(pending, 3)}."
            notices = [*notices, Notice(code="pending-first", message=text)]
        if is_asked and len(restarts) < len(victims) and time.monotonic() > self._deadline:
            text = "Time ran out before it was known where every victim starts again. Raise --time-limit."
            notices = [*notices, Notice(code="time-limit", message=text)]
        places: dict[int, list[str]] = {}
        for name in nodes:
            for row in node_map.machines[name].rows:
                places.setdefault(row, []).append(name)
        displaced = [self._displaced(row, places.get(row, []), restarts.get(row)) for row in victims]
        return Drain(
            now=cluster.now,
            scheduler=state_of(cluster).scheduler,
            nodes=list(nodes),
            victims=sorted(displaced, key=lambda each: (-each.lost_gpu_hours, each.name)),
            other_pods=sorted(pod for name in emptied for pod in node_map.machines[name].other_pods),
            measures={
                name: cost.shown(cost.of(victims))
                for name, cost in self._costs.items()
                if name != "own-queue"
            },
            warnings=[
                *soft_breaches(self._protections, occupancy.candidates, victims),
                *node_map.notices,
                *notices,
                *cluster.warnings,
            ],
            **fields,
        )

    def _displaced(self, row: int, nodes: list[str], restart: Restart | None) -> Displaced:
        one, gpus = self.occupancy.candidates[row], self.occupancy.devices(row)
        lost_s = 0.0 if one.draining else float(self.occupancy.candidates.lost_s[row])
        return Displaced(
            name=self.occupancy.name(row),
            queue=one.queue,
            priority=one.priority,
            nodes=nodes,
            already_evicted=one.draining,
            gpus=gpus,
            running_s=one.running_s,
            lost_s=lost_s,
            lost_gpu_hours=gpus * lost_s / 3600,
            restart=restart or Restart(outcome="unknown"),
        )
