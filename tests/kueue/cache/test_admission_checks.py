"""A manifest has no status, so only what the input shows can make its check inactive."""

import pytest

import reprieve
from tests import builders as b
from tests.kueue.scenes import checked

PROVISIONING, MULTIKUEUE = "kueue.x-k8s.io/provisioning-request", "kueue.x-k8s.io/multikueue"
REQUEST, CLUSTERS = "ProvisioningRequestConfig", "MultiKueueConfig"


def check(controller, kind=None, **metadata):
    parameters = {"parameters": {"apiGroup": "kueue.x-k8s.io", "kind": kind, "name": "own"}} if kind else {}
    found = b.manifest("AdmissionCheck", "c", {"controllerName": controller, **parameters})
    found["metadata"] |= metadata
    return found


@pytest.mark.parametrize(
    ("objects", "status", "holds", "is_assumed"),
    [
        ([check(PROVISIONING, REQUEST), b.manifest(REQUEST, "own")], "fits", True, False),
        ([check(MULTIKUEUE, CLUSTERS), b.manifest(CLUSTERS, "own")], "fits", True, False),
        ([check(PROVISIONING, REQUEST)], "unknown", True, True),
        ([check("example.com/budget")], "unknown", True, True),
        ([check(PROVISIONING, REQUEST), b.manifest(REQUEST, "other")], "blocked", False, False),
        ([check(PROVISIONING, CLUSTERS), b.manifest(CLUSTERS, "own")], "blocked", False, False),
        ([check(PROVISIONING)], "blocked", False, False),
        ([check("example.com/budget", uid="from-a-cluster")], "blocked", False, False),
    ],
)
def test_a_check_without_a_status(objects, status, holds, is_assumed):
    cluster = b.cluster(b.flavor(), b.queue("q", 8, **checked("c")), b.pending("q/job", 8), objects)
    told, found = reprieve.explain(cluster, "q/job"), reprieve.review(cluster)
    assert (told.status, found.guarantees[0].holds) == (status, holds)
    assert ("objects-assumed" in b.codes(found)) == is_assumed
    assert status == "blocked" or not told.fixes


def test_a_config_that_is_added_later_starts_the_job():
    queue = b.queue("q", 8, **checked("c"))
    cluster = b.cluster(b.flavor(), queue, b.pending("q/job", 8), check(PROVISIONING, REQUEST))
    assert reprieve.solve(cluster, "q/job").outcome == "blocked"
    assert reprieve.solve(cluster.update(b.manifest(REQUEST, "own")), "q/job").outcome == "fits"
