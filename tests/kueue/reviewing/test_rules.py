"""What the review says about the rules of a PreemptionConfig."""

import json

import pytest
import yaml
from typer.testing import CliRunner

import reprieve
from reprieve.cli import app
from reprieve_models.preemption_configs import TRIGGERS
from tests import builders as b
from tests.kueue.reviewing.test_rules_brute_force import assert_repeats

QUOTA, TOPOLOGY = TRIGGERS[1:]
ON = b.configuration(featureGates={"ConfigurablePreemptions": True, "PriorityBoost": True})
NEVER = {"within": "Never", "reclaim": "Never"}
PLACED = [b.topology([b.HOST])[0], b.flavor(topologyName="site", nodeLabels={"pool": "a"})]


def ranked(scope, comparison="LessThan", mode="Boosted", **more):
    return {"scope": scope, "priority": {"mode": mode, "comparison": comparison}, **more}


def tier(comparison, **more):
    return {"numericLabels": [{"key": "tier", "comparison": comparison, **more}]}


def pair(*rules, ours=NEVER, theirs=NEVER, quota=4, flavor=None, both=False):
    """Return two queues, of which `ours` has the rules, or both have."""
    other = b.queue("theirs", quota, **theirs)
    other = b.ruled(other, *rules)[:2] if both else other
    return [ON, *(flavor or [b.flavor()]), *b.ruled(b.queue("ours", 4, **ours), *rules), *other]


def guarantee(objects, queue):
    return next(each for each in reprieve.review(objects).guarantees if each.queue == queue)


DEFRAGMENT = ranked("AnyClusterQueue", "LessThanOrEqual", **tier("LessThan", fallbackValue=0))
HERO = b.rule(ranked("AnyClusterQueue"))
LOW = {"scope": "WithinClusterQueue", "labelSelector": {"matchLabels": {"class": "low"}}}
NOT_LOW = {"matchExpressions": [{"key": "class", "operator": "NotIn", "values": ["low"]}]}
UNUSABLE = {
    "scope": "AnyClusterQueue",
    "labelSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]},
}
RECLAIMS, APART = {"reclaim": "Any"}, NEVER | {"cohort": None}
LOOPS = {
    "a strictly lower priority": (pair(HERO, both=True), None),
    "a hero borrows, and the lender reclaims": (pair(HERO, theirs=RECLAIMS), "reclaimWithinCohort: Any"),
    "the lender reclaims lower priorities": (pair(HERO, theirs={"reclaim": "LowerPriority"}), None),
    "the lender has nothing to reclaim": (pair(HERO, theirs=RECLAIMS, quota=0), None),
    "smaller jobs make way": (pair(b.rule(DEFRAGMENT, trigger=TOPOLOGY), flavor=PLACED, both=True), None),
    "smaller jobs make way, and reclaim": (
        pair(b.rule(DEFRAGMENT, trigger=TOPOLOGY), flavor=PLACED, theirs=RECLAIMS),
        "reclaimWithinCohort: Any",
    ),
    "no topology to trigger on": (pair(b.rule("AnyClusterQueue", trigger=TOPOLOGY), both=True), None),
    "jobs of one class": (pair(b.rule(LOW, trigger=QUOTA)), "rule rule0 of PreemptionConfig extra"),
    "that class may not evict": (pair(b.rule(LOW, preemptorSelector=NOT_LOW)), None),
    "but may by priority": (
        pair(b.rule(LOW, preemptorSelector=NOT_LOW), ours={}),
        "withinClusterQueue: LowerPriority",
    ),
    "base against boosted": (
        pair(b.rule(ranked("WithinClusterQueue")), b.rule(ranked("WithinParentCohort", mode="Base"))),
        "rule rule1 of PreemptionConfig extra",
    ),
    "two fallbacks": (
        pair(b.rule(*({"scope": "WithinLocalQueue", **tier("LessThan", fallbackValue=n)} for n in (0, 9)))),
        "rule rule0 of PreemptionConfig extra",
    ),
    "an unusable rule stops the others": (pair(b.rule(UNUSABLE), b.rule(LOW, trigger=QUOTA)), None),
    "but not for every preemptor": (
        pair(b.rule(UNUSABLE, preemptorSelector={"matchLabels": {"a": "b"}}), b.rule(LOW, trigger=QUOTA)),
        "rule rule1 of PreemptionConfig extra",
    ),
}


