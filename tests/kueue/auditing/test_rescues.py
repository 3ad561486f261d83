"""The audit of the real controller's rescues, and of the same histories with one thing made wrong."""

import copy
import csv
import io
from datetime import timedelta

import pytest

from reprieve.auditing import audit, narration
from reprieve.auditing.sheet import write_victims
from reprieve.client.slimming import slim
from reprieve.history.sources import open_sources
from reprieve.kueue.api.marks import CHOSEN, DRAINED, RESCUED, UNDONE
from reprieve.simulation.traces.arrivals import read_arrivals
from tests import builders as b
from tests.controller.memory_server import MemoryServer
from tests.controller.stand_in import condition
from tests.controller.test_rescuing import (
    MOVED,
    RACK_1,
    SCENES,
    moved_jobs,
    opened,
    other_flavors,
    reclaimed_rack,
    starts,
)
from tests.kueue.auditing.histories import SMALL, History, codes, crowded, key_of, save
from tests.kueue.rescuing import scenes

FOLLOWED = ["Pod", "PreemptionPolicy"]


@pytest.fixture(autouse=True)
def timed_writes(monkeypatch):
    store = MemoryServer.store

    def timed(server, workload):
        vars(server).setdefault("timed", []).append((server.now(), stored := store(server, workload)))
        return stored

    monkeypatch.setattr(MemoryServer, "store", timed)


def history_of(world, *more, change=lambda manifest: None):
    """`change` edits each version of each object, and drops it by returning True."""
    objects = [
        e for e in copy.deepcopy(world.server.objects) if e["kind"] not in ("Configuration", "KueueRelease")
    ]
    idle = b.manifest("Pod", "idle", {"containers": []}, "default", api="v1")
    history = History([each for each in (*objects, idle, b.policy("none"), *more) if not change(each)])
    for time, manifest in copy.deepcopy(world.server.timed):
        if not change(manifest):
            history.now = time
            history.write(
                "patch" if ("Workload", key_of(manifest)) in history.objects else "create", manifest
            )
    return history


def recorded(history, folder):
    """Save it as `reprieve record` would, from a cluster with no Pods and no policies."""
    events = [each | {"object": slim(each["object"])} for each in history.watch_events()]
    (folder := folder / "recording").mkdir(exist_ok=True)
    for kind in {each["object"]["kind"] for each in events}:
        start, rest = (
            [each for each in part if each["object"]["kind"] == kind not in FOLLOWED]
            for part in (events[: history.starting], events[history.starting :])
        )
        version = {"kind": kind, "metadata": {"resourceVersion": str(history.starting)}}
        mark = {"type": "BOOKMARK", "at": b.NOW.isoformat(), "object": version}
        items = {key_of(each["object"]): each | {"reprieve": "item"} for each in start}.values()
        save(
            folder / f"{kind}.jsonl",
            [mark | {"reprieve": "list"}, *items, mark | {"reprieve": "listed"}, *rest],
        )
    return [folder, save(folder.parent / "config.json", [history.config, history.manager])]


@pytest.fixture(params=["log", "recording"])
def audited(request, tmp_path):
    return lambda history: audit(
        *(history.files(tmp_path) if request.param == "log" else recorded(history, tmp_path))
    )


def rescued(scene, drain=3, mishaps=()):
    world, waiting, _ = scene(drain)
    world.time += 40  # By then the controller has surely seen the jobs that run.
    world.run(3)
    world.mishaps = list(mishaps)
    world.add(waiting)
    assert starts(world, key_of(waiting), 25)
    world.run(drain + 3)
    return world


def ours(report):
    return [(each.kind, each.verdict, sorted(each.victims)) for each in report.decisions]


def rules(report):
    return [(each.verdict, sorted({one.rule for one in each.violations})) for each in report.decisions]


