"""Shadow mode needs no right to write, and says what we would have done."""

from tests import builders as b
from tests.controller.scenes import by, crowded, smalls
from tests.programs import metric


def test_it_compares_on_the_state_that_kueue_saw(site):
    crowded(site)
    controller = site.control(mode="shadow", kubeconfig=site.plane.kubeconfig("recorder"))
    site.submit("a/urgent", 4)
    record = controller.record("evict")
    assert site.evicted() == by("kueue", *smalls())
    assert (record["mode"], record["preemptor"], record["queue"]) == ("shadow", "a/urgent", "a")
    assert (record["victims"], record["kueue_victims"], record["evictions_spared"]) == (
        ["a/big-0"],
        smalls(),
        3,
    )
    assert metric(controller, "reprieve_control_evictions_spared_total", mode="shadow") == 3

    site.submit("a/next", 4)
    record = controller.record("hand-over")
    assert (record["reason"], record["kueue_victims"], record["evictions_spared"]) == (
        "no-better",
        ["a/big-0"],
        0,
    )
    assert controller.stop() == 0
    assert "would have chosen the victims 1 time and left 1 to Kueue, sparing 3 evictions" in controller.log
    assert site.heartbeat() is None


def test_it_claims_no_saving_where_it_does_not_understand_kueue(site):
    crowded(site)
    file = site.folder / "configuration.yaml"
    file.write_text(str(b.configuration(resources={"excludeResourcePrefixes": ["nvidia.com"]})))
    controller = site.control(f"--configuration={file}", mode="shadow")
    site.submit("a/urgent", 4)
    record = controller.record("hand-over")
    assert (record["reason"], record["kueue_victims"], record["evictions_spared"]) == (
        "mismatch",
        smalls(),
        0,
    )