@pytest.mark.parametrize("case", LOOPS)
def test_a_loop_is_shown_or_ruled_out(case):
    objects, back = LOOPS[case]
    found = reprieve.review(objects).loops
    assert found.possible is bool(back)
    assert [each.by[1] for each in found.loops] == ([back] if back else [])
    for each in found.loops:
        assert_repeats(each.counterexample)


@pytest.mark.parametrize("flavor", [None, PLACED])
def test_queues_in_no_cohort_contend_only_for_nodes(flavor):
    others = {"matchExpressions": [{"key": "side", "operator": "Exists"}]}
    objects = pair(b.rule("AnyClusterQueue"), theirs=APART, flavor=flavor)
    assert guarantee(objects, "theirs").holds is not bool(flavor)
    left, right = (
        b.ruled(
            b.queue(name, 4, **APART),
            b.rule({"scope": "AnyClusterQueue", "clusterQueueSelector": wanted}),
            name=name,
        )
        for name, wanted in (("left", others), ("right", {"matchLabels": {"is": "left"}}))
    )
    b.labelled(left[0], **{"is": "left"}), b.labelled(right[0], side="right")
    assert reprieve.review([ON, *(flavor or [b.flavor()]), *left, *right]).loops.possible is bool(flavor)


def test_a_loop_that_needs_a_third_queue_to_hold_the_quota():
    names = ["left", "right"]
    rules = [
        b.ruled(
            b.queue(name, (4, 0), **NEVER),
            b.rule({"scope": "WithinCohortTree", "clusterQueueSelector": {"matchLabels": {"is": other}}}),
            name=name,
        )
        for name, other in (names, names[::-1])
    ]
    for name, own in zip(names, rules, strict=True):
        b.labelled(own[0], **{"is": name})
    objects = [ON, b.flavor(), *rules[0], *rules[1]]
    assert reprieve.review(objects).loops.possible is False
    [loop] = reprieve.review([*objects, *b.queue("third", 0, **NEVER)]).loops.loops
    assert_repeats(loop.counterexample)


def test_a_rule_breaks_the_guarantee_of_a_queue_that_it_reaches():
    found = guarantee(pair(b.rule(DEFRAGMENT), theirs=RECLAIMS, quota=(4, None, 3)), "theirs")
    assert (found.holds, found.sure, [each.code for each in found.obstacles]) == (
        False,
        1,
        ["evicted-by-rule"],
    )
    assert "rule rule0 of PreemptionConfig extra" in found.obstacles[0].message
    example = found.counterexample
    plan = reprieve.solve(reprieve.from_objects(example.objects), example.workload, policy="greedy")
    assert b.names(plan) == [example.victim]


@pytest.mark.parametrize(
    "objects",
    [
        pair(HERO, quota=(4, None, 0)),
        pair(b.rule("WithinClusterQueue"), theirs=RECLAIMS),
        pair(b.rule("AnyClusterQueue", trigger=TOPOLOGY), theirs=RECLAIMS),
        pair(
            b.rule(ranked("AnyClusterQueue", clusterQueueSelector={"matchLabels": {"a": "b"}})),
            theirs=RECLAIMS,
        ),
        [
            *pair(HERO, theirs=RECLAIMS),
            b.policy("keep", {"doNotEvict": {}, "withinNominal": True}, clusterQueues=["theirs"]),
        ],
    ],
)
def test_a_guarantee_that_no_rule_can_touch_is_proven(objects):
    assert guarantee(objects, "theirs").holds


