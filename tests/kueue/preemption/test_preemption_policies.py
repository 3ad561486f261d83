"""The PreemptionPolicy in `solve`: what it covers, which of several wins, and what it may bound."""

import pytest
import yaml

import reprieve
from tests import builders as b
from tests.contract.scenes import NEW, SMALL, lent_out
from tests.simulation.tables import hinted
from tests.yunikorn import builders as y

PROD = {"doNotEvict": {"matchLabels": {"tier": "prod"}}}
LARGE = ["theirs/large"]


def solved(*more, objects=None, **options):
    return reprieve.solve(b.cluster(objects or lent_out(tier="prod"), more), NEW, **options)


def said(plan, code):
    return [each.message for each in plan.warnings if each.code == code]


@pytest.mark.parametrize(
    ("scope", "victims"),
    [
        ({}, SMALL),
        ({"clusterQueues": ["theirs"]}, SMALL),
        ({"clusterQueues": ["ours"]}, LARGE),
        ({"cohorts": ["all"]}, SMALL),
        ({"cohorts": ["top"]}, SMALL),
        ({"cohorts": ["other"]}, LARGE),
        ({"clusterQueueSelector": {}}, SMALL),
        ({"clusterQueueSelector": {"matchExpressions": [{"key": "x", "operator": "Exists"}]}}, LARGE),
    ],
)
def test_a_protection_covers_what_runs_in_the_policys_queues(scope, victims):
    plan = solved(b.policy("rules", PROD, **scope), b.cohort("all", "top"), b.cohort("other"))
    assert b.names(plan) == victims


@pytest.mark.parametrize(
    ("rule", "flag"),
    [
        (PROD, "do-not-evict=tier=prod"),
        ({"minRuntime": "6m"}, "min-runtime=6m"),
        ({"maxEvictions": 0}, "max-evictions=0"),
        ({"queueBudget": "3"}, "queue-budget=3"),
        ({"minRuntime": "9h", "soft": True}, "soft:min-runtime=9h"),
    ],
)
def test_a_flag_and_a_policy_for_every_queue_mean_the_same(rule, flag):
    ours, theirs = (
        solved(b.policy("p", rule), objective="lost-work"),
        solved(protections=flag, objective="lost-work"),
    )
    assert ours.model_dump_json().replace(" of PreemptionPolicy p", "") == theirs.model_dump_json()
    assert ours.baseline.violations or rule == PROD


def test_the_protections_of_all_policies_and_of_the_flags_apply():
    plan = solved(b.policy("one", PROD), b.policy("two", {"minRuntime": "1m"}), protections="queue-budget=3")
    assert (plan.outcome, said(plan, "protected")) == (
        "blocked",
        [
            "No plan keeps to the protection do-not-evict=tier=prod of PreemptionPolicy one "
            "together with queue-budget=3."
        ],
    )


def test_check_and_a_batch_keep_a_policys_protections():
    cluster = b.cluster(lent_out(tier="prod"), b.policy("rules", PROD))
    assert [
        each.rule for each in reprieve.check(cluster, NEW, reprieve.Proposal(victims=LARGE)).violations
    ] == ["protection"]
    assert b.names(reprieve.solve_batch(cluster, [NEW]).plans[0]) == SMALL


def test_the_narrowest_objective_wins_and_the_flag_is_a_policy_for_every_queue():
    everywhere, team = (
        b.policy("all", objective="lost-work"),
        b.policy("team", objective="priority", clusterQueues=["ours"]),
    )
    cohort = b.policy("a-cohort", objective="victims", cohorts=["all"])
    assert solved(everywhere).objective == ["lost-work"]
    assert solved(everywhere, objective="victims").objective == ["victims"]
    assert solved(everywhere, cohort).objective == ["victims"]
    plan = solved(everywhere, cohort, team, objective="victims")
    assert (plan.objective, "PreemptionPolicy team" in said(plan, "policy-objective")[0]) == (
        ["priority"],
        True,
    )


def test_each_setting_of_patience_comes_from_the_narrowest_policy_that_has_it():
    wide = b.policy("all", patience={"maxHold": "20m", "waitPerGpuHour": "100h"})
    narrow = b.policy("team", clusterQueues=["ours"], patience={"maxHold": "10m"})
    assert solved().patience is None
    assert solved(b.policy(clusterQueues=["theirs"], patience={})).patience is None
    assert solved(wide).patience.longest_hold_s == 1200
    advice = solved(wide, narrow).patience
    assert (advice.longest_hold_s, (advice.not_before - b.NOW).seconds) == (600, 600)


def lost(*more, **hints):
    objects = lent_out()
    hinted(objects[-2], **hints)
    cluster = b.cluster(objects)
    return reprieve.solve(cluster.update(more), NEW).victims[0].lost_work


def test_checkpoint_defaults_count_where_no_annotation_speaks():
    policy = b.policy(checkpoints={"interval": "7m", "restartCost": "2h"})
    assert lost(policy) == lost(checkpoint_interval="7m") + 4 * 2 < lost() + 8
    assert lost(policy, restart_cost="0s") == lost(checkpoint_interval="7m")


