"""Opt-outs and placement rules, from the facts and from the shim's cache in the dump."""

import pytest

import reprieve
from tests.yunikorn.builders import ask, broken, cluster, codes, crowded, names, node, pod, queue

ALLOW = "yunikorn.apache.org/allow-preemption"
HOST = "kubernetes.io/hostname"
SMALL = ["small-0", "small-1", "small-2"]


def affinity(kind, app, topology=HOST, **more):
    term = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology, **more}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def with_cache(pods, facts=None, **cache):
    everyone = {f"ns/{key}": {"uid": key} for key in [*SMALL, "large", "ask"]}
    everyone |= {name if "/" in name else f"ns/{name}": {"uid": name, **each} for name, each in pods.items()}
    return reprieve.from_objects(crowded(rmDiagnostics={"cache": {"pods": everyone, **cache}}), facts=facts)


def test_what_is_not_known_is_said_to_be_assumed():
    assumed = {"opt-outs-assumed", "placement-assumed"}
    assert assumed <= set(codes(reprieve.solve(reprieve.from_objects(crowded()), "ask")))
    assert not assumed & set(codes(reprieve.solve(with_cache({}), "ask")))
    facts = {"allowPreemptSelf": {}, "allowPreemptOther": {}, "predicates": {}}
    assert not codes(reprieve.solve(reprieve.from_objects(crowded(), facts=facts), "ask"))


@pytest.mark.parametrize(
    ("own", "of_class", "stated", "opted_out"),
    [
        ("false", None, None, True),
        (None, "false", None, True),
        ("true", "false", None, False),
        ("no", "false", None, True),
        ("false", None, True, False),
    ],
)
def test_an_opt_out_comes_from_the_facts_the_pod_or_its_class(own, of_class, stated, opted_out):
    state = with_cache(
        {"large": {"annotations": {ALLOW: own}, "priorityClassName": "dear"}},
        {"allowPreemptSelf": {"large": stated}},
        priorityClasses={"dear": {"annotations": {ALLOW: of_class}}},
    )
    assert names(reprieve.solve(state, "ask")) == (SMALL if opted_out else ["large"])


def test_a_pod_with_the_policy_never_does_not_preempt():
    plan = reprieve.solve(with_cache({"ask": {"preemptionPolicy": "Never"}}), "ask")
    assert plan.outcome == "blocked" and "may-not-preempt" in codes(plan)


def test_a_checkpoint_lessens_lost_work():
    saved = with_cache({"large": {"annotations": {"reprieve/last-checkpoint": "2026-03-02T12:27:00Z"}}})
    plain, less = (reprieve.solve(each, "ask", weights={"vcore": 1000}) for each in (with_cache({}), saved))
    assert (plain.measures["lost-work"], less.measures["lost-work"]) == pytest.approx(
        (3 * 900 / 3600, 3 * 180 / 3600)
    )


@pytest.mark.parametrize(
    "pods",
    [
        {"ask": affinity("podAntiAffinity", "db"), "small-1": {"labels": {"app": "db"}}},
        {"small-1": affinity("podAntiAffinity", "db"), "ask": {"labels": {"app": "db"}}},
    ],
    ids=["the ask's", "the victim's"],
)
def test_a_pod_in_the_way_of_anti_affinity_must_go(pods):
    state = with_cache(pods)
    assert names(reprieve.solve(state, "ask")) == ["large", "small-1"]
    assert broken(state, "ask", ["large"], "n1") == {"L2"}


def test_the_shim_lengthens_the_greedys_list():
    plan = reprieve.solve(
        with_cache({"ask": affinity("podAntiAffinity", "db"), "large": {"labels": {"app": "db"}}}), "ask"
    )
    assert (names(plan.baseline), names(plan)) == (["large", *SMALL], ["large"])


@pytest.mark.parametrize(
    ("other", "scope", "outcome"),
    [
        ({}, {}, "preempt"),
        ({}, {"namespaces": ["far"]}, "blocked"),
        ({}, {"namespaceSelector": {}}, "blocked"),
        ({"status": {"phase": "Succeeded"}}, {"namespaces": ["far"]}, "preempt"),
    ],
)
def test_another_schedulers_pod_cannot_be_moved_out_of_the_way(other, scope, outcome):
    foreign = {"labels": {"app": "db"}, "nodeName": "n1", **other}
    plan = reprieve.solve(
        with_cache({"ask": affinity("podAntiAffinity", "db", **scope), "far/db": foreign}), "ask"
    )
    assert (plan.outcome, plan.baseline.outcome) == (outcome, outcome)


def test_the_last_pod_that_the_ask_must_be_near_stays():
    state = with_cache({"ask": affinity("podAffinity", "db"), "large": {"labels": {"app": "db"}}})
    assert names(reprieve.solve(state, "ask")) == SMALL
    assert broken(state, "ask", ["large"], "n1") == {"L2"}
    assert reprieve.solve(with_cache({"ask": affinity("podAffinity", "db")}), "ask").outcome == "blocked"


@pytest.mark.parametrize(("label", "outcome"), [("a100", "preempt"), ("t4", "blocked")])
def test_a_node_selector_is_held_to_the_nodes_labels(label, outcome):
    state = with_cache({"ask": {"nodeSelector": {"gpu": "a100"}}}, nodes={"n1": {"labels": {"gpu": label}}})
    assert reprieve.solve(state, "ask").outcome == outcome


def test_taints_are_judged_only_where_the_dump_has_tolerations():
    nodes = {"n1": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}
    unknown = reprieve.solve(with_cache({}, nodes=nodes), "ask")
    assert unknown.outcome == "preempt" and "taints-assumed" in codes(unknown)
    for key, outcome in (("gpu", "preempt"), ("other", "blocked")):
        state = with_cache({"ask": {"tolerations": [{"key": key, "operator": "Exists"}]}}, nodes=nodes)
        assert reprieve.solve(state, "ask").outcome == outcome


def test_a_required_node_is_cleared_of_a_pod_that_holds_the_port():
    pods = [pod("new", "root.a", "n1", 2), pod("port", "root.a", "n1", 1, age=900)]
    facts = {"predicates": {"mustEvict": {"n1": ["port"]}}}
    claims = [*pods, ask("daemon", "root.a", 2, requiredNodeId="n1")]
    plan = reprieve.solve(cluster([queue("root.a")], [node("n1", 3), node("n2", 9)], claims, facts), "daemon")
    assert (names(plan), plan.kind) == (["new", "port"], "required-node")
    assert [each.rule for each in plan.baseline.violations] == ["L2"]


def test_a_pod_that_must_go_and_is_not_yunikorns_closes_the_node():
    state = reprieve.from_objects(crowded(), facts={"predicates": {"mustEvict": {"n1": ["static-proxy"]}}})
    plan = reprieve.solve(state, "ask")
    assert (plan.outcome, plan.baseline.outcome) == ("blocked", "blocked")


def test_a_pod_that_has_been_evicted_is_no_longer_in_the_way():
    facts = {"predicates": {"mustEvict": {"n1": ["large"]}}}
    state = reprieve.from_objects(crowded(ask("next", "root.a", 3)), facts=facts)
    assert names(reprieve.solve(state.apply(reprieve.solve(state, "ask")), "next")) == SMALL
