"""The audit of YuniKorn: what it proves, and where it must not accuse."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import reprieve
from reprieve_models.yunikorn_events import Happening as H
from tests.cli.test_solve_yunikorn import prose
from tests.shared import shared
from tests.yunikorn.builders import SECOND, TIMESTAMP, ask, codes, crowded, dump, names, node, pod, queue

SMALL = ["small-0", "small-1", "small-2"]


def event(seconds, what, subject, reference="", message="", vcore=0):
    record = dict(zip(("type", "eventChangeType", "eventChangeDetail"), what.value, strict=True))
    record |= {"objectID": subject, "referenceID": reference, "message": message}
    amounts = {"resources": {"vcore": {"value": vcore}}}
    return {**record, "timestampNano": TIMESTAMP + int(seconds * SECOND), "resource": amounts}


def preemption(victims, seconds=60, asker="ask", on="n1"):
    text = f"Preempted by {asker} from application app-root.a in root.a"
    records = [event(seconds, H.MESSAGE, key, "app-root.b", text, 1) for key in victims]
    return [*records, event(seconds, H.RESERVED, on, asker)]


def arrival(key, seconds, vcore, on=None, application="app-root.b"):
    asked = [event(seconds, H.ASKED, application, key, vcore=vcore)]
    started = [
        event(seconds, H.NODE_TOOK, on, key, vcore=vcore),
        event(seconds, H.ALLOCATED, application, key, vcore=vcore),
    ]
    return asked + started if on else asked


def departure(key, seconds, vcore):
    return [
        event(seconds, H.STOPPED, "app-root.b", key, vcore=vcore),
        event(seconds, H.NODE_FREED, "n1", key, vcore=vcore),
    ]


def batch(*records, instance="one"):
    return {"InstanceUUID": instance, "EventRecords": list(records)}


def history(*records):
    """Events that begin before the dump."""
    return batch(event(-1, H.NODE_SCHEDULABLE, "n1", message="schedulable: true"), *records)


@pytest.fixture
def audited(tmp_path):
    def run(*documents, **options):
        files = [tmp_path / f"{index}.json" for index in range(len(documents))]
        for file, document in zip(files, documents, strict=True):
            file.write_text(document if isinstance(document, str) else json.dumps(document))
        return reprieve.audit(*files, **options)

    return run


def labels(report):
    return [(each.replay, each.verdict) for each in report.decisions]


def notes(report):
    return " ".join(note.message for each in report.decisions for note in each.notes)


def recording():
    return [shared(f"cases/yunikorn/{name}.json") for name in ("statedump", "events")]


def test_the_recorded_run_has_three_decisions_and_the_first_evicted_one_too_many():
    report = reprieve.audit(*recording())
    first, second, third = report.decisions
    assert (first.preemptor, first.victims) == ("api-pod-01", ["train-2-pod-14", "train-2-pod-13"])
    assert (second.preemptor, second.victims) == ("log-shipper-node-3", ["web-pod-11"])
    assert (third.preemptor, len(third.victims)) == ("root.research", 5)
    assert labels(report) == [
        ("reproduced", "excess"),
        ("unexplained", "uncertain"),
        ("explained", "optimal"),
    ]
    assert names(first.alternative) == ["train-1-pod-06"]
    assert "evicted 2 pods where 1 on node-2 is enough" in prose("audit", *recording(), "--decision", 1)
    with ThreadPoolExecutor(2) as pool:
        assert reprieve.audit(*reversed(recording()), executor=pool) == report


def test_a_stream_and_overlapping_batches_give_the_same_decisions(audited):
    state, events = (json.loads(file.read_text()) for file in recording())
    records, expected = events["EventRecords"], reprieve.audit(*recording()).decisions
    stream = "\r\n".join(map(json.dumps, [{"InstanceUUID": "one"}, *records])) + '\r\n{"type": 2, "obj'
    streamed = audited(state, stream)
    assert streamed.decisions == expected and codes(streamed) == ["cut-line"]
    assert audited(batch(*records[70:]), state, batch(*records[:100])).decisions == expected


def test_a_decision_is_selected_by_a_pods_name_and_exported_for_solve(tmp_path):
    report = reprieve.audit(*recording(), workload="default/train-2-pod-13", export=tmp_path)
    assert [each.id for each in report.decisions] == [1]
    plan = reprieve.solve(reprieve.load(tmp_path / "decision-1.yaml"), "api-pod-01")
    assert (names(plan.baseline), names(plan)) == (["train-2-pod-13", "train-2-pod-14"], ["train-1-pod-06"])


def test_without_a_dump_before_it_a_decision_is_uncertain(audited):
    events, unjudged = history(*preemption(SMALL)), [("unexplained", "uncertain")]
    assert labels(audited(crowded(), events)) == [("reproduced", "excess")]
    assert labels(audited(events)) == unjudged
    assert labels(audited(crowded(timestamp=TIMESTAMP + 61 * SECOND), events)) == unjudged
    assert codes(audited(crowded())) == ["lone-dump"]


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ([batch(*preemption(SMALL))], "Events are missing"),
        ([history(), batch(*preemption(SMALL, seconds=2), instance="two")], None),
        ([history(*departure("ghost", 30, 0), *preemption(SMALL))], "never seen to run"),
        (
            [history(*arrival("new", 1, 3, application="app-root.a"), *preemption(SMALL, asker="new"))],
            "describes new",
        ),
    ],
    ids=["events begin late", "restart", "unknown pod ends", "unknown ask"],
)
def test_holes_in_the_evidence_make_it_uncertain(audited, files, why):
    report = audited(crowded(), *files)
    assert labels(report) == [("unexplained", "uncertain")] and not report.decisions[0].savings
    assert why in notes(report) if why else "gap" in codes(report)


def test_the_next_dump_can_refute_the_rebuilt_state(audited):
    after = [record for key in SMALL for record in departure(key, 61, 1)]
    events = history(*preemption(SMALL), *after, event(200, H.UNRESERVED, "n1", "ask"))
    later = {"timestamp": TIMESTAMP + 120 * SECOND}
    queues, nodes, large = (
        [queue("root.a", 6), queue("root.b")],
        [node("n1", 6)],
        pod("large", "root.b", "n1", 3),
    )
    assert labels(audited(crowded(), events, dump(queues, nodes, [large], **later))) == [
        ("reproduced", "excess")
    ]
    assert labels(audited(crowded(), events, dump(queues, nodes, [], **later))) == [
        ("reproduced", "uncertain")
    ]


def test_a_pod_that_no_dump_describes_is_never_our_victim(audited):
    events = history(*departure("large", 10, 3), *arrival("new", 11, 3, "n1"), *preemption(SMALL))
    report = audited(crowded(), events)
    assert labels(report) == [("reproduced", "uncertain")] and "describes new" in notes(report)


def test_a_later_dump_describes_an_ask_that_came_after_the_first(audited):
    events = history(*arrival("new", 1, 3, application="app-root.a"), *preemption(SMALL, asker="new"))
    later = crowded(ask("new", "root.a", 3, age=-1), timestamp=TIMESTAMP + 61 * SECOND)
    assert labels(audited(crowded(), events, later)) == [("reproduced", "excess")]


def test_a_real_pod_takes_the_node_of_its_placeholder(audited):
    swap = [
        event(20, H.REPLACED, "app-root.b", "large", vcore=3),
        event(20, H.ALLOCATED, "app-root.b", "real", vcore=3),
    ]
    state = crowded(ask("real", "root.b", 3, age=800))
    [decision] = audited(state, history(*swap, *preemption(SMALL))).decisions
    assert names(decision.alternative) == ["real"]


def test_a_victim_that_placement_needs_is_never_surplus(audited):
    events = history(*preemption([*SMALL, "large"]))
    unknown = audited(crowded(), events)
    assert labels(unknown) == [("unexplained", "uncertain")] and "placement rule" in notes(unknown)
    stated = audited(crowded(), events, {"predicates": {"mustEvict": {"n1": [*SMALL, "large"]}}})
    assert labels(stated) == [("reproduced", "optimal")]
    [partly] = audited(
        crowded(), events, {"predicates": {"mustEvict": {"n1": ["small-2", "large"]}}}
    ).decisions
    assert names(partly.alternative) == ["large", "small-2"]


def test_a_tie_explains_another_node(audited):
    pods = [pod("p1", "root.b", "n1", 3), pod("p2", "root.b", "n2", 3), ask("ask", "root.a", 3)]
    state = dump([queue("root.a", 6), queue("root.b")], [node("n1", 3), node("n2", 3)], pods)
    assert labels(audited(state, history(*preemption(["p2"], on="n2")))) == [("explained", "optimal")]


def test_a_smaller_plan_on_a_tainted_node_is_only_possible(audited):
    pods = [*(pod(key, "root.b", "n1", 1) for key in SMALL), ask("ask", "root.a", 3)]
    pods += [
        pod("large", "root.b", "n2", 3, age=900),
        *(pod(key, "root.b", "n2", 1) for key in "xy"),
    ]
    cache = {
        "pods": {"ns/ask": {"uid": "ask"}},
        "nodes": {"n2": {"taints": [{"key": "x", "effect": "NoSchedule"}]}},
    }
    cluster = (
        [queue("root.a", 6), queue("root.b")],
        [node("n1", 3), node("n2", 5)],
        pods,
    )
    events = history(*preemption(SMALL))
    assert labels(audited(dump(*cluster), events)) == [("reproduced", "excess")]
    [decision] = audited(dump(*cluster, rmDiagnostics={"cache": cache}), events).decisions
    assert (decision.verdict, decision.savings[0].certainty) == ("uncertain", "possible")
    assert "No dump shows ports" in decision.model_dump_json()


def test_only_what_no_setting_could_allow_is_illegal_without_a_replay(audited):
    state = crowded(
        pod("own", "root.a", "n1", {"disk": 1}), pod("dear", "root.b", "n1", {"disk": 1}, priority=9)
    )
    assert labels(audited(state, history(*preemption([*SMALL, "own"])))) == [("unexplained", "illegal")]
    assert labels(audited(state, history(*preemption([*SMALL, "dear"])))) == [("unexplained", "uncertain")]


def test_evicting_in_vain_is_illegal(audited):
    pods = [pod("p1", "root.p.b", "n1", 1), pod("p2", "root.p.b", "n2", 1), ask("ask", "root.p.a", 2)]
    queues = [queue("root.p", max=2), queue("root.p.a", 2), queue("root.p.b")]
    [decision] = audited(
        dump(queues, [node("n1", 2), node("n2", 2)], pods), history(*preemption(["p1"]))
    ).decisions
    assert (decision.replay, decision.verdict) == ("reproduced", "illegal")
    assert [each.rule for each in decision.violations] == ["L3"]


def test_a_quota_change_is_compared_with_plans_that_free_as_much(audited):
    text = "Preempted by Quota change enforcement process in root.b"
    victims = [event(70, H.MESSAGE, key, "app-root.b", text, 1) for key in SMALL]
    for most in (3, 2):
        events = history(
            event(10, H.QUEUE_MAX, "root.b", vcore=most), *victims, event(70, H.QUOTA_ENFORCED, "root.b")
        )
        [decision] = audited(crowded(), events).decisions
        assert (decision.preemptor, decision.verdict, names(decision.alternative)) == (
            "root.b",
            "excess",
            ["large"],
        )


def test_other_evictions_are_listed_and_a_faulty_record_is_named(audited):
    report = audited(crowded(), history(event(9, H.LOST_WITH_NODE, "app-root.b", "large")))
    assert [(each.name, each.queue, each.reason) for each in report.other_evictions] == [
        ("large", "root.b", "ALLOC_NODEREMOVED")
    ]
    with pytest.raises(reprieve.InputError, match=r"1.json: EventRecords\[0\]: timestampNano"):
        audited(crowded(), batch({"type": 1, "timestampNano": "soon"}))
