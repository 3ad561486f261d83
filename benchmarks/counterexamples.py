"""The review's counterexamples on a real Kueue, which KUEUE_MANAGER and KUEUE_CRDS name.

Each is exported and created with kubectl, a job at a time, so that Kueue itself admits the borrowers.
"""

import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import yaml

from reprieve.cluster import state_of
from reprieve.diagnosis.editing import as_yaml
from tests import builders as b
from tests.builders import GPU
from tests.cli.test_review import command
from tests.controller.site import Plane, Site
from tests.kueue.reviewing.test_guarantees import TAINT, TWO, USUAL, apart, pair
from tests.kueue.reviewing.trees import Tiny
from tests.programs import until
from tests.shared import shared

WATCHED_S = 4
FAIR = b.fair_sharing("LessThanOrEqualToFinalShare", "LessThanInitialShare")
NO_CPU, PODS = {"cpu": 0, GPU: 8}, {GPU: 8, "pods": 10}
LABELLED = [b.flavor(name, nodeLabels={"type": name}) for name in "ab"]
PLACED = [b.topology()[0], *(b.flavor(name, nodeLabels={"type": name}, topologyName="site") for name in "ab")]
SETTINGS = ("Topology", "ResourceFlavor", "Cohort", "ClusterQueue", "LocalQueue", "Configuration")


def _settings(cluster):
    return [each.manifest() for kind in SETTINGS for each in state_of(cluster).store.entries(kind).values()]


def scenes():
    """Yield a name and the objects of each configuration."""
    operator = yaml.safe_load_all(shared("cases/operator/counterexample-that-starts.yaml").read_text())
    yield "eight queues", [each for each in operator if each["kind"] in SETTINGS]
    clusters = {
        "never": pair(reclaim="Never"),
        "lower priority": pair(reclaim="LowerPriority"),
        "lending limit": pair({"cpu": (64, None, 0), GPU: (8, None, 3)}, reclaim="Never"),
        "no CPU": pair(NO_CPU),
        "no CPU, own group": apart(0),
        "CPU lent, own group": apart(64, (8, None, 0), reclaim="Never"),
        "pods": pair(PODS, other=PODS),
        "taint": pair(flavors=[b.flavor(**TAINT)], reclaim="Never"),
        "smaller flavor": pair(TWO, flavors="ab"),
        "labels": pair({"a": {GPU: 8}, "b": {GPU: (8, None, 0)}}, flavors=LABELLED, reclaim="Never"),
        "topology": pair(flavors=PLACED[:2], reclaim="Never"),
        "two topology flavors": pair({"a": USUAL, "b": NO_CPU}, flavors=PLACED, reclaim="LowerPriority"),
        "split topology": apart(flavors=[*PLACED[:2], "m"]),
        "mixed": pair({"a": USUAL, "b": USUAL}, flavors=[*PLACED[:2], LABELLED[1]], reclaim="Never"),
    }
    yield from ((name, _settings(each)) for name, each in clusters.items())
    trees = [Tiny(seed, flavors=2, resources=[GPU], sides=seed % 3) for seed in range(4)]
    yield from ((f"random {seed}", each.objects) for seed, each in enumerate(trees) if not each.fair)
    yield "fair, never", _settings(pair(USUAL, FAIR, reclaim="Never"))
    yield "fair, no CPU, topology", _settings(pair(NO_CPU, FAIR, flavors=PLACED[:2]))


def exported(folder, objects):
    """Yield the name and the objects of each file that `review --export` writes, up to four."""
    folder.mkdir()
    (folder / "queues.yaml").write_text(yaml.safe_dump_all(objects))
    assert not command("review", folder / "queues.yaml", "--export", folder)[0]
    files = sorted(folder.glob("*.counterexample.yaml"))
    for file in files[:: max(1, len(files) // 4)][:4]:
        yield file.name.partition(".")[0], list(yaml.safe_load_all(file.read_text()))


def outcome(site, objects):
    """Return what became of the last job, and Kueue's message about it."""
    plane = site.plane
    *running, last = (each for each in objects if each["kind"] == "Workload")

    def create(*manifests):
        plane.kubectl("apply", "-f", "-", text="---\n".join(map(as_yaml, manifests)))

    def status(job):
        return plane.get(job).get("status", {})

    def flavors(found):
        return found.get("admission", {}).get("podSetAssignments", [{}])[0].get("flavors")

    def is_active(queue):
        return any(each["status"] == "True" for each in status(queue).get("conditions", ()))

    create(*(each for each in objects if each["kind"] not in ("Workload", "Configuration")))
    until(lambda: all(is_active(each) for each in objects if each["kind"] == "ClusterQueue"))
    for job in running:
        create(job)
        until(lambda job=job: flavors(status(job)), 30, lambda job=job: status(job))
        if flavors(status(job)) != flavors(job["status"]):
            return "a borrower took another flavor", ""
    create(last)
    until(lambda: status(last).get("conditions"))
    time.sleep(WATCHED_S)
    message = status(last)["conditions"][0]["message"]
    if any(each["type"] == "Evicted" for job in running for each in status(job)["conditions"]):
        return "evicts", message
    return "starts" if flavors(status(last)) else "stays pending", message


def main(wanted):
    counts = Counter()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        examples = [
            (f"{scene}: {title}", objects)
            for number, (scene, settings) in enumerate(scenes())
            if scene in wanted or not wanted
            for title, objects in exported(folder / str(number), settings)
        ]
        plane = Plane(folder, stack)
        for title, objects in examples:
            with Site(plane, folder) as site:
                site.open(configuration=next((e for e in objects if e["kind"] == "Configuration"), None))
                try:
                    found, message = outcome(site, objects)
                except AssertionError as error:
                    found, message = "could not be set up", str(error)
            counts[found] += 1
            print(f"{title}: {found}. {message[:300]}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(sys.argv[1:])