@pytest.mark.parametrize(
    ("selectors", "holds"),
    [
        (["WithinCohortTree"], True),
        ([ranked("WithinCohortTree"), ranked("WithinCohortTree", "GreaterThanOrEqual")], True),
        ([ranked("WithinCohortTree", "LessThanOrEqual")], False),
        ([{"scope": "WithinCohortTree", "labelSelector": NOT_LOW}], False),
    ],
)
def test_a_queue_gets_its_quota_back_by_rules_that_name_every_job(selectors, holds):
    assert guarantee(pair(b.rule(*selectors)), "ours").holds is holds


def test_a_missing_config_proves_nothing_that_a_rule_could_break():
    found = reprieve.review(
        [each for each in pair(HERO, theirs=RECLAIMS) if each["kind"] != "PreemptionConfig"]
    )
    assert (found.guarantees[1].holds, found.loops.possible) == (None, None)
    assert [each.code for each in found.settings] == ["missing-preemption-config"]


@pytest.mark.parametrize(
    ("rule", "code", "words"),
    [
        (b.rule(UNUSABLE), "unusable-selector", "cannot use"),
        (b.rule(), "rule-names-nobody", "no candidateSelectors"),
        (b.rule(LOW | tier("LessThan", maxValue=-1)), "rule-names-nobody", "no labels"),
        (
            b.rule(LOW | {"clusterQueueSelector": {"matchLabels": {"a": "b"}}}),
            "rule-names-nobody",
            "no queue",
        ),
        (b.rule(LOW, trigger=TOPOLOGY), "rule-names-nobody", "topology"),
    ],
)
def test_a_rule_that_cannot_work(rule, code, words):
    [found] = reprieve.review(pair(rule)).settings
    assert (found.code, words in found.message) == (code, True)


@pytest.mark.parametrize(
    ("selector", "field"),
    [(LOW | tier("LessThan", minValue=2, maxValue=1), "numericLabels[0].minValue"), ("Anywhere", "scope")],
)
def test_a_rule_that_the_server_refuses(selector, field):
    found = reprieve.review(pair(b.rule(selector))).rejections
    assert [each.field for each in found] == [f"spec.rules[0].candidateSelectors[0].{field}"]


def test_a_change_to_a_config_alone():
    jobs = (
        b.labelled(b.running("theirs/old", 4, priority=3), tier="1"),
        b.running("ours/own", 4, priority=200),
    )
    before = b.cluster(pair(b.rule(LOW), theirs=RECLAIMS), jobs, b.pending("ours/new", 4))
    config = b.ruled(b.queue("ours", 4), HERO)[-1]
    for changes in (reprieve.what_if(before, config), reprieve.review([config], before).changes):
        assert [each.object for each in changes.objects] == ["PreemptionConfig extra"]
        assert [each.queue for each in changes.guarantees if each.newly_broken] == ["theirs"]
        assert [b.names(each.after) for each in changes.outcomes] == [["theirs/old"]]
        assert {"theirs/old"} < {
            name for e in changes.protection if e.change == "loses" for name in e.workloads
        }


def test_the_command_shows_a_proof_and_exports_a_loop(tmp_path):
    def run(objects, *more):
        (tmp_path / "in.yaml").write_text(yaml.safe_dump_all(objects))
        return CliRunner().invoke(app, ["review", str(tmp_path / "in.yaml"), "--fail-on", "loop", *more])

    safe = run(pair(HERO))
    assert (safe.exit_code, "It is proven that no rule" in safe.output) == (0, True)
    assert json.loads(run(pair(HERO), "-o", "json").output)["loops"]["possible"] is False
    assert run(pair(HERO, theirs=RECLAIMS), "--export", str(tmp_path / "out")).exit_code == 1
    cluster = reprieve.load(tmp_path / "out" / "loop-1.counterexample.yaml")
    assert b.names(reprieve.solve(cluster, "ours/new", policy="greedy")) == ["theirs/old"]
