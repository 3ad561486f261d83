"""The six promises of docs/control.md, each checked from outside: on the server's objects and on the log."""

from collections import Counter, deque
from dataclasses import dataclass
from datetime import datetime

import reprieve
from tests import builders as b
from tests.controller.stand_in import DRAIN, condition
from tests.controller.world import Cluster

PROTECTED = {"tier": "serving"}
PROTECTION = "do-not-evict=tier=serving"
HUNG_S = 10_000
_FOLLOWS_S = 2
"""An edit to a policy must be in force within this time."""
_OUR_FAULTS = ("server-down", "slow-writes", "slow-watch", "paused", "dead", "waiting")
_KUEUES_FAULTS = ("kueue-down", "kueue-stale")
_RECOVERY_S = 12
"""After a fault, a successor may need so long to take over and catch up."""


@dataclass
class Episode:
    """A preemptor from its first refusal on, beside a twin in which Kueue was not refused."""

    key: str
    twin: Cluster
    began: float
    running: set
    evictions: int
    records: int
    may_wait_s: float
    has_waited: bool = False
    """A hard protection has kept it waiting."""


class Promises:
    """Watches a `World` at every tick."""

    def __init__(self, world):
        self.world, self.episode, self.seen = world, None, Counter()
        self._refused, self._refusals, self._evictions, self._choosers = {}, 0, 0, {}
        self._untold, self._fault_ended, self._version = {}, 0.0, 0
        self._free_since = self._overdrawn_since = None
        """Kueue may admit on the strength of an eviction that was refused. Our answer must end that."""
        self._lately = deque(maxlen=2)
        """The Workloads at the last ticks, which is what the controller could judge."""
        self._rules = [(0.0, self._stated_rules())]
        """Each version of the protections, with its time."""
        world.observers.append(self.check)

    def on_both(self, act):
        """Let something happen in the world, and in the twin."""
        for cluster in filter(None, [self.world, self.episode and self.episode.twin]):
            act(cluster)

    def check(self):
        world = self.world
        self._fault_ended = max(self._fault_ended, *(world.until.get(each, 0) for each in _OUR_FAULTS))
        self._answered()
        if self._rules[-1][1] != (rules := self._stated_rules()):
            self._rules.append((world.time, rules))
        if self._overdrawn_since is not None:
            limit = 5 if self._works_since(self._overdrawn_since) else 15
            is_excused = any(world.until.get(each, 0) > self._overdrawn_since for each in _KUEUES_FAULTS)
            assert is_excused or world.time - self._overdrawn_since <= limit, "P1: over quota"
        if world.server.version != self._version:
            self._version = world.server.version
            self._check_writes()
        self._lately.append(dict(world.server.workloads))
        self._starts()
        if self._works_since(world.time - 1) and not world.time % 1:
            self._honest()

    def _check_writes(self):
        world = self.world
        assert "fault: " not in (said := world.said.getvalue()), said
        self._charged()
        for eviction in world.server.evictions[self._evictions :]:
            self._once(eviction)
            self._protected(eviction)
        self._evictions = len(world.server.evictions)
        running = world.running()
        self._choosers = {key: each for key, each in self._choosers.items() if key not in running}

    def _works_since(self, time):
        return self._fault_ended + _RECOVERY_S < time

    def _charged(self):
        workloads, running, total, on_nodes = self.world.server.workloads, self.world.running(), 0, Counter()
        for key in self.world.having("QuotaReserved"):
            admission = workloads[key]["status"]["admission"]["podSetAssignments"]
            for pod_set, assigned in zip(workloads[key]["spec"]["podSets"], admission, strict=True):
                gpus = int(pod_set["template"]["spec"]["containers"][0]["resources"]["limits"][b.GPU])
                assert assigned["resourceUsage"] == {b.GPU: str(gpus * pod_set["count"])}, (
                    f"P1: {key} is not charged"
                )
                if key in running:
                    total += gpus * pod_set["count"]
                    on_nodes.update({host: gpus * pods for host, pods in hosts_in(assigned).items()})
        quotas = (
            each["spec"]["resourceGroups"]
            for each in self.world.server.objects
            if each["kind"] == "ClusterQueue"
        )
        flavors = [flavor for [group] in quotas for flavor in group["flavors"]]
        is_over = total > sum(int(each["resources"][0]["nominalQuota"]) for each in flavors)
        nodes = (each for each in self.world.server.objects if each["kind"] == "Node")
        is_over |= any(
            on_nodes[e["metadata"]["name"]] > int(e["status"]["allocatable"][b.GPU]) for e in nodes
        )
        self._overdrawn_since = (self._overdrawn_since or self.world.time) if is_over else None

    def _answered(self):
        world = self.world
        for _, key in world.server.refusals[self._refusals :]:
            is_first = key not in self._refused
            since, last = self._refused.get(key, (world.time, world.time))
            # Kueue that does not see the objects cannot see our answer.
            since = world.time if world.time - last > 1 or world.has("kueue-stale") else since
            self._refused[key] = since, world.time
            limit = 5 if self._works_since(since) else 15
            assert world.time - since <= limit, f"P2: Kueue is refused for {key} for over {limit} s"
            if is_first:
                self._begin_episode(key)
        self._refusals = len(world.server.refusals)

    def _once(self, eviction):
        choosers, key = self._choosers.setdefault(eviction.preemptor, set()), eviction.preemptor
        if "in a rescue" in eviction.message or "same room" in eviction.message:
            return self._check_rescue(eviction)
        if eviction.is_ours:
            self.seen[
                "passed"
                if "passed" in eviction.message
                else "in place"
                if "in place" in eviction.message
                else "ours"
            ] += 1
        if (
            (not eviction.is_ours) in choosers
            and "in place" not in eviction.message
            and "passed" not in eviction.message
        ):
            is_blind = (
                not eviction.is_ours
                and self.world.has("kueue-stale")
                and not self._works_since(self.world.time)
            )
            greedy = self._plan(eviction, policy="greedy")
            is_needed = greedy and not all(each.already_evicted for each in greedy.victims)
            assert is_needed or is_blind, f"P4: {key} gets our victims and Kueue's"
        choosers.add(eviction.is_ours)
        if not eviction.is_ours and "eld by reprieve" in condition(eviction.before[key], "Requeued").get(
            "message", ""
        ):
            is_passed = any(
                each.preemptor == key and (eviction.time - each.time).seconds < 1
                for each in self.world.logged("hand-over")
            )
            assert is_passed or not self._works_since(self.world.time), (
                f"P3: Kueue evicts for {key}, which is held"
            )

        return None

    def _check_rescue(self, eviction):
        """A rescue needs no authority beyond the queue's own policy, or else the rules of a move."""
        victim, gang = (eviction.before[each] for each in (eviction.victim, eviction.preemptor))
        is_lower = victim["spec"]["priority"] < gang["spec"]["priority"]
        if "same room" in eviction.message:
            self.seen["undone"] += 1
            assert condition(gang, "QuotaReserved")["status"] == "True", (
                "P1: an admission is undone for nothing"
            )
        elif "moves to" in eviction.message:
            self.seen["moved"] += 1
            assert victim["spec"]["priority"] <= gang["spec"]["priority"], (
                f"{eviction.victim} may not be moved"
            )
            earlier = [
                e
                for e in self.world.server.evictions
                if e.victim == eviction.victim and "moves to" in e.message
            ]
            assert len(earlier) == 1, f"{eviction.victim} is moved twice"
        else:
            self.seen["rescued"] += 1
            is_own = victim["metadata"]["namespace"] == gang["metadata"]["namespace"]
            assert is_lower or not is_own, f"{eviction.victim} may not be evicted for {eviction.preemptor}"

    def _stated_rules(self):
        """Return each protection with its queues, read from the flags and the policies by code of our own."""
        flags = [(None, {"doNotEvict": {}})] if self.world.settings.protections else []
        specs = (each["spec"] for each in self.world.server.policies.values())
        return flags + [(e.get("clusterQueues"), rule) for e in specs for rule in e.get("protections", ())]

    def _covering(self, workload, now, rules):
        def covers(queues, rule):
            since = datetime.fromisoformat(condition(workload, "QuotaReserved")["lastTransitionTime"])
            if queues and workload["status"]["admission"]["clusterQueue"] not in queues:
                return False
            if "minRuntime" in rule:
                return (now - since).total_seconds() < int(rule["minRuntime"].removesuffix("s"))
            return workload["spec"]["podSets"][0]["template"]["metadata"]["labels"] == PROTECTED

        return [rule for queues, rule in rules if covers(queues, rule)]

    def _hard_protected(self):
        world = self.world
        rules = [each for each in self._rules[-1][1] if not each[1].get("soft")]
        return {
            key for key in world.running() if self._covering(world.server.workloads[key], world.now(), rules)
        }

    def _protected(self, eviction):
        """A protection counts once it has stood for a moment, so that the controller can know of it."""
        world, (changed, rules) = self.world, self._rules[-1]
        broken = self._covering(eviction.before[eviction.victim], eviction.time, rules)
        is_known = world.time - changed > _FOLLOWS_S and self._works_since(world.time - _FOLLOWS_S)
        admitted = condition(eviction.before[eviction.victim], "QuotaReserved").get("message", "")
        is_taken_back = "same room" in eviction.message and "by reprieve" in admitted
        if not broken or (changed and not is_known) or is_taken_back:
            return
        if not all(each.get("soft") for each in broken):
            assert not eviction.is_ours, f"P5: we evict {eviction.victim}"
            assert not eviction.is_led, f"P5: Kueue evicts {eviction.victim} while a controller leads"
            self.seen["overruled"] += 1
        elif self._works_since(world.time):
            self.seen["gave way"] += 1
            plans = [self._plan(eviction._replace(before=each), with_policies=True) for each in self._lately]
            is_kept = all(_is_plain(e) and "protection-gave-way" not in b.codes(e) for e in plans)
            is_late = "in place" in eviction.message or "passed" in eviction.message
            assert is_late or not is_kept, f"P5: {eviction.victim} is evicted, though a plan spares it"
        if self._works_since(world.time):
            self._untold[eviction.victim] = world.time

    def _plan(self, eviction, with_policies=False, **options):
        server = self.world.server
        objects = [
            server.objects,
            list(eviction.before.values()),
            *(server.policies.values() if with_policies else ()),
        ]
        cluster = reprieve.from_objects(objects, now=eviction.time)
        return (
            reprieve.solve(cluster, eviction.preemptor, **options)
            if eviction.preemptor in cluster.pending()
            else None
        )

    def _honest(self):
        server, records = self.world.server, self.world.records
        made = Counter(each.victim for each in server.evictions if each.is_ours)
        unlogged = made - Counter(name for each in records for name in each.victims)
        assert not unlogged, f"P6: the log lacks our eviction of {set(unlogged)}"
        told = {key for key, reason, _ in server.events if reason == "ProtectionOverruled"}
        for key, time in list(self._untold.items()):
            if self.world.time > time + 1:
                assert key in told or not self._works_since(time), f"P5: {key} is not told"
                del self._untold[key]

    def _begin_episode(self, key):
        world = self.world
        is_quiet = not world.having("Evicted") & world.having("QuotaReserved") and not any(
            condition(each, "Requeued").get("status") == "False" for each in world.server.workloads.values()
        )
        if self.episode is None and is_quiet and not world.has("kueue-stale"):
            patience = world.settings.patience
            hold = patience.max_hold_s if patience else 0
            may_wait = hold + 3 * (world.settings.longest_drain_s + 6)
            counts = len(world.server.evictions), len(world.records)
            self._free_since = None
            self.episode = Episode(key, world.twin(), world.time, world.running(), *counts, may_wait)

    def _starts(self):
        world, episode = self.world, self.episode
        if episode is None:
            return
        twin, key = episode.twin, episode.key
        twin.tick()
        if key in world.having("QuotaReserved"):
            self._compare_savings(episode)
        elif (
            key in twin.evicted()
            or condition(world.server.workloads[key], "Finished")
            or self._is_excused(episode)
        ):
            self.episode = None
        elif is_held_for_protection(world.server.workloads[key]):
            self._check_wait(key)
            episode.has_waited, episode.may_wait_s = True, episode.may_wait_s + 0.25
        elif episode.has_waited and world.having("QuotaReserved") - episode.running:
            self.episode = None  # Those that pass such a hold keep their room.
        elif (
            key not in twin.running()
            or not self._works_since(world.time)
            or any(map(world.has, _KUEUES_FAULTS))
        ):
            episode.may_wait_s += 0.25
        else:
            assert world.time - episode.began <= episode.may_wait_s, f"P3: {key} starts with Kueue alone only"

    def _check_wait(self, key):
        """It must not wait for long once Kueue has a plan with no protected victim, or it fits."""
        world = self.world
        objects = [world.server.objects, list(world.server.workloads.values())]
        greedy = reprieve.solve(reprieve.from_objects(objects, now=world.now()), key, policy="greedy")
        is_troubled = not self._works_since(world.time) or any(map(world.has, _KUEUES_FAULTS))
        if is_troubled or not self._hard_protected().isdisjoint(b.names(greedy)):
            self._free_since = None
        else:
            self._free_since = self._free_since or world.time
            assert world.time - self._free_since <= 3, (
                f"P3: {key} is held, though no protection is in its way"
            )

    def _is_excused(self, episode):
        """A protection may keep it waiting. A twin whose line waits for a hung job is no measure."""
        world, workloads = self.world, self.world.server.workloads
        passers = world.having("QuotaReserved") - episode.running
        hung = {key for key in world.having("Evicted") if _hangs(workloads[key])}
        protected = self._hard_protected()
        # The twin may have made room for a later job at the cost of an equal of the preemptor's.
        traded = {
            e.victim for e in episode.twin.server.evictions if e.preemptor != episode.key
        } & world.running()
        rank = workloads[episode.key]["spec"]["priority"]
        return any(workloads[key]["spec"]["priority"] >= rank for key in traded) or bool(
            passers & (protected | hung)
            or (hung and protected)
            or any(_hangs(workloads[key]) for key in episode.twin.evicted())
            or len(hung) > 1
            # While no controller led, Kueue let a later job pass, which now waits for a hung victim.
            or any(
                e.victim in hung and not e.is_led and e.preemptor != episode.key
                for e in world.server.evictions
            )
        )

    def _compare_savings(self, episode):
        world, key = self.world, episode.key
        if world.time - self._refused[key][1] < 1 or episode.may_wait_s:
            episode.may_wait_s = 0  # The controller needs a turn to hear of the start.
            return
        self.episode = None
        if self._works_since(episode.began) and key in episode.twin.having("QuotaReserved"):
            self.seen["compared"] += 1
            theirs = sum(each.preemptor == key for each in episode.twin.server.evictions)
            ours = sum(each.preemptor == key for each in world.server.evictions[episode.evictions :])
            claimed = sum(
                each.evictions_spared for each in world.records[episode.records :] if each.preemptor == key
            )
            assert claimed <= theirs - ours, (
                f"P6: the log claims {claimed} for {key}, and {theirs - ours} is true"
            )


def hosts_in(assignment):
    """Return the pods on each node, from either form of a pod set's topology assignment."""
    placed = assignment.get("topologyAssignment", {})
    hosts = Counter({each["values"][-1]: each["count"] for each in placed.get("domains", ())})
    for each in placed.get("slices", ()):
        values, counts, size = each["valuesPerLevel"][-1], each["podCounts"], each["domainCount"]
        named = values.get("individual", {"roots": [values.get("universal")] * size})
        names = [named.get("prefix", "") + root + named.get("suffix", "") for root in named["roots"]]
        hosts.update(dict(zip(names, counts.get("individual") or [counts["universal"]] * size, strict=True)))
    return hosts


def hosts_of(workload):
    return sum(map(hosts_in, workload["status"]["admission"]["podSetAssignments"]), Counter())


def _is_plain(plan):
    """Whether a plan evicts, and counts on nobody who drains for another."""
    return plan and plan.outcome == "preempt" and not any(each.already_evicted for each in plan.victims)


def _hangs(workload):
    return workload["metadata"]["annotations"][DRAIN] == str(HUNG_S)


def is_held_for_protection(workload):
    requeued = condition(workload, "Requeued")
    return requeued.get("status") == "False" and "for a protection" in requeued["message"]
