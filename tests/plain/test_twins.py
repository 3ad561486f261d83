"""Plain input gives what its Kueue twin gives, in words of its own."""

import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reprieve
from reprieve import Job, Node, Queue
from tests import builders as b
from tests.plain.worlds import ago, twin, world

FOREIGN = re.compile(
    r"(?i)kube|kueue|namespace|flavor|\(plain\)|cohort|workload|\bpods?\b|ClusterQueue|LocalQueue"
)


def texts(value):
    """Yield every text in a result, but for the names of its fields."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts(each)


def gist(plan):
    victims = [each.name.rpartition("/")[2] for each in plan.victims]
    return plan.outcome, plan.proof, plan.measures, victims, [each.after for each in plan.fair_shares]


@settings(max_examples=150)
@given(seed=st.integers(0, 2**32), objective=st.sampled_from(["fewest", "least-lost-work", "careful"]))
def test_a_plain_cluster_is_decided_as_its_twin(seed, objective):
    plain = world(random.Random(seed))
    cluster, job = plain.cluster(), plain.jobs[-2]
    ours = reprieve.solve(cluster, "new", objective=objective)
    theirs = reprieve.solve(twin(plain), f"{job.queue}/new", objective=objective)
    assert (gist(ours), gist(ours.baseline)) == (gist(theirs), gist(theirs.baseline))
    assert ours.warnings == cluster.warnings == []
    assert cluster.jobs() == {each.name: each for each in plain.jobs}


@pytest.mark.parametrize("seed", range(40))
def test_every_answer_is_in_plain_words_and_can_be_used(seed):
    plain = world(random.Random(seed))
    cluster, running = plain.cluster(), [each.name for each in plain.jobs if each.started]
    plan = reprieve.solve(cluster, "new", rescue="move")
    explanation = reprieve.explain(cluster, "new", victim=next(iter(running), None))
    answers = [
        plan,
        explanation,
        reprieve.check(cluster, "new", reprieve.Proposal(victims=running[: seed % 4])),
    ]
    answers += [reprieve.solve_batch(cluster, ["new", "next"]), reprieve.queue_tree(cluster)]
    answers += [reprieve.drain(cluster, queue="q0"), review := reprieve.review(cluster)]
    answers += [reprieve.drain(cluster, level="rack", count=1)] if plain.nodes else []
    answers += [reprieve.what_if(cluster, Queue("q1", parent="org", guarantee={"gpu": 1}))]
    assert [e for each in answers for e in texts(each.model_dump()) if FOREIGN.search(e)] == []

    stored = reprieve.Plan.model_validate_json(plan.model_dump_json())
    assert reprieve.check(cluster, "new", stored).legal
    if plan.outcome in ("fits", "preempt"):
        after = cluster.apply(stored).jobs()
        assert after["new"].started == b.NOW and len(after["new"].nodes) == after["new"].tasks * bool(
            plain.nodes
        )
        assert all(bool(after[each.name].started) == bool(plan.moves) for each in plan.victims)
        assert reprieve.from_queues(plain.queues, after.values(), plain.nodes).jobs() == after
    for fix in explanation.fixes:
        fixed = cluster.update(json.loads(json.dumps(fix.objects)))
        assert reprieve.solve(fixed, "new", policy="greedy").outcome in ("fits", "preempt"), fix.changes
    for example in filter(None, (each.counterexample for each in review.guarantees)):
        shown = reprieve.from_objects(example.objects)
        assert reprieve.solve(shown, example.workload, policy="greedy").outcome == "blocked"


@settings(max_examples=60)
@given(
    names=st.lists(
        st.text(min_size=1)
        | st.sampled_from(["a/b", "my pod", "Kueue", "Workload", "(plain)", " ", "job/x"]),
        min_size=6,
        max_size=6,
        unique=True,
    )
)
def test_names_are_any_text(names):
    root, lender, borrower, old, new, node = names
    queues = [Queue(root), Queue(lender, parent=root, guarantee={"gpu": 8}), Queue(borrower, parent=root)]
    jobs = [
        Job(old, queue=borrower, requests={"gpu": 8}, started=ago(60), nodes=[node]),
        Job(new, queue=lender, requests={"gpu": 8}),
    ]
    cluster = reprieve.from_queues(queues, jobs, [Node(node, capacity={"gpu": 8})], b.NOW)
    plan = reprieve.solve(cluster, new)
    assert [(each.name, each.queue, each.lost_work) for each in plan.victims] == [(old, borrower, 8)]
    assert cluster.apply(plan).pending() == [old] and cluster.apply(plan).job(new).nodes == (node,)
    assert f"evicts {old}" in reprieve.explain(cluster, new).summary
