"""What `explain` says under a PreemptionPolicy, and that it agrees with the controller."""

import random
import re
from datetime import datetime, timedelta

import pytest

import reprieve
from reprieve.cluster import state_of
from reprieve.diagnosis import overview
from reprieve.diagnosis.staging import with_running
from reprieve.kueue.api.back_off import hold
from reprieve.kueue.api.marks import HELD_FOR_PROTECTION
from reprieve.kueue.diagnosis.access import ReadAccess
from reprieve.kueue.judging.attempt import Attempt
from reprieve.kueue.judging.options import JudgingOptions
from tests import builders as b
from tests.kueue.diagnosis.checks import fix_by, prose, why
from tests.strategies import World

NEW = "q/new"
SERVING = {"doNotEvict": {"matchLabels": {"tier": "serving"}}}
YOUNG = {"minRuntime": "2h"}


def serving(workload):
    workload["metadata"]["labels"] = {"tier": "serving"}
    return workload


def full(serving_minutes=10, **queue):
    running = [b.running("q/b1", 2, minutes=30), b.running("q/b2", 2, minutes=100)]
    server = serving(b.running("q/serve", 4, minutes=serving_minutes))
    return [b.flavor(), b.queue("q", 8, **queue), server, *running]


def codes(found):
    return [each.code for each in found.reasons]


def until(found):
    said = re.search(r"A plan appears at (\S+ \S+Z)", prose(found))
    return said and datetime.fromisoformat(said[1])


def test_it_names_the_protection_whose_it_is_and_until_when():
    objects = [*full(), b.pending(NEW, 4), b.policy("young", YOUNG), b.policy("idle", {"maxEvictions": 5})]
    found = why(*objects, victim="q/serve")
    assert (found.status, found.blocking_rules) == ("blocked", ["protection"])
    assert until(found) == b.NOW + timedelta(minutes=90) and "PreemptionPolicy idle" not in prose(found)
    assert "young protects q/serve, q/b2 and q/b1 in ClusterQueue q" in prose(found)
    assert "Kueue decides alone and evicts q/serve" in prose(found)
    assert not found.victim.chosen and "young protects it until" in found.victim.details[0]
    assert "min-runtime=2h of PreemptionPolicy young" in overview(b.cluster(*objects), [NEW])[0].cause
    assert not fix_by(found, "quota").victims


def test_a_protection_that_only_prolongs_the_wait_is_named_too():
    found = why(*full(serving_minutes=110), b.pending(NEW, 4), b.policy("r", SERVING, YOUNG))
    assert until(found) == b.NOW + timedelta(minutes=90) and "do-not-evict" in found.summary


def test_a_wait_without_end_still_gets_the_fixes_that_break_nothing():
    found = why(*full(), b.pending(NEW, 2, count=3), b.policy("r", SERVING))
    assert "never ends by itself" in prose(found) and until(found) is None
    fewer = fix_by(found, "fewer-pods")
    assert sorted(b.names(fewer.plan)) == ["q/b1", "q/b2"] and "controller" in fewer.notes[0]


def test_other_victims_keep_a_protection_and_patience_puts_them_off():
    objects = [*full(), b.pending(NEW, 4), b.policy("r", SERVING, patience={"maxHold": "30m"})]
    found = why(*objects, victim="q/b1")
    assert "the controller evicts q/b1 and q/b2" in found.summary and found.victim.chosen
    assert (found.status, codes(found)) == ("preempts", ["other-victims", "patience"])
    assert "evicts q/b1 and q/b2" in with_running(b.cluster(*objects), NEW)[1]


@pytest.mark.parametrize(("gpus", "code"), [(4, "other-victims"), (8, "protection-gave-way")])
def test_a_soft_protection_gives_way_only_where_it_must(gpus, code):
    found = why(*full(), b.pending(NEW, gpus), b.policy("r", SERVING | {"soft": True}))
    assert (found.status, codes(found)) == ("preempts", [code])


