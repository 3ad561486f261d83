"""A proof has no counterexample, and a counterexample stays pending."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reprieve
from tests import builders as b
from tests.builders import GPU
from tests.kueue.reviewing.trees import IDLE, Tiny

_IS_LONG = os.environ.get("HYPOTHESIS_PROFILE") == "long"
MOST_STATES = 100_000 if _IS_LONG else 60
SEEDS = st.integers(0, 2**32)
SHAPES = [
    {},
    {"flavors": 2, "others": 1},
    {"flavors": 2, "resources": [GPU]},
    {"flavors": 2, "resources": [GPU], "others": 1, "sides": 1},
    {"resources": [GPU], "others": 1, "sides": 2},
]


def hold_to_brute_force(tiny, most=MOST_STATES):
    found = reprieve.review(b.cluster(tiny.objects)).guarantees
    for each in found:
        assert (each.holds is False) == (each.counterexample is not None)
        assert (each.sure == each.nominal) == (each.holds is True)
        if each.counterexample:
            tiny.check(each)
    own = [each for each in found if each.queue == IDLE and each.nominal]
    claims = {
        (each.flavor, *(tiny.largest(each.flavor) | {each.resource: each.sure}).items())
        for each in own
        if each.sure
    }
    jobs = [job for flavor, *largest in sorted(claims) for job in tiny.jobs(flavor, dict(largest))]
    for position, job in enumerate(jobs):
        job["metadata"]["name"] += f"-{position}"
    assert tiny.stuck(jobs, most) is None
    return own


@settings(max_examples=300 if _IS_LONG else 20)
@pytest.mark.parametrize("shape", SHAPES)
@given(seed=SEEDS)
def test_small_trees(shape, seed):
    tiny = Tiny(seed, **shape)
    own = hold_to_brute_force(tiny)
    policy = next(each for each in tiny.objects if each["kind"] == "ClusterQueue")["spec"]["preemption"]
    depends_on_rank = (
        tiny.fair or "borrowWithinCohort" in policy or policy["reclaimWithinCohort"] == "LowerPriority"
    )
    assert depends_on_rank or all(each.holds is not None for each in own)


def test_proofs_by_search():
    """Few random trees need one, so these are picked for it."""
    trees = (
        Tiny(seed, flavors=1 + seed % 2, others=2 - seed % 2) for seed in range(3000 if _IS_LONG else 100)
    )
    searched = [
        each
        for each in trees
        if any(
            g.proof == "searched" and g.queue == IDLE
            for g in reprieve.review(b.cluster(each.objects)).guarantees
        )
    ]
    assert searched[2:]
    for tiny in searched:
        hold_to_brute_force(tiny)
