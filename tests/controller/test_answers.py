"""What the controller does in particular situations, with a clock that the test moves."""

import pytest

from reprieve.cluster import state_of
from reprieve.contract.protections import parse_protections
from reprieve.controller import evicting
from reprieve.controller.signals import is_strange, last_word
from reprieve.kueue.api.eviction import CONFIGURED
from reprieve.kueue.judging.options import Scope
from reprieve.kueue.versions.release import stated
from reprieve.patience import Patience
from reprieve_models.workloads import Workload
from tests import builders as b
from tests.controller.promises import HUNG_S, PROTECTED, PROTECTION, Promises
from tests.controller.scenes import by, smalls
from tests.controller.stand_in import UNTRIED, condition
from tests.controller.world import World

PATIENT = Patience(wait_per_gpu_hour_s=36000, max_hold_s=20)
PROTECTIONS = parse_protections([PROTECTION])


def watched(*objects, **settings):
    world = World(b.flavor(), *objects, **settings)
    Promises(world)
    world.run(1)
    return world


def crowded(big_drain=0, labels=None, **settings):
    """For 4 GPUs, Kueue evicts every small job, and we the big one."""
    world = watched(b.queue("a", 8), **settings)
    world.start(("a/big", 4), drain=big_drain)
    world.start(*((key, 1) for key in smalls()), labels=labels)
    return world


def starts(world, key, seconds):
    return world.run(seconds, until=lambda: key in world.running())


def spared(world):
    world.run(1)
    return sum(each.evictions_spared for each in world.records)


def reasons(world):
    return [each.reason for each in world.logged("hand-over")]


def test_a_hold_that_kueue_has_written_over_keeps_nobody_from_an_answer():
    world = watched(b.queue("a", 25), patience=PATIENT)
    world.start(("a/low", 24))
    for number in range(6):
        world.submit(f"a/urgent-{number}", 2)
    world.submit("a/fits", 1, priority=0)
    assert starts(world, "a/fits", 5)
    assert len(world.logged("hold")) == 6
    world.run(1)
    assert "Held by reprieve" in condition(world.server.workloads["a/urgent-5"], "QuotaReserved")["message"]


def test_after_a_restart_of_kueue_its_new_head_is_answered():
    world = watched(b.queue("a", 12))
    world.start(("a/huge", 8))
    world.start(("a/two", 2), ("a/one-0", 1), ("a/one-1", 1), drain=70)
    world.submit("a/first", 2, priority=50)
    world.run(2)
    world.submit("a/urgent", 8)
    world.befall("kueue-down", 3)
    assert starts(world, "a/urgent", 6)


def test_a_held_job_that_kueue_admits_in_its_last_try_keeps_no_requeue_time():
    world = crowded(patience=PATIENT)
    world.submit("a/urgent", 4)
    world.run(2)
    world.befall("kueue-down", 2)
    world.finish("a/big")
    assert starts(world, "a/urgent", 4)
    world.run(2)
    assert "requeueState" not in world.server.workloads["a/urgent"]["status"]


@pytest.mark.parametrize("uses", ["a claim", "an extended resource"])
def test_a_workload_with_dra_devices_is_never_held(uses):
    api = "resource.k8s.io/v1"
    backed = {"extendedResourceName": b.GPU} if uses == "an extended resource" else {}
    given = (
        b.manifest("DeviceClass", "gpu", backed, api=api),
        b.manifest("ResourceClaimTemplate", "none", {}, "a", api),
    )
    world = crowded(patience=PATIENT, given=given)
    claims = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "none"}]}
    world.submit("a/urgent", 4, spec={} if backed else claims)
    assert starts(world, "a/urgent", 3)
    assert not world.logged("hold")


@pytest.mark.parametrize("restart", [False, True])
def test_passers_give_the_room_back_and_nobody_else_takes_it(restart):
    """The passers drain unevenly, for longer than a hold's term, while more of their like wait."""
    world = watched(
        b.queue("a", 8), patience=Patience(wait_per_gpu_hour_s=36000, max_hold_s=20, eviction_cost=0)
    )
    world.start(("a/low", 6))
    world.run(600)
    world.submit("a/urgent", 8)
    world.run(2)
    for number, drain in enumerate([1, 50, 0, 0]):
        world.start((f"a/later-{number}", 1), priority=100, drain=drain)
    if restart:
        world.befall("dead", 60)
    assert starts(world, "a/urgent", 130)
    # While we are away, Kueue evicts the old job for the two that found no room, so they pass as well.
    passers = [f"a/later-{number}" for number in range(4 if restart else 2)]
    assert sorted(each.victim for each in world.server.evictions) == [*passers, "a/low"]
    assert world.run(3, until=lambda: not world.controller.gauges()["held_workloads"])
    assert spared(world) <= -2