def test_a_job_that_shows_our_hold_is_held():
    held = b.pending(NEW, 8) | {"status": {}}
    hold(held, b.NOW + timedelta(minutes=1), f"{HELD_FOR_PROTECTION} It is barred.", b.NOW)
    found = why(*full(), held, b.policy("r", SERVING))
    assert (found.status, found.blocking_rules, codes(found)[0]) == ("held", ["protection"], "protection")
    assert "or room appears. It is barred. If the controller stops" in prose(found) and found.fixes


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
def test_one_that_a_protection_holds_takes_no_room_from_those_behind(strategy):
    waiting = [b.pending("q/large", 8, minutes=5), b.pending(NEW, 4)]
    assert why(*full(queueingStrategy=strategy), waiting).status == "behind"
    assert why(*full(queueingStrategy=strategy), waiting, b.policy("r", SERVING)).status == "preempts"


def test_answers_do_not_depend_on_the_order_of_questions():
    waiting = [b.pending(f"q/job-{n}", gpus, minutes=9 - n) for n, gpus in enumerate([8, 4, 4, 8, 2])]
    objects = [*full(), waiting, b.policy("r", SERVING, {"minRuntime": "20m"}, patience={"maxHold": "1h"})]
    cluster = b.cluster(*objects)
    for name in cluster.pending()[::-1]:
        assert reprieve.explain(cluster, name, time_limit=120) == why(*objects, name=name)


def test_hidden_policies_cast_doubt_and_cost_nothing_else():
    cluster = b.cluster(*full(), b.pending(NEW, 4))
    sight, whole = ReadAccess(cluster, "q", ["PreemptionPolicy"]), reprieve.explain(cluster, NEW)
    found = sight.explanation(whole)
    assert (found.summary, found.plan, codes(found)) == (whole.summary, whole.plan, ["hidden-policy"])
    assert "could keep it waiting" in sight.row(overview(cluster, [NEW])[0]).cause


def drawn(seed):
    dice = random.Random(seed)
    objects = b.cluster(World(seed, fair=seed % 3 == 1, topology=seed % 4 == 3).objects())
    queues = sorted(state_of(objects).store.entries("ClusterQueue"))
    rules = [{"minRuntime": f"{dice.randint(20, 600)}m"}, YOUNG, {"queueBudget": 1}, {"maxEvictions": 0}]
    policies = [
        b.policy(
            f"p{number}",
            dice.choice(rules) | {"soft": dice.random() < 0.25, "withinNominal": dice.random() < 0.2},
            clusterQueues=dice.sample(queues, dice.randint(1, len(queues))),
        )
        for number in range(dice.randint(1, 3))
    ]
    return objects.update(policies)


def judged(cluster, name):
    return Attempt(cluster, name, JudgingOptions(time_limit=60)).judge()


def test_fixes_keep_the_protections_and_the_wait_ends_when_it_says(monkeypatch):
    monkeypatch.setattr("reprieve.kueue.judging.attempt._QUICK_S", 60)  # A busy machine must not matter.
    ends = fixes = 0
    for seed in range(250):
        cluster = drawn(seed)
        names = [e for e in cluster.pending() if reprieve.solve(cluster, e, policy="greedy").violations]
        for name in names:
            found = reprieve.explain(cluster, name, time_limit=300)
            for fix in found.fixes:
                fixed = cluster.update(fix.objects)
                assert not Attempt(fixed, name, JudgingOptions()).barrier_to(fix.plan), seed
                fixes += bool(fix.victims)
            if found.status == "preempts" or "needs-controller" in codes(found):
                assert bool(judged(cluster, name).barrier) == (found.status != "preempts"), seed
            if "protection" not in found.blocking_rules:
                continue
            end = until(found)
            before = cluster.update(now=end - timedelta(seconds=1) if end else b.NOW + timedelta(days=9))
            if "needs-controller" in codes(found):
                assert judged(before, name).barrier, seed
                assert not (end and judged(cluster.update(now=end), name).barrier), seed
            else:
                assert reprieve.solve(before, name).outcome == "blocked", seed
            if end:
                assert reprieve.solve(cluster.update(now=end), name).outcome in ("fits", "preempt"), seed
                ends += 1
    assert ends >= 3 and fixes >= 3
