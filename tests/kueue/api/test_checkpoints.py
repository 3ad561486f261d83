"""Annotations that say what an eviction costs. The victim has held 4 GPUs for 150 minutes."""

from itertools import pairwise

import pytest

import reprieve
from reprieve.simulation import simulate
from tests import builders as b
from tests.simulation.tables import HOUR, files, hinted


class Scene:
    def __init__(self):
        self.cluster_queue, self.local_queue = b.queue("q", 4)
        self.workload = b.running("q/old", 4, minutes=150)
        self.workload["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "train"}]
        self.template = self.workload["spec"]["podSets"][0]["template"]
        self.job = b.manifest("Job", "train", {"template": {"spec": self.template["spec"]}}, "q", "batch/v1")

    def cluster(self):
        return b.cluster(
            b.flavor(), self.cluster_queue, self.local_queue, self.workload, self.job, b.pending("q/new", 4)
        )

    def plan(self):
        return reprieve.solve(self.cluster(), "q/new")

    def lost_minutes(self):
        return round(self.plan().measures["lost-work"] / 4 * 60)


PLACES = ["workload", "job", "template", "local_queue", "cluster_queue"]


@pytest.mark.parametrize("place", PLACES)
def test_an_interval_and_a_restart_cost_count_wherever_they_stand(place):
    scene = Scene()
    hinted(getattr(scene, place), checkpoint_interval="1h", restart_cost="5m")
    assert scene.lost_minutes() == 30 + 5


@pytest.mark.parametrize(("near", "far"), list(pairwise(PLACES)))
def test_the_nearer_annotation_wins(near, far):
    scene = Scene()
    hinted(getattr(scene, near), checkpoint_interval="70m")
    hinted(getattr(scene, far), checkpoint_interval="1h")
    assert scene.lost_minutes() == 10


@pytest.mark.parametrize(("minutes_ago", "lost"), [(100, 100), (200, 30), (-5, 0)])
def test_a_checkpoint_reported_in_this_run_beats_the_interval(minutes_ago, lost):
    scene = Scene()
    hinted(scene.job, checkpoint_interval="1h", last_checkpoint=b.ago(minutes_ago))
    assert scene.lost_minutes() == lost


@pytest.mark.parametrize(("allowed", "counted"), [({}, 60), ({"restart_cost": "3h"}, 180)])
def test_a_tenants_restart_cost_shields_no_job_without_limit(allowed, counted):
    scene = Scene()
    hinted(scene.workload, restart_cost="9999h")
    hinted(scene.cluster_queue, **allowed)
    assert scene.lost_minutes() == 150 + counted
    assert "annotation" in b.codes(scene.plan())


@pytest.mark.parametrize("name", ["last_checkpoint", "checkpoint_interval", "restart_cost"])
def test_a_typo_is_a_warning_that_names_the_workload(name):
    scene = Scene()
    hinted(scene.workload, **{name: "hourly"})
    [warning] = [each.message for each in scene.plan().warnings if each.code == "annotation"]
    assert "q/old" in warning and name.replace("_", "-") in warning
    assert scene.lost_minutes() == 150


@pytest.mark.parametrize("place", ["job", "local_queue", "cluster_queue"])
def test_an_update_elsewhere_reaches_a_running_workload(place):
    scene = Scene()
    cluster = scene.cluster()
    reprieve.solve(cluster, "q/new")
    later = cluster.update(hinted(getattr(scene, place), checkpoint_interval="1h"))
    assert [reprieve.solve(each, "q/new").measures["lost-work"] for each in (cluster, later)] == [10, 2]


def test_a_replay_takes_checkpoints_from_the_queue(tmp_path):
    queue = b.queue("q", 1)
    hinted(queue[0], checkpoint_interval="40m", restart_cost="1m")
    given = files(tmp_path, [b.flavor(), queue], ("low", "q", 0, "3h", 1, 0), ("high", "q", 5400, "1h", 1, 1))
    assert simulate(*given, checkpoint="none").runs[0].lost_gpu_hours == (600 + 60) / HOUR