@pytest.mark.parametrize(
    ("scene", "drain", "expected"),
    [
        (reclaimed_rack, 3, [("rescue", "optimal", RACK_1)]),
        (moved_jobs, 70, [("move", "optimal", MOVED)]),
        (other_flavors, 0, [("rescue", "optimal", []), ("rescue", "optimal", ["asr/low"])]),
    ],
)
def test_a_rescue_is_one_decision_that_counts_against_the_savings(audited, scene, drain, expected):
    report = audited(history_of(rescued(scene, drain)))
    assert (ours(report), report.warnings, report.other_evictions) == (expected, [], [])
    assert all(each.newcomer.started for each in report.decisions)
    assert f"{len(expected[-1][-1])} more than Kueue" in " ".join(narration.footnotes(report))
    assert codes(report.findings) == ["lost-work"]


def test_a_move_says_where_its_jobs_went_and_whether_they_got_there(audited):
    world = opened([*scenes.scattered(), *b.queue("d", 4)], 5)
    world.add(scenes.gang())
    assert starts(world, "a/gang")
    world.submit("d/quick", 4)
    world.run(8)
    report = audited(history_of(world))
    [lost], [placed], [decision] = world.logged("move-lost"), world.logged("move"), report.decisions
    assert {each.name: each.arrived for each in decision.evictions} == {
        lost.preemptor: False,
        placed.preemptor: True,
    }
    assert decision.verdict == "optimal"
    write_victims(report, sheet := io.StringIO())
    rows = {each["victim"]: each for each in csv.DictReader(sheet.getvalue().splitlines())}
    assert {each["moved_to"] for each in rows.values()} == {"n3", "n4"}
    said = list(narration.story(report, decision))
    assert (
        f"{placed.preemptor} was to move to {rows[placed.preemptor]['moved_to']}, and started there." in said
    )


@pytest.mark.parametrize("scene", SCENES)
def test_a_kill_at_any_write_leaves_one_legal_decision(scene, tmp_path):
    for write in range(6):
        world = rescued(scene, 2 * (write % 2), [""] * write + ["killed"])
        report = audit(*recorded(history_of(world), tmp_path))
        last = report.decisions[-1]
        is_ours = condition(world.server.workloads[last.preemptor], "QuotaReserved")["message"].endswith(
            RESCUED
        )
        assert codes(last.notes) == ["optimal" if is_ours else "unfinished"], write
        assert sorted(last.victims) == sorted(world.evicted()), write


@pytest.mark.parametrize("scene", SCENES[:2])
def test_a_rescue_that_is_cut_short_is_unfinished(audited, scene):
    world, waiting, _ = scene(3)
    world.when(lambda: world.server.evictions, lambda: world.finish("a/gang"))
    world.add(waiting)
    world.run(8)
    [decision] = audited(history_of(world)).decisions
    assert (decision.verdict, codes(decision.notes), decision.instead_of) == ("uncertain", ["unfinished"], [])


@pytest.mark.parametrize("scene", SCENES[:2])
def test_a_recording_may_begin_at_any_write_of_a_rescue(scene, tmp_path):
    """`--keep-days` folds the old part of a recording into its opening list."""
    history = history_of(rescued(scene))
    first = next(n for n, (_, _, each) in enumerate(history.writes) if condition(each, "Evicted"))
    for starting in range(first, len(history.writes)):
        history.starting = starting
        verdicts = [each.verdict for each in audit(*recorded(history, tmp_path)).decisions]
        assert verdicts in ([], ["optimal"]), starting


def setting(name, *path, to):
    """Return a change that sets one field in each version of an object that has its parent."""

    def change(manifest):
        holder = manifest if key_of(manifest) == name else {}
        for step in path[:-1]:
            holder = holder[step] if isinstance(holder, list) else holder.get(step, {})
        if holder:
            holder[path[-1]] = to

    return change


def never_evicted(name):
    return lambda manifest: key_of(manifest) == name and bool(condition(manifest, "Evicted"))


def on_hosts(name, *hosts):
    """Return a change of the placement that the controller wrote for a Workload."""

    def change(manifest):
        if key_of(manifest) == name and "by reprieve, " in condition(manifest, "QuotaReserved").get(
            "message", ""
        ):
            for each in manifest["status"].get("admission", {}).get("podSetAssignments", ()):
                each["topologyAssignment"] = scenes.place(*hosts)["main"]

    return change


def rewording(old, new):
    def change(manifest):
        for each in manifest.get("status", {}).get("conditions", ()):
            each["message"] = each.get("message", "").replace(old, new)

    return change