def test_a_passer_that_kueue_alone_would_be_running_stays():
    world = watched(b.queue("a", 8), patience=PATIENT)
    world.start(("a/low", 4))
    world.submit("a/urgent", 8)
    world.run(2)
    world.start(("a/higher", 1), priority=200)
    assert not starts(world, "a/urgent", 60)
    assert world.evicted() == {}


def test_an_eviction_that_the_hold_put_off_is_made_although_passers_took_the_right_to_it():
    world = watched(b.queue("a", 8), b.queue("b", 2), patience=PATIENT)
    world.start(("a/old", 2), ("b/borrower", 5))
    world.submit("a/owner", 4, priority=0)
    world.run(2)
    world.start(("a/higher", 3), priority=200)
    assert starts(world, "a/owner", 25)
    assert world.evicted() == by("reprieve", "b/borrower")
    assert "as Kueue chose" in world.server.evictions[0].message


def test_a_protected_passer_stays_and_the_preemptor_is_told():
    world = watched(b.queue("a", 8), patience=PATIENT, protections=PROTECTIONS)
    world.start(("a/low", 4))
    world.submit("a/urgent", 8)
    world.run(2)
    world.start(("a/serving", 1), priority=100, labels=PROTECTED)
    assert not starts(world, "a/urgent", 40)
    assert [note for _, reason, note in world.server.events if reason == "Passed" and "a/serving" in note]


def test_a_hold_ends_when_its_passers_cost_more_than_it_can_save():
    world = watched(b.queue("a", 8), patience=PATIENT)
    world.start(("a/low", 2))
    world.submit("a/urgent", 8)
    world.run(1)
    world.start(*((key, 1) for key in smalls(number=6)))
    assert "a/urgent" in world.running()
    assert (len(world.evicted()), spared(world)) == (3, -2)


def test_beside_a_queue_that_we_do_not_cover_only_a_job_that_can_reclaim_is_held():
    for reclaim, holds in (("Any", 1), ("LowerPriority", 0)):
        queues = b.cohort("inner", "all"), b.queue("a", 4, "inner", reclaim=reclaim), b.queue("b", 0)
        world = watched(*queues, patience=PATIENT, scope=Scope(frozenset(["inner"])))
        world.start(("a/low", 4))
        world.submit("a/urgent", 4)
        world.run(2)
        assert len(world.logged("hold")) == holds


def test_others_go_in_place_of_a_victim_that_does_not_stop():
    world = crowded(big_drain=HUNG_S, longest_drain_s=5)
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 9)
    assert world.evicted() == by("reprieve", "a/big", *smalls())
    assert "in place of a/big" in world.logged("evict")[-1].message
    assert spared(world) == -1


def test_with_nobody_to_go_in_its_place_that_is_said_once():
    world = crowded(big_drain=30, labels=PROTECTED, protections=PROTECTIONS, longest_drain_s=5)
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 35)
    assert (world.evicted(), reasons(world)) == (by("reprieve", "a/big"), ["slow-drain"])


def test_a_preemptor_is_held_while_kueue_would_ask_for_other_victims():
    """Kueue wants the small jobs of the first flavor for as long as our victim in the second drains."""
    world = watched(b.flavor("b"), b.queue("a", {"a": {b.GPU: 4}, "b": {b.GPU: 4}}))
    world.start(*((key, 1) for key in smalls()))
    world.start(("a/big", 4), drain=50)
    world.submit("a/waiting", 4, priority=0)
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 53)
    assert world.evicted() == by("reprieve", "a/big")


def test_if_that_victim_does_not_stop_kueues_own_go_in_its_place():
    world = watched(b.flavor("b"), b.queue("a", {"a": {b.GPU: 4}, "b": {b.GPU: 4}}), longest_drain_s=10)
    world.start(*((key, 1) for key in smalls()))
    world.start(("a/big", 4), drain=HUNG_S)
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 15)