@pytest.mark.parametrize(
    ("bounds", "hints", "as_if"),
    [
        ({"ignore": ["restart-cost"]}, {"restart_cost": "30m"}, {}),
        ({"longestRestartCost": "10m"}, {"restart_cost": "30m"}, {"restart_cost": "10m"}),
        ({"longestRestartCost": "10m"}, {"restart_cost": "5m"}, {"restart_cost": "5m"}),
        ({"longestCheckpointInterval": "7m"}, {"checkpoint_interval": "9h"}, {"checkpoint_interval": "7m"}),
    ],
)
def test_a_policy_bounds_what_a_tenant_says_of_its_losses(bounds, hints, as_if):
    assert lost(b.policy(tenantAnnotations=bounds), **hints) == lost(**as_if)


@pytest.mark.parametrize(
    ("bounds", "longest"), [({}, 0), ({"shortestMaxHold": "5m"}, 300), ({"ignore": ["max-hold"]}, 600)]
)
def test_a_tenant_cannot_skip_patience_where_a_policy_forbids_it(bounds, longest):
    objects = lent_out()
    hinted(objects[-1], max_hold="0s")
    plan = solved(b.policy(patience={"maxHold": "10m"}, tenantAnnotations=bounds), objects=objects)
    assert plan.patience.longest_hold_s == longest


@pytest.mark.parametrize(("within", "victims"), [(False, []), (True, ["theirs/newer"])])
def test_a_protection_need_not_shield_a_borrower(within, victims):
    objects = [b.flavor(), b.queue("ours", 4), b.queue("theirs", 4), b.pending(NEW, 4)]
    objects += [b.running("theirs/older", 4, minutes=9), b.running("theirs/newer", 4, minutes=5)]
    policy = b.policy("rules", {"minRuntime": "1h", "withinNominal": within})
    assert b.names(solved(policy, objects=objects)) == victims
    inside = [each for each in objects if each != b.pending(NEW, 4)][:-1]
    cluster = b.cluster(
        inside, policy, b.pending("theirs/urgent", 4), b.running("ours/full", 4, priority=500)
    )
    assert reprieve.solve(cluster, "theirs/urgent").outcome == "blocked"


def test_an_update_of_a_policy_or_a_queue_gives_what_a_fresh_load_gives():
    policy = b.policy(
        "rules", PROD, clusterQueueSelector={"matchLabels": {"team": "x"}}, checkpoints={"interval": "7m"}
    )
    objects = lent_out(tier="prod")
    [relabelled, _] = b.queue("theirs", 0)
    relabelled["metadata"]["labels"] = {"team": "x"}
    cluster = b.cluster(objects).update([policy])
    assert b.names(reprieve.solve(cluster, NEW)) == LARGE
    cluster = cluster.update([relabelled])
    fresh = b.cluster(objects).update([relabelled]).update([policy])
    assert b.names(reprieve.solve(cluster, NEW)) == SMALL
    assert reprieve.solve(cluster, NEW) == reprieve.solve(fresh, NEW)
    assert b.names(reprieve.solve(cluster.update(remove=[policy]), NEW)) == LARGE


def test_a_fault_that_the_api_server_cannot_see_is_a_warning_and_the_protections_stay():
    spec = {
        "clusterQueues": ["theirs", "thiers"],
        "objective": "fewst",
        "patience": {"urgency": 0},
        "rescueLimits": {"moveFrom": ["ourz"]},
    }
    plan = solved(b.policy("rules", PROD, **spec))
    assert b.names(plan) == SMALL
    for message, part in zip(
        said(plan, "policy-problem"), ["mean theirs?", "'ourz'", "mean fewest?", "urgency"], strict=True
    ):
        assert part in message


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"spec": {"protections": [{"minRuntme": "2h"}]}}, "spec.protections[0].minRuntme"),
        ({"spec": {"protections": [{"minRuntime": 7200}]}}, "spec.protections[0].minRuntime"),
        ({"spec": {"protections": [{"minRuntime": "-1h"}]}}, "spec.protections[0].minRuntime"),
        ({"spec": {"protections": [{"doNotEvict": None}]}}, "spec.protections[0]"),
        (
            {"spec": {"protections": [{"doNotEvict": {"tier": "prod"}}]}},
            "spec.protections[0].doNotEvict.tier",
        ),
        ({"spec": {"clusterQueues": []}}, "spec.clusterQueues"),
        ({"spec": {"clusterQueues": ["a"], "cohorts": ["b"]}}, "spec"),
        ({"apiVersion": "reprieve.io/v1"}, "apiVersion"),
        ({"apiVersion": "reprieve.dev/v2"}, "apiVersion"),
        ({"kind": "PreemptionPolicies"}, "kind"),
    ],
)
def test_a_file_with_a_misspelt_policy_is_refused(tmp_path, change, field):
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(b.policy() | change))
    with pytest.raises(reprieve.InputError) as caught:
        reprieve.load(tmp_path)
    assert caught.value.field == field


def test_a_policy_beside_a_yunikorn_dump_is_refused_and_not_ignored():
    dump = y.dump([y.queue("root.a")], [y.node("n1", 9)], [])
    with pytest.raises(reprieve.InputError, match="PreemptionPolicy rules"):
        reprieve.from_objects([dump, b.policy("rules", PROD)])
