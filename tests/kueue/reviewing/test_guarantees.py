"""Each way in which a Kueue guarantee holds or breaks, and what is said of it."""

import pytest

import reprieve
from reprieve.kueue.reviewing import REVIEWING
from reprieve.reviewing.scheduler import Effort
from tests import builders as b
from tests.builders import GPU
from tests.kueue.reviewing.trees import Tiny, regrouped, starts, submitted

USUAL = {"cpu": 64, GPU: 8}


def pair(quota=USUAL, *more, other=USUAL, flavors=("a",), **settings):
    """Queue q, with these settings, beside a usual one."""
    mine = quota if "a" in quota else {"a": quota}
    theirs = other if "a" in other else dict.fromkeys(mine, other)
    known = [b.flavor(each) if isinstance(each, str) else each for each in flavors]
    return b.cluster(known, regrouped(b.queue("q", mine, **settings) + b.queue("r", theirs)), *more)


def verdict(cluster, flavor="a", resource=GPU, queue="q"):
    [found] = [
        each
        for each in reprieve.review(cluster).guarantees
        if (each.queue, each.flavor, each.resource) == (queue, flavor, resource)
    ]
    if example := found.counterexample:
        assert not starts(
            reprieve.solve(reprieve.from_objects(example.objects), example.workload, policy="greedy")
        )
        assert example.needs_history or not starts(submitted(example))
    return found


def gist(*arguments, **options):
    found = verdict(*arguments, **options)
    return found.holds, found.sure, found.proof or [each.code for each in found.obstacles]


TWO = {"a": {"cpu": 64, GPU: 2}, "b": USUAL}
TAINT = {"nodeTaints": [{"key": "spot", "value": "yes", "effect": "NoSchedule"}]}


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: pair(), (True, 8, "reclaimed")),
        (lambda: pair({"cpu": 4, GPU: 8}), (True, 8, "reclaimed")),
        (lambda: pair(USUAL, b.fair_sharing()), (True, 8, "reclaimed")),
        (lambda: pair(cohort=None, reclaim="Never"), (True, 8, "never-lent")),
        (lambda: pair({"cpu": (64, None, 0), GPU: (8, None, 0)}, reclaim="Never"), (True, 8, "never-lent")),
        (lambda: pair(other={"cpu": (64, 0), GPU: (8, 0)}, reclaim="Never"), (True, 8, "never-lent")),
        (lambda: pair(reclaim="Never"), (False, 0, ["never-reclaims"])),
        (
            lambda: pair({"cpu": (64, None, 0), GPU: (8, None, 3)}, reclaim="Never"),
            (False, 5, ["never-reclaims"]),
        ),
        (lambda: pair({"cpu": 64, GPU: (8, None, 0)}, reclaim="Never"), (False, 0, ["never-reclaims"])),
        (lambda: pair(reclaim="LowerPriority"), (False, 0, ["lower-priority-only"])),
        (lambda: pair({"cpu": 0, GPU: 8}), (False, 0, ["side-resource"])),
        (lambda: pair({"cpu": 0, GPU: 8}, borrow={}), (False, 0, ["side-resource"])),
        (lambda: pair({"cpu": 0, GPU: 8}, b.fair_sharing()), (False, 0, ["side-resource"])),
        (lambda: pair({"cpu": 0, GPU: 8}, reclaim="Never"), (False, 0, ["never-reclaims", "side-resource"])),
        (lambda: pair({GPU: 8, "pods": 10}, other={GPU: 8, "pods": 10}), (False, 0, ["pods"])),
        (lambda: pair({GPU: 8, "pods": (10, None, 0)}, other={GPU: 8, "pods": 10}), (True, 8, "reclaimed")),
        (lambda: pair(stopPolicy="Hold"), (False, 0, ["inactive-queue"])),
        (lambda: pair(flavors=["other"]), (False, 0, ["inactive-queue"])),
        (lambda: pair(namespaceSelector=None), (False, 0, ["no-namespace"])),
        (
            lambda: pair(namespaceSelector={"matchLabels": {"team": "x"}}, reclaim="Never"),
            (False, 0, ["never-reclaims"]),
        ),
        (lambda: pair(flavors=[b.flavor(**TAINT)], reclaim="Never"), (False, 0, ["never-reclaims"])),
        (lambda: pair(flavors=b.topology(), reclaim="Never"), (False, 0, ["never-reclaims"])),
        (lambda: pair(flavors=b.topology()), (True, 8, "reclaimed")),
    ],
)
def test_one_flavor(make, expected):
    assert gist(make()) == expected