def test_a_hold_is_renewed_in_a_cohort_that_never_rests():
    world = watched(b.queue("a", 8), b.queue("b", 1), patience=Patience(wait_per_gpu_hour_s=36000))
    world.start(("a/low", 8))
    world.submit("a/urgent", 8)
    for number in range(100):
        world.submit(f"b/brief-{number}", 1, priority=0)
        world.run(0.25)
        world.finish(f"b/brief-{number}")
        world.run(0.25)
    assert [each.action for each in world.records if each.preemptor == "a/urgent"] == ["hold"]


@pytest.mark.parametrize(
    "settings", [{"evictions_per_minute": 0}, {"policy": "greedy"}, {"time_limit": 0}, {}]
)
def test_no_hand_over_breaks_a_protection_that_a_plan_keeps(settings):
    world = crowded(labels=PROTECTED, protections=PROTECTIONS, **settings)
    world.search_s = 0 if settings else 60
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 5)
    assert world.evicted() == by("reprieve", "a/big")


def test_a_protection_that_is_broken_while_the_veto_is_off_is_reported_on_the_victim():
    world = crowded(labels=PROTECTED, protections=PROTECTIONS)
    world.befall("slow-writes", 30)
    world.submit("a/other", 1, priority=0)
    world.run(10)
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 15)
    world.run(5)
    assert {key for key, reason, _ in world.server.events if reason == "ProtectionOverruled"} == set(smalls())
    assert sorted(name for each in world.logged("overruled") for name in each.kueue_victims) == smalls()


def test_a_slow_search_costs_no_other_preemptor_its_patience():
    world = watched(b.queue("a", 1, cohort=None), b.queue("b", 1, cohort=None), patience=PATIENT)
    world.start(("a/low", 1), ("b/low", 1))
    world.search_s = 60
    world.submit("a/urgent", 1)
    world.submit("b/urgent", 1)
    world.run(10)
    assert (len(world.logged("hold")), world.evicted()) == (2, {})


def test_holds_that_outwait_one_victim_spare_one_eviction():
    world = watched(b.queue("a", 8), patience=PATIENT)
    world.start(("a/low", 8))
    world.start(*((f"a/urgent-{number}", 1) for number in range(8)), priority=100)
    world.finish("a/low")
    world.run(5)
    assert (len(world.logged("start")), spared(world)) == (8, 1)


def test_a_job_that_a_hold_tried_to_spare_is_answered_when_it_comes_back_as_a_preemptor():
    world = watched(b.queue("a", 8), patience=PATIENT)
    world.start(("a/low", 4), ("a/again", 4))
    world.start(("a/urgent", 8), priority=100)
    world.finish("a/again")
    world.run(1)
    world.start(("a/again", 8), priority=50)
    assert [each.preemptor for each in world.logged("hold")] == ["a/urgent", "a/again"]


def test_nobody_is_held_while_newcomers_run_on_the_room_of_its_victims():
    """In the cycle of the refusal, Kueue admits both newcomers, as if the victim were leaving."""
    world = watched(b.queue("a", 8), b.queue("b", 2), b.queue("c", 2), patience=PATIENT)
    world.start(("a/low", 8))
    for key, gpus in ("a/urgent", 5), ("b/new", 3), ("c/new", 3):
        world.submit(key, gpus)
    assert starts(world, "a/urgent", 4)
    assert world.running() == {"a/urgent", "b/new", "c/new"}


def test_holds_end_together_when_the_controller_is_gone():
    """If one ended first, its victim would start again in the rest of the room, and be evicted twice."""
    world = watched(b.queue("a", 4), b.queue("b", 4), patience=Patience(wait_per_gpu_hour_s=600_000))
    world.start(("a/low", 4), ("b/low", 4))
    for name, gpus in ("first", 1), ("second", 3):
        world.submit(f"a/{name}", gpus)
        world.submit(f"b/{name}", gpus)
        world.run(3)
    assert len(world.logged("hold")) == 4
    world.befall("dead", 60)
    world.run(45)
    assert sorted(each.victim for each in world.server.evictions) == ["a/low", "b/low"]
    assert len(world.running()) == 4