ASSIGNED = ("status", "admission", "podSetAssignments", 0)
QUOTA = ("spec", "resourceGroups", 0, "flavors", 0, "resources", 0, "nominalQuota")
WRONG = {
    "the queue may not reclaim": (
        reclaimed_rack,
        setting("a", "spec", "preemption", "reclaimWithinCohort", to="Never"),
        "K1",
    ),
    "it takes more than is borrowed": (reclaimed_rack, setting("b", *QUOTA, to="28"), "K5"),
    "a job stays on its nodes": (reclaimed_rack, never_evicted("b/old-n1"), "K6"),
    "it is spread over two racks": (reclaimed_rack, on_hosts("a/gang", "n1", "n3"), "K6"),
    "it is charged too little": (
        reclaimed_rack,
        setting("a/gang", *ASSIGNED, "resourceUsage", to={b.GPU: "1"}),
        "A1",
    ),
    "a moved job outranks it": (moved_jobs, setting("b/on-n1", "spec", "priority", to=900), "M1"),
    "a moved job is a bare Pod": (
        moved_jobs,
        setting("b/on-n1", "metadata", "ownerReferences", to=[{"kind": "Pod", "name": "p"}]),
        "M3",
    ),
    "it needs the moved jobs' quota": (moved_jobs, setting("a", *QUOTA, to="8"), "M4"),
    "a destination has no room": (moved_jobs, rewording('["n3"]', '["n5"]'), "M5"),
    "a moved job is put on a full node": (moved_jobs, on_hosts("b/on-n1", "n2"), "K6"),
}


@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_controller_is_caught(tmp_path, fault):
    scene, change, rule = WRONG[fault]
    [(verdict, broken)] = rules(
        history_of(rescued(scene, 40 * ("full" in fault)), change=change).audited(tmp_path)
    )
    assert (verdict, rule in broken) == ("illegal", True), broken


@pytest.mark.parametrize("fault", ["the queue may not reclaim", "a moved job outranks it"])
def test_a_forbidden_victim_is_caught_in_a_rescue_that_is_never_finished(audited, fault):
    scene, change, rule = WRONG[fault]

    def unfinished(manifest):
        return change(manifest) or (
            key_of(manifest) == "a/gang" and "admission" in manifest.get("status", {})
        )

    assert rules(audited(history_of(rescued(scene), change=unfinished))) == [("illegal", [rule])]


def test_the_victims_of_two_leaders_need_not_make_one_plan(tmp_path):
    world = rescued(reclaimed_rack, mishaps=["", "", "killed"])
    history = history_of(world, change=WRONG["it takes more than is borrowed"][1])
    [decision] = history.audited(tmp_path).decisions
    assert (decision.verdict, "changed its plan" in decision.notes[0].message) == ("uncertain", True)


def test_a_rescue_with_no_victims_needs_its_quota(audited):
    history = crowded().wait(60)
    history.mark(
        "team/new", ("QuotaReserved", True, "QuotaReserved", RESCUED), admission=history.admission("team/new")
    )
    report = audited(history)
    assert rules(report) == [("illegal", ["K3"])]
    assert list(report.rules) == ["K3"]


def test_a_hard_protection_binds_a_rescue(tmp_path):
    history = history_of(rescued(reclaimed_rack), b.policy("young", {"minRuntime": "1h"}))
    assert rules(history.audited(tmp_path)) == [("illegal", ["protection"])]


@pytest.mark.parametrize("lacking", ["PreemptionPolicy", "Pod", "Configuration"])
def test_nothing_is_accused_on_what_the_input_lacks(tmp_path, lacking):
    outranks = WRONG["a moved job outranks it"][1]
    history = history_of(rescued(moved_jobs), change=lambda each: outranks(each) or each["kind"] == lacking)
    history.config = None if lacking == "Configuration" else history.config
    assert rules(history.audited(tmp_path)) == [("uncertain", [])]


