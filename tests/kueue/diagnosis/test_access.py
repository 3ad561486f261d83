"""What a user of one namespace is told, for each thing that the namespace itself can show."""

import pytest

import reprieve
from reprieve.client.apiserver import ApiServer
from reprieve.kueue.diagnosis.access import ReadAccess
from reprieve.kueue.live.reading import LiveReading
from tests import builders as b
from tests.client.small_server import Answer, SmallServer, kubeconfig

CLUSTER_QUEUE, LOCAL_QUEUE = b.queue("q", 8)
NEW = b.pending("q/new", 4)
QUOTAS = ("ClusterQueue", "Cohort", "ResourceFlavor")


def told(*objects, hidden=QUOTAS, places=None):
    cluster = b.cluster(*objects)
    sight = ReadAccess(cluster, "q", hidden, ("LocalQueue", "Workload"), places or {})
    answer = sight.explanation(reprieve.explain(cluster, "q/new"))
    assert answer.warnings[-1].code == "hidden"
    lines = [answer.summary, *(line for each in answer.reasons for line in (each.message, *each.details))]
    return answer.status, " ".join(lines)


def changed(manifest, section, **fields):
    return manifest | {section: manifest.get(section, {}) | fields}


INACTIVE = b.condition("Active") | {
    "status": "False",
    "message": "Can't submit new workloads to clusterQueue",
}
EVICTED = b.condition("Evicted", 5, "PodsReadyTimeout")


@pytest.mark.parametrize(
    ("objects", "status", "words"),
    [
        ([LOCAL_QUEUE, changed(NEW, "spec", queueName="mian")], "blocked", "no LocalQueue mian, only main"),
        ([changed(LOCAL_QUEUE, "spec", stopPolicy="Hold"), NEW], "blocked", "is stopped"),
        ([changed(LOCAL_QUEUE, "status", conditions=[INACTIVE]), NEW], "blocked", "Can't submit new"),
        ([LOCAL_QUEUE, changed(NEW, "spec", active=False)], "held", "deactivated"),
        (
            [LOCAL_QUEUE, changed(NEW, "status", conditions=[EVICTED])],
            "unknown",
            "evicted at 2026-01-01 11:55",
        ),
        ([LOCAL_QUEUE, NEW, b.running("q/old", 6)], "unknown", "q/old: 6 GPUs, at priority 0"),
        ([LOCAL_QUEUE, NEW, b.pending("q/urgent", 1, 900)], "unknown", "ranks behind q/urgent"),
        ([LOCAL_QUEUE, b.running("q/new", 4)], "running", "admitted"),
    ],
)
def test_what_the_namespace_shows(objects, status, words):
    found, said = told(objects)
    assert found == status and words in said and "not in the input" not in said


@pytest.mark.parametrize(
    ("reserved", "waiting", "status"),
    [(None, 1, "unknown"), (2, 1, "fits"), (2, 3, "unknown"), (6, 1, "unknown")],
)
def test_it_fits_only_where_the_status_of_the_queue_rules_out_hidden_rivals(reserved, waiting, status):
    usage = [{"name": "a", "resources": [{"name": b.GPU, "total": reserved}]}] if reserved else []
    queue = changed(CLUSTER_QUEUE, "status", flavorsReservation=usage, pendingWorkloads=waiting)
    assert told(b.flavor(), queue, LOCAL_QUEUE, NEW, hidden=())[0] == status


def test_the_place_in_line_comes_from_the_visibility_api(tmp_path):
    kueue, visibility = f"/apis/{b.API}", "/apis/visibility.kueue.x-k8s.io"
    line = [{"metadata": {"name": "new"}, "positionInClusterQueue": 6}]
    answers = {
        kueue: {
            "resources": [{"kind": kind, "name": f"{kind.lower()}s"} for kind in ("LocalQueue", "Workload")]
        },
        f"{kueue}/namespaces/q/localqueues": {"items": [LOCAL_QUEUE]},
        f"{kueue}/namespaces/q/workloads": {"items": [NEW]},
        "/apis/reprieve.dev/v1": {"resources": [{"kind": "PreemptionPolicy", "name": "preemptionpolicies"}]},
        visibility: {"preferredVersion": {"version": "v1beta2"}},
        f"{visibility}/v1beta2/namespaces/q/localqueues/main/pendingworkloads": {"items": line},
    }

    def script(request):
        path = request.path.partition("?")[0]
        return (
            Answer(body=answers[path])
            if path in answers
            else Answer(404 if "v1alpha1" in path or "v1beta1" in path else 403)
        )

    with SmallServer(script) as server:
        reading = LiveReading(ApiServer(kubeconfig(tmp_path / "config", server.url), None), "q")
        objects = [each for _, each in reading]
    assert "at place 7 in its ClusterQueue's line" in told(objects, places=reading.places)[1]
    assert "PreemptionPolicy that you may not read" in told(objects, hidden=reading.hidden)[1]