def test_holds_that_each_end_in_an_eviction_spare_nothing_and_add_nothing():
    world = watched(b.queue("a", 8), patience=PATIENT)
    world.start(("a/low-0", 4), ("a/low-1", 4))
    world.start(("a/urgent-0", 4), ("a/urgent-1", 4), priority=100)
    assert starts(world, "a/urgent-1", 25)
    assert (len(world.evicted()), spared(world)) == (2, 0)


def test_a_saving_is_taken_back_when_the_spared_are_evicted_after_all():
    world = crowded()
    world.start(("a/first", 4), priority=100)
    assert spared(world) == 3
    world.start(("a/second", 4), priority=100)
    assert (len(world.evicted()), spared(world)) == (5, 0)


def test_gpu_hours_are_those_of_gpus_alone():
    world = watched(b.queue("a", {"a": {b.GPU: 2, "cpu": 64}}))
    world.submit("a/low", {b.GPU: 2, "cpu": 64}, priority=0)
    world.observers.clear()
    world.run(360)
    world.start(("a/urgent", 2), priority=100)
    assert world.records[0].kueue_lost_work == pytest.approx(0.2, abs=0.002)


@pytest.mark.parametrize("mishap", ["reply lost", "killed"])
def test_an_eviction_that_we_could_not_log_at_once_is_logged_once(mishap):
    world = crowded(big_drain=20)
    world.mishaps.append(mishap)
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 25)
    assert [each.victims for each in world.logged("evict")] == [["a/big"]]


def test_where_kueue_has_begun_to_evict_it_goes_on():
    """Kueue evicts for it while we are away, and a job of higher priority then takes that room."""
    world = watched(b.queue("a", 12, queueingStrategy="StrictFIFO"))
    world.start(("a/big", 4), *((key, 1) for key in smalls(number=8)), drain=10)
    world.befall("dead", 15)
    world.run(12)
    world.start(("a/urgent", 4), priority=50)
    world.run(5)
    world.submit("a/higher", 4)
    assert starts(world, "a/urgent", 20)
    assert (world.evicted(), reasons(world)) == (by("kueue", *smalls(number=8)), ["begun"])


def test_three_rounds_in_which_the_room_is_lost_are_enough():
    world = watched(b.queue("a", 16, queueingStrategy="StrictFIFO"))
    world.start(*((f"a/big-{number}", 2) for number in range(6)), *((key, 1) for key in smalls()), drain=2)
    world.submit("a/urgent", 2, priority=50)
    for number in range(3):
        world.run(1)
        world.submit(f"a/higher-{number}", 2)
        assert starts(world, f"a/higher-{number}", 4)
    assert starts(world, "a/urgent", 5)
    assert [each.reason or each.action for each in world.records if each.preemptor == "a/urgent"] == [
        *["evict"] * 3,
        "rounds",
    ]


def test_a_decision_that_meets_what_we_do_not_model_is_kueues():
    world = crowded(
        configuration=False, given=[b.cohort("all") | {"status": {"fairSharing": {"weightedShare": 1}}}]
    )
    world.start(("a/urgent", 4), priority=100)
    assert reasons(world) == ["unmodelled"]


@pytest.mark.parametrize(
    ("version", "said"),
    [(None, "unknown"), ("v0.14.4", "none before"), ("v0.21.0", "newer than"), ("v0.19.40", "newer than")],
)
def test_the_veto_is_not_armed_on_a_release_that_we_cannot_act_on(version, said):
    world = crowded(version=version)
    assert said in world.controller.why_not_ready() and said in world.said.getvalue()
    assert world.server.heartbeat is None


@pytest.mark.parametrize(
    ("version", "allowed", "acts"),
    [
        ("v0.19.40", "v0.19.40", True),
        ("v0.21.1", "v0.21", True),
        ("v0.19.41", "v0.19.40", False),
        ("v0.15.8", "v0.15", False),
    ],
)
def test_the_operator_allows_a_release_by_name(version, allowed, acts):
    world = crowded(version=None, given=stated(version, allowed=[allowed]))
    world.start(("a/urgent", 4), priority=100)
    assert [each.victims for each in world.logged("evict")] == ([["a/big"]] if acts else [])


@pytest.mark.parametrize("version", ["v0.16.0", "v0.17.8", "v0.18.11", "v0.19.7", "v0.20.0"])
def test_it_acts_on_every_release_that_we_know(version):
    world = crowded(version=version)
    world.start(("a/urgent", 4), priority=100)
    assert world.evicted() == by("reprieve", "a/big")


