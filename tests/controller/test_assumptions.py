"""`--checkpoint` and `--restart` price the controller's savings, and bear on whom it chooses."""

import pytest

from tests import builders as b
from tests.controller.test_answers import starts, watched


def preempted(*policies, **settings):
    """Kueue would take two young jobs of 2 GPUs, in place of one of 4 that has run for five hours."""
    world = watched(b.queue("a", 8), **settings)
    for each in policies:
        world.server.put_policy(each)
    world.add(b.running("a/old", 4, minutes=300))
    world.start(("a/young-0", 2), ("a/young-1", 2))
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 10)
    return world


@pytest.mark.parametrize(
    ("policies", "settings", "victims"),
    [
        ([], {}, {"a/young-0", "a/young-1"}),
        ([], {"checkpoint_s": 0.0}, {"a/old"}),
        (
            [b.policy("rules", checkpoints={"interval": "24h"})],
            {"checkpoint_s": 0.0},
            {"a/young-0", "a/young-1"},
        ),
    ],
)
def test_the_options_choose_victims_unless_a_policy_says_otherwise(policies, settings, victims):
    assert preempted(*policies, **settings).evicted().keys() == victims


def test_a_record_has_what_was_assumed():
    [record] = preempted(checkpoint_s=0.0, restart_s=900.0).logged("evict")
    assert (record.checkpoint_s, record.restart_s, record.lost_work) == (0, 900, pytest.approx(1))


def test_the_summary_says_a_loss_in_words():
    summary = preempted(objective="fewest").controller.journal.summary()
    assert "sparing 1 eviction but losing 21" in summary and summary.endswith("GPU-hours more")
