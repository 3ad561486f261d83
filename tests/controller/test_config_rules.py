"""The controller follows a PreemptionConfig into another cohort tree. The test moves the clock."""

import pytest

from reprieve.kueue.versions.release import stated
from tests import builders as b
from tests.controller.promises import PROTECTED
from tests.controller.test_protecting import SERVING, is_waiting, starts
from tests.controller.world import World
from tests.kueue.preemption.test_config_rules import NEW, TOPOLOGY, ours


def scattered(*protected, drain=0, **settings):
    queues = ours(8, b.rule("AnyClusterQueue", trigger=TOPOLOGY)), b.queue("apart", 4, "other")
    given = [*stated("v0.20.0", {"ConfigurablePreemptions": True}), queues[0].pop()]
    world = World(b.topology(), b.node("n1"), b.node("n2"), *queues, given=given, version=None, **settings)
    world.server.put_policy(b.policy("serving", SERVING, clusterQueues=["apart"], objective="fewest"))
    for name, gpus, host, minutes in (("a", 1, "n1", 1), ("b", 1, "n1", 2), ("c", 2, "n2", 3)):
        running = b.running(f"apart/{name}", gpus, hosts=[host], minutes=minutes)
        world.add(running, drain, PROTECTED if name in protected else None)
    world.run(1)
    world.submit(NEW, 8, topologyRequest={"required": b.HOST})
    return world


@pytest.mark.parametrize("drain", [0, 5])
def test_it_evicts_fewer_in_another_tree(drain):
    world = scattered(drain=drain, objective="fewest")
    assert starts(world, NEW, 10)
    assert world.evicted() == {"apart/c": "reprieve"}


def test_a_hard_protection_in_the_other_tree_holds():
    world = scattered("a", "c")
    assert not starts(world, NEW, 30)
    assert is_waiting(world, NEW)
    assert world.evicted() == {}


def test_a_preemptor_that_is_left_to_kueue_may_take_the_unprotected_there():
    world = scattered("c")
    assert starts(world, NEW, 5)
    assert set(world.evicted()) == {"apart/a", "apart/b"}