@pytest.mark.parametrize(
    ("version", "gates"), [("v0.20.0", None), ("v0.19.2", {"UnadmittedWorkloadsObservability": True})]
)
def test_with_finer_reasons_kueue_leaves_our_question_and_its_strange_answer_is_noticed(version, gates):
    """Kueue replaced our message before it tried again, so its next one did not count as an answer."""
    world = crowded(version=None, given=stated(version, gates))
    world.kueue.refused = "Could not evict {}."
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 5)
    assert reasons(world) == ["unrecognised"]


def test_a_workload_that_kueue_only_calls_untried_has_no_last_word():
    said = {"type": "QuotaReserved", "status": "False", "reason": "PendingEvaluation", "message": UNTRIED}
    cluster = b.cluster(b.queue("a", 1), b.pending("a/new", 1) | {"status": {"conditions": [said]}})
    workload = state_of(cluster).workload("a/new")
    assert workload.condition("QuotaReserved").message and not last_word(workload)


def test_the_veto_refuses_an_eviction_that_names_its_preemptor_and_gives_no_uid():
    world = crowded(version="v0.20.0")
    world.kueue.configured = smalls()
    world.start(("a/urgent", 4), priority=100)
    assert world.evicted() == by("reprieve", "a/big")


def test_a_pass_is_good_for_such_an_eviction_and_the_log_knows_for_whom_it_was():
    world = World(
        b.flavor(), b.queue("a", 8), version="v0.20.0", protections=parse_protections([f"soft:{PROTECTION}"])
    )
    world.start(("a/only", 8), labels=PROTECTED, drain=2)
    world.kueue.configured = ["a/only"]
    world.submit("a/urgent", 4)
    assert starts(world, "a/urgent", 6)
    assert world.evicted() == by("kueue", "a/only")
    assert [each.preemptor for each in world.logged("gave-way")] == ["a/urgent"]


def test_our_eviction_by_a_preemption_config_names_it_and_is_counted_under_it(monkeypatch):
    queue, local = b.queue("a", 8)
    queue["metadata"]["annotations"] = {"kueue.x-k8s.io/preemption-config-name": "rules"}
    given = stated("v0.20.0", {"ConfigurablePreemptions": False})
    world, evict = watched([queue, local], version=None, given=given), evicting.evict
    monkeypatch.setattr(evicting, "evict", lambda *given: evict(*given[:3], CONFIGURED, *given[4:]))
    world.start(("a/big", 4), *((key, 1) for key in smalls()))
    world.start(("a/urgent", 4), priority=100)
    victim = world.server.workloads["a/big"]
    assert condition(victim, "Preempted")["reason"] == CONFIGURED
    assert condition(victim, "Evicted")["message"] == (
        "Preempted to accommodate a workload (UID: uid-a/urgent, JobUID: UNKNOWN) "
        "because of preemption config rules, chosen by reprieve"
    )
    assert [each["underlyingCause"] for each in victim["status"]["schedulingStats"]["evictions"]] == ["rules"]


def test_a_name_that_matches_nothing_gets_a_warning_with_the_nearest():
    settings = {
        "scope": Scope(frozenset(["reserch"])),
        "patience": Patience(queue_max_hold_s={"vison": 1, "vision": 1}),
        "protections": parse_protections(["queue-budget=speach:1"]),
    }
    world = watched(b.queue("vision", 1, "research"), b.queue("speech", 1, "research"), **settings)
    warnings = [line for line in world.said.getvalue().splitlines() if "did you mean" in line]
    assert [each.split()[-1] for each in warnings] == ["research?", "vision?", "speech?"]


@pytest.mark.parametrize(
    ("tail", "strange"),
    [
        ("", False),
        ('. Total nodes: 2; excluded: resource "gpu": 2', False),
        (". Could not evict 2 workloads", True),
    ],
)
def test_an_ordinary_topology_message_is_no_fault(tail, strange):
    message = (
        f'couldn\'t assign flavors to pod set main: topology "t" allows to fit only 1 out of 2 pod(s){tail}'
    )
    reserved = {"type": "QuotaReserved", "status": "False", "message": message}
    cluster = b.cluster(b.pending("a/job", 1) | {"status": {"conditions": [reserved]}})
    assert is_strange(cluster._state.store.get("Workload", "a/job", Workload)) == strange