def test_a_write_that_is_lost_during_a_rescue_accuses_nobody(tmp_path):
    history = history_of(rescued(moved_jobs, 40), change=WRONG["a moved job is put on a full node"][1])
    log, config = history.files(tmp_path)
    events = history.audit_events()
    other = next(each for each in events if each["objectRef"]["name"] == "on-n3")
    time = (history.now - timedelta(seconds=20)).isoformat()
    lost = other | {"verb": "patch", "responseObject": None, "stageTimestamp": time}
    [decision] = audit(save(log, [*events, lost]), config).decisions
    assert (decision.verdict, codes(decision.notes)[0]) == ("uncertain", "gap")


def crossed(seconds_later, host="n1"):
    world, waiting, _ = moved_jobs(drain=20)

    def admit_a_newcomer():
        minutes = (b.NOW - world.now().replace(microsecond=0)).total_seconds() - seconds_later
        world.add(b.running("c/new", 1, 500, minutes=minutes / 60, hosts=[host]))

    world.when(lambda: "a/gang" in world.running(), admit_a_newcomer)
    world.add(waiting)
    world.run(5)
    return world


@pytest.mark.parametrize(("seconds_later", "undone"), [(0, "c/new"), (-2, "a/gang")])
def test_an_undo_is_legal_only_if_the_two_overdrew(audited, seconds_later, undone):
    world = crossed(seconds_later)
    assert ours(audited(history_of(world))) == [("move", "optimal", MOVED), ("undo", "optimal", [undone])]
    elsewhere = setting("c/new", *ASSIGNED, "topologyAssignment", to=scenes.place("n5")["main"])
    assert rules(audited(history_of(world, change=elsewhere))) == [("optimal", []), ("illegal", ["A2"])]


def test_an_admission_that_may_have_crossed_kueues_is_no_accusation(audited):
    history = crowded(b.pending("team/quick", 4)).finish("team/big").wait(60).admit("team/quick")
    history.mark(
        "team/new", ("QuotaReserved", True, "QuotaReserved", RESCUED), admission=history.admission("team/new")
    )
    assert rules(audited(history)) == [("uncertain", [])]


def test_an_admission_that_is_written_again_is_the_same_rescue(audited):
    world = opened(scenes.borrowed(queueingStrategy="StrictFIFO"), 2)

    def erase():
        world.server.store(next(e for e in reversed(world.server.history[:-1]) if key_of(e) == "a/gang"))

    world.when(lambda: "a/gang" in world.running(), erase)
    world.add(scenes.gang())
    world.run(10)
    assert ours(audited(history_of(world))) == [("rescue", "optimal", RACK_1)]


@pytest.mark.parametrize("ground", ["in a rescue,", UNDONE])
def test_a_drain_is_not_judged(audited, ground):
    history = crowded(b.running("team/safe", 0, priority=900))
    uid = history.workload("team/new")["metadata"]["uid"]
    message = f"{DRAINED} to accommodate a workload (UID: {uid}) {ground} {CHOSEN}"
    history.mark("team/safe", ("Evicted", True, "AdmissionCheck", message))
    written = ("QuotaReserved", True, "QuotaReserved", "by reprieve, in a drain")
    report = audited(history.mark("team/new", written, admission=history.admission("team/new")))
    assert (report.decisions, report.totals.other_evictions) == ([], {"Drained": 1})


@pytest.mark.parametrize(("message", "verdict"), [("", "excess"), (RESCUED, "uncertain")])
def test_kueue_is_not_accused_just_after_an_admission_of_ours(audited, message, verdict):
    history = crowded(b.pending("team/gang", 0))
    history.mark(
        "team/gang",
        ("QuotaReserved", True, "QuotaReserved", message),
        admission=history.admission("team/gang"),
    )
    assert audited(history.wait(8).preempt("team/new", *SMALL)).decisions[-1].verdict == verdict


def test_the_simulator_counts_each_eviction_of_a_rescue_once(tmp_path):
    for scene, victims in ((reclaimed_rack, RACK_1), (moved_jobs, MOVED)):
        with open_sources(history_of(rescued(scene)).files(tmp_path)) as sources:
            jobs = read_arrivals(sources).jobs
        assert {f"b/{e.name}": e.outcome[-1] for e in jobs if e.outcome[-1]} == dict.fromkeys(victims, 1)