def test_the_three_figures_and_the_condition():
    found = verdict(pair({"cpu": 64, GPU: (8, 3)}, reclaim="LowerPriority"))
    assert (found.nominal, found.most, found.sure) == (8, 11, 0)
    assert found.obstacles[0].condition == "only against lower priorities"
    assert (
        found.counterexample.story
        == "While r runs 16 GPUs, a job of q that asks for 64 CPUs and 8 GPUs stays pending."
    )


def test_a_quota_of_zero_promises_nothing():
    assert gist(pair({"cpu": 0, GPU: 8}), resource="cpu") == (True, 0, "nothing-promised")


@pytest.mark.parametrize("flavors", [b.topology(), [b.flavor(**TAINT)]])
def test_a_counterexample_fails_for_the_cause_that_is_named(flavors):
    """With the remedy in place, the same job starts. So neither nodes nor taints were in its way."""
    example = verdict(pair(flavors=flavors, reclaim="Never")).counterexample
    mended = reprieve.from_objects(example.objects).update(b.queue("q", {"a": USUAL})[:1])
    assert reprieve.solve(mended, example.workload, policy="greedy").outcome == "preempt"


def test_a_cohort_of_its_own_covers_what_a_queue_borrows():
    own = b.cohort("own", "all", {"a": {"cpu": 16, GPU: 0}})
    assert gist(pair({"cpu": 0, GPU: 8}, own, cohort="own")) == (True, 8, "searched")
    neighbour = b.queue("s", {"a": {"cpu": 0, GPU: 0}}, cohort="own")
    assert gist(pair({"cpu": 0, GPU: 8}, own, neighbour, cohort="own"))[0] is False


def test_an_earlier_and_smaller_flavor_can_catch_the_job():
    cluster = pair(TWO, flavors="ab")
    assert gist(cluster, "a") == (True, 2, "reclaimed")
    assert gist(cluster, "b") == (False, 2, ["flavor-choice"])
    assert verdict(cluster, "b").obstacles[0].remedy.startswith("Give it as much quota in a as in b")
    assert gist(pair({"a": USUAL, "b": USUAL}, flavors="ab"), "b") == (True, 8, "reclaimed")
    assert gist(pair(TWO | {"a": {"cpu": 64, GPU: (2, 0)}}, flavors="ab"), "b") == (True, 8, "reclaimed")


def test_room_in_another_flavor_counts_only_if_no_job_can_rule_that_out():
    quota = {"a": {GPU: 8}, "b": {GPU: (8, None, 0)}}
    assert gist(pair(quota, other={GPU: 8}, flavors="ab", reclaim="Never"))[0] is True
    labelled = [b.flavor(name, nodeLabels={"type": name}) for name in "ab"]
    assert (
        "cannot run in b"
        in verdict(pair(quota, other={GPU: 8}, flavors=labelled, reclaim="Never")).counterexample.story
    )


def apart(cpu=64, gpus=8, *more, flavors="am", **settings):
    """CPUs are in a resource group of their own."""
    return pair(
        {"a": {GPU: gpus}, "m": {"cpu": cpu}},
        *more,
        other={"a": {GPU: 8}, "m": {"cpu": 64}},
        flavors=flavors,
        **settings,
    )


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: apart(), (True, 8, "reclaimed")),
        (lambda: apart(0), (False, 0, ["side-resource"])),
        (
            lambda: apart(0, 8, b.configuration(resources={"excludeResourcePrefixes": ["cpu"]})),
            (True, 8, "reclaimed"),
        ),
        (lambda: apart(64, (8, None, 0), reclaim="Never"), (False, 0, ["never-reclaims"])),
        (lambda: apart((64, None, 0), (8, None, 0), reclaim="Never"), (True, 8, "never-lent")),
        (lambda: apart(flavors=[*b.topology(), "m"]), (False, 0, ["topology-split"])),
        (lambda: apart(flavors=[*b.topology(flavor_name="m"), "a"]), (False, 0, ["topology-split"])),
        (
            lambda: pair(
                {"a": {GPU: 8}, "m": {"pods": 4}}, other={"a": {GPU: 8}, "m": {"pods": 4}}, flavors="am"
            ),
            (False, 0, ["pods"]),
        ),
    ],
)
def test_the_job_also_needs_what_other_groups_cover(make, expected):
    assert gist(make()) == expected


