"""Explanations for a queue that names a PreemptionConfig."""

import re

import pytest

import reprieve
from reprieve.client.apiserver import ApiServer
from reprieve.client.slimming import slim
from reprieve.controller.essentials import essentials
from reprieve.kueue.live.reading import LiveReading
from reprieve.kueue.preemption.preemptor import BY_RULE
from tests import builders as b
from tests.client.small_server import Answer, SmallServer, kubeconfig
from tests.kueue.auditing.histories import History, key_of
from tests.kueue.diagnosis.checks import prose, starts, why
from tests.kueue.optimum.test_optimum import KINDS
from tests.kueue.preemption.test_config_rules import NEW, ON, QUOTA, TOPOLOGY, ours, scattered
from tests.strategies import PREEMPTOR, World

SPOT = {"scope": "WithinCohortTree", "labelSelector": {"matchLabels": {"tier": "spot"}}}


def full(*rules, asks=2):
    running = b.labelled(b.running("far/spot", 2), tier="spot"), b.running("far/firm", 2)
    return ON, b.flavor(), ours(0, *rules), b.queue("far", 4), *running, b.pending(NEW, asks)


def account(objects, victim):
    return " ".join(why(*objects, name=NEW, victim=victim).victim.details)


def test_a_victim_is_told_its_rule_and_a_spared_job_the_condition_that_it_fails():
    objects = full(b.rule(SPOT, name="spot-first", trigger=QUOTA))
    assert "Rule spot-first of PreemptionConfig extra names it" in account(objects, "far/spot")
    assert "Rule spot-first does not name it, as it fails labelSelector" in account(objects, "far/firm")


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (b.rule(SPOT, trigger=TOPOLOGY), f"its trigger {TOPOLOGY} does not fire"),
        (b.rule(SPOT, preemptorSelector={"matchLabels": {"a": "b"}}), "preemptorSelector does not match"),
    ],
)
def test_a_rule_that_does_not_apply_is_told_to_both(rule, words):
    assert words in account(full(rule), "far/spot")
    assert words in prose(why(*full(rule), name=NEW))


def test_no_policy_is_said_to_protect_whom_a_rule_names():
    found = why(*full(b.rule(SPOT), asks=3), name=NEW)
    assert (found.status, "config-rules" in found.blocking_rules) == ("blocked", False)
    assert "Rule rule0 names far/spot." in prose(found)
    assert "protects far/spot" not in prose(found)


def test_a_queue_of_another_tree_gives_nodes_and_is_no_member_of_the_cohort():
    taken = reprieve.explain(scattered("AnyClusterQueue", "all"), NEW, victim="apart/a").victim
    assert "frees nodes and no quota" in " ".join(taken.details)
    short = reprieve.explain(scattered("AnyClusterQueue", "all", quota=7), NEW)
    assert [each.code for each in short.settings] == ["nobody-to-reclaim-from"]
    assert "apart" not in " ".join(text for each in short.reasons for text in each.details)


def test_an_earlier_eviction_by_rule_is_traced_to_its_preemptor():
    history = History(*full(b.rule(SPOT))[1:]).evict("far/spot", NEW, BY_RULE).release("far/spot").admit(NEW)
    objects = ON, list(history.objects.values())
    said = f"to make room for {NEW}, because of preemption config extra rule rule0/0."
    assert said in prose(why(*objects, name="far/spot"))
    assert why(*objects, name=NEW, victim="far/spot").victim.chosen


@pytest.mark.parametrize(("served", "allowed"), [(True, True), (True, False), (False, False)])
def test_a_live_read_takes_the_rules_where_it_can_and_warns_elsewhere(tmp_path, served, allowed):
    gates, *objects = full(b.rule(SPOT | {"clusterQueueSelector": {"matchLabels": {"open": "yes"}}}))
    b.labelled(objects[2][0], open="yes")
    answers = {}
    for each in (one for part in objects for one in (part if isinstance(part, list) else [part])):
        group, name = f"/apis/{each['apiVersion']}", f"{each['kind'].lower()}s"
        if served or each["kind"] != "PreemptionConfig":
            answers.setdefault(group, {"resources": []})["resources"].append(
                {"kind": each["kind"], "name": name}
            )
            answers.setdefault(f"{group}/{name}", {"items": []})["items"].append(each)

    def script(request):
        path = request.path.partition("?")[0]
        if path.endswith("/preemptionconfigs") and not allowed:
            return Answer(403)
        return Answer(body=answers.get(path, {"items": []}))

    with SmallServer(script) as server:
        read = [each for _, each in LiveReading(ApiServer(kubeconfig(tmp_path / "config", server.url), None))]
    as_the_controller_keeps = [essentials(slim(each)) for each in read]
    plan = reprieve.solve(b.cluster(gates, as_the_controller_keeps), NEW)
    assert (b.names(plan), "preemption-config" in b.codes(plan)) == (
        ["far/spot"] if allowed else [],
        not allowed,
    )


def assert_explained(world):
    cluster = world.cluster()
    found = reprieve.explain(cluster, PREEMPTOR, time_limit=120)
    assert all(starts(cluster.update(fix.objects), PREEMPTOR) for fix in found.fixes)
    named = re.findall(r"Rule \S+ names ([^.]*)\.(?! It fires)", prose(found))
    protected = re.findall(r"That protects ([^.]*)\.", prose(found))
    assert not set(re.findall(r"q\d/w\d+", str(named))) & set(re.findall(r"q\d/w\d+", str(protected)))
    greedy = found.plan.baseline or found.plan
    reasons = {each.name: each.reason for each in greedy.victims}
    for name in (key_of(each) for each in world.objects() if each["kind"] == "Workload"):
        if name != PREEMPTOR:
            told = reprieve.explain(cluster, PREEMPTOR, victim=name, time_limit=120).victim
            by_rule = told.chosen and reasons[name] == BY_RULE
            assert by_rule == ("of PreemptionConfig extra names it" in " ".join(told.details))


@pytest.mark.parametrize("kind", KINDS)
def test_under_random_rules_every_job_gets_an_answer_and_every_fix_works(kind):
    for seed in range(5):
        assert_explained(World(seed, **KINDS[kind], running=5, rules=True))
