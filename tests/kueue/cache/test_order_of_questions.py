"""A cluster fills caches as it is asked, and none of them may change a later answer."""

import pytest

import reprieve
from tests import builders as b
from tests.generated import quota_cluster

OPTIONS = [{}, {"objective": "least-lost-work", "weights": {"cpu": 1.0}}, {"policy": "greedy"}]


@pytest.mark.parametrize("fair", [False, True])
def test_a_plan_does_not_depend_on_what_was_asked_before(fair):
    objects = [quota_cluster(60, 6, seed=0), [b.fair_sharing()] if fair else []]
    questions = [(name, options) for name in b.cluster(objects).pending()[::3] for options in OPTIONS]

    def asked_in_turn(questions):
        cluster = b.cluster(objects)
        return [reprieve.solve(cluster, name, **options) for name, options in questions]

    fresh = [reprieve.solve(b.cluster(objects), name, **options) for name, options in questions]
    assert asked_in_turn(questions) == fresh
    assert asked_in_turn(questions[::-1]) == fresh[::-1]
    assert len({plan.victims[0].queue for plan in fresh if plan.victims}) > 1