def test_a_flavor_needs_no_device_that_no_job_could_get_there():
    none = {"cpu": 64, GPU: 0}
    assert gist(pair(none, other=none), resource="cpu") == (True, 64000, "reclaimed")
    assert gist(pair({"cpu": 64, GPU: (0, 0)}), resource="cpu")[0] is True
    assert gist(pair(none), resource="cpu") == (False, 0, ["side-resource"])
    assert gist(pair({"cpu": 0, GPU: 8}, other={"cpu": 0, GPU: 8})) == (False, 0, ["side-resource"])


def mixed(**settings):
    plain = b.flavor("b", nodeLabels={"type": "b"})
    return pair({"a": USUAL, "b": USUAL}, flavors=[*b.topology(), plain], **settings)


def test_topology_is_implied_only_where_every_flavor_has_one():
    assert gist(mixed()) == (False, 0, ["topology-annotation"])
    assert gist(mixed(), "b") == (True, 8, "reclaimed")
    assert gist(mixed(reclaim="Never")) == (False, 0, ["never-reclaims", "topology-annotation"])
    assert not verdict(mixed(reclaim="Never")).counterexample.needs_history


def test_a_further_setting_breaks_a_guarantee_anew():
    changes = reprieve.review(mixed(reclaim="Never"), mixed()).changes.guarantees
    assert {each.flavor for each in changes if each.newly_broken} == {"a", "b"}
    changes = reprieve.review(mixed(), mixed(reclaim="Never")).changes.guarantees
    assert {(each.change, each.newly_broken) for each in changes} == {("gains", False)}


@pytest.mark.parametrize(
    ("settings", "local_queues", "holds", "only_lends"),
    [
        ({"namespaceSelector": None}, "r", True, True),
        ({"stopPolicy": "Hold"}, "r", True, True),
        ({}, "r", False, True),
        ({"namespaceSelector": None}, "qr", False, False),
        ({"namespaceSelector": None}, "", False, False),
        ({"namespaceSelector": None, "cohort": "own"}, "r", False, False),
    ],
)
def test_a_queue_that_only_lends_promises_nothing(settings, local_queues, holds, only_lends):
    queues = {"q": b.queue("q", 8, **{"reclaim": "Never", **settings}), "r": b.queue("r", 0)}
    objects = [each if name in local_queues else each[:1] for name, each in queues.items()]
    found = reprieve.review(b.cluster(b.flavor(), *objects))
    [own] = [each for each in found.guarantees if each.queue == "q"]
    assert (own.holds, own.sure, "only-lends" in b.codes(found)) == (holds, 0, only_lends)
    assert not (holds and found.settings)


def test_a_state_that_submitting_does_not_give_says_so():
    cluster = b.cluster(
        b.flavor(), b.queue("q", 8), b.queue("r", 0, stopPolicy="Hold"), b.running("r/job", 3)
    )
    assert verdict(cluster).counterexample.needs_history


@pytest.mark.parametrize("newest", [0, 1])
def test_a_counterexample_with_pods_does_not_rest_on_which_borrower_is_newer(newest):
    """Real Kueue once evicted the borrower with many pods, as that had been submitted last."""
    example = verdict(pair({GPU: 8, "pods": 10}, other={GPU: 8, "pods": 10})).counterexample
    jobs = [each for each in example.objects if each["kind"] == "Workload"]
    for condition in jobs[newest]["status"]["conditions"]:
        condition["lastTransitionTime"] = jobs[-1]["metadata"]["creationTimestamp"]
    assert not starts(
        reprieve.solve(reprieve.from_objects(example.objects), example.workload, policy="greedy")
    )


