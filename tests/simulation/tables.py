"""Short ways to write a table of jobs and replay it."""

import json

from reprieve.simulation import simulate
from tests import builders as b
from tests.builders import API

HOUR = 3600
HEADER = "name,queue,submitted_s,duration,gpus,priority"


def files(folder, objects, *jobs, header=HEADER):
    """Each job is a row: name, queue, second of arrival, duration, GPUs and priority."""
    rows = [header, *(",".join(map(str, job)) for job in jobs)]
    (folder / "jobs.csv").write_text("\n".join(rows) + "\n")
    return folder / "jobs.csv", manifests(folder / "queues.json", objects)


def manifests(path, objects):
    flat = [each for part in objects for each in (part if isinstance(part, list) else [part])]
    path.write_text(json.dumps(flat))
    return path


def greedy_run(folder, objects, *jobs, header=HEADER, **options):
    [run] = simulate(*files(folder, objects, *jobs, header=header), policies=["greedy"], **options).runs
    return run


def delays(run):
    """Name each queue's mean delay."""
    return {name: each.mean_delay_s for name, each in run.by_queue.items()}


def timeless(report):
    """Return what must repeat exactly."""
    return report.model_dump(exclude={"source": True, "runs": {"__all__": {"decision_times"}}})


def hinted(manifest, **hints):
    annotations = manifest.setdefault("metadata", {}).setdefault("annotations", {})
    annotations.update({f"reprieve/{name.replace('_', '-')}": text for name, text in hints.items()})
    return manifest


def priority_class(name, value):
    return {"apiVersion": API, "kind": "WorkloadPriorityClass", "metadata": {"name": name}, "value": value}


def racks(*names, gpus=8):
    """Return a Topology, its flavor and its nodes. The node `a1` is in the rack `a`."""
    return [*b.topology(), *(b.node(name, gpus, rack=name[0]) for name in names)]
