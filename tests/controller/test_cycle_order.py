"""The order of heads in one cycle, which the stand-in takes from our model and real Kueue must share."""

import pytest

from tests import builders as b


@pytest.mark.parametrize(("first", "second"), ["pq", "qp"])
def test_heads_of_separate_trees_get_a_node_by_priority(site, first, second):
    """A blocked head of a StrictFIFO queue is in every cycle, so both are there when the node comes free."""
    queues = [b.queue(name, 8, None, queueingStrategy="StrictFIFO") for name in "opq"]
    site.open(
        b.topology()[0], b.flavor(topologyName="site", nodeLabels={b.RACK: "r1"}), b.node("n1"), *queues
    )
    site.run(("o/old", 8, 1))
    for queue, priority in ((second, 1), (first, 9)):
        site.submit(f"{queue}/job", 8, priority)
        site.until(
            lambda queue=queue: site.workloads().get(f"{queue}/job", {}).get("status", {}).get("conditions")
        )
    site.finish("o/old")
    site.until(lambda: site.running() - {"o/old"})
    assert site.running() == {f"{first}/job"}