def test_a_borrower_on_hold_cannot_be_evicted():
    def beside(policy, *running):
        return gist(b.cluster(b.flavor(), b.queue("q", 8), b.queue("r", 0, stopPolicy=policy), running))

    assert beside("Hold")[0] is True
    assert beside("Hold", b.running("r/job", 3)) == (False, 5, ["stopped-borrower"])
    assert beside("HoldAndDrain", b.running("r/job", 3))[0] is True


def test_what_shares_decide_is_left_open():
    shared = b.cohort("all", quota={"a": {"cpu": 64, GPU: 0}})
    cluster = pair({"cpu": 0, GPU: 8}, shared, b.fair_sharing(), other={"cpu": 0, GPU: 8})
    assert gist(cluster) == (None, 0, ["side-resource"])


def test_nothing_is_refuted_without_time_for_its_replay():
    found = reprieve.review(pair(reclaim="Never"), time_limit=0)
    assert {(each.queue, each.holds) for each in found.guarantees} == {("q", None), ("r", True)}
    assert "time-limit" in b.codes(found)


def test_flavors_that_are_kept_elsewhere_are_assumed():
    found = reprieve.review(pair(flavors=[]))
    assert all(each.holds for each in found.guarantees) and "objects-assumed" in b.codes(found)


def test_a_base_shows_who_gains_and_who_loses():
    def changes(new, old):
        found = reprieve.review(new, old).changes.guarantees
        return {(each.queue, each.change, each.newly_broken) for each in found if each.resource == GPU}

    never, alone = pair(reclaim="Never"), b.cluster(b.flavor(), b.queue("q", {"a": USUAL}))
    assert changes(never, pair()) == {("q", "loses", True)}
    assert changes(pair(), never) == {("q", "gains", False)}
    assert changes(never, never) == set()
    assert changes(alone, pair()) == {("q", "loses", False), ("r", "loses", False)}
    assert [(each.object, each.change) for each in reprieve.review(alone, pair()).changes.objects] == [
        ("ClusterQueue r", "deleted"),
        ("LocalQueue r/main", "deleted"),
    ]


def test_a_dump_on_either_side_adds_its_jobs():
    jobs = b.running("r/hog", 16), b.pending("q/mine", 8)
    for new, old in [
        (pair(reclaim="Never"), pair(USUAL, jobs)),
        (pair(USUAL, jobs, reclaim="Never"), pair()),
    ]:
        changes = reprieve.review(new, old).changes
        assert [(each.workload, each.before.outcome, each.after.outcome) for each in changes.outcomes] == [
            ("q/mine", "preempt", "blocked")
        ]
        assert [(each.change, each.workloads) for each in changes.protection] == [("gains", ["r/hog"])]
        assert [each.object for each in changes.objects] == ["ClusterQueue q"]


@pytest.mark.parametrize(
    ("objects", "code"),
    [
        (b.manifest("LocalQueue", "lost", {"clusterQueue": "gone"}, "q"), "missing-queue"),
        (b.cohort("spare"), "empty-cohort"),
        (b.queue("s", 1, cohort="alll", reclaim="Never"), "lone-cohort"),
        (b.queue("s", 1, flavorFungibility={"whenCanBorrow": "TryNextFlavor"}), "no-flavor-to-choose"),
        (b.configuration(resources={"excludeResourcePrefixes": ["nvidia.com/"]}), "quota-never-charged"),
    ],
)
def test_settings_that_cannot_work_as_they_read(objects, code):
    assert {each.code for each in reprieve.review(pair(USUAL, objects)).settings} == {code}


@pytest.mark.parametrize("seed", range(12))
def test_a_queue_alone_is_judged_as_it_is_after_others(seed):
    """The replays for one tree share a cluster, which must keep nothing of the earlier ones."""
    cluster = b.cluster(Tiny(seed, flavors=1 + seed % 2).objects)
    together = list(REVIEWING.guarantees(cluster, Effort()))
    for queue in sorted({each.queue for each in together}):
        alone = REVIEWING.guarantees(cluster, Effort(queues=[queue]))
        assert [each for each in alone if each.queue == queue] == [
            each for each in together if each.queue == queue
        ]
