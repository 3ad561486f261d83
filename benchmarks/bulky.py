"""Dumps as bulky as kubectl's: each Workload with a whole pod template, and names and times of its own."""

import json
import random
import textwrap
import uuid

import yaml

from tests.generated import quota_cluster

_MOUNTS = ("data", "checkpoints", "shm", "credentials")


def bulky_cluster(workloads):
    dice = random.Random(0)
    for each in quota_cluster(workloads, max(workloads // 50, 2), seed=0):
        yield _filled(json.loads(json.dumps(each)), dice) if each["kind"] == "Workload" else each


def _filled(workload, dice):
    name, team = workload["metadata"]["name"], workload["metadata"]["namespace"]
    job_uid, uid = (str(uuid.UUID(int=dice.getrandbits(128))) for _ in range(2))
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job_uid, "controller": True}
    workload["metadata"] |= {
        "uid": uid,
        "generation": 1,
        "resourceVersion": str(dice.randrange(10**8)),
        "finalizers": ["kueue.x-k8s.io/resource-in-use"],
        "labels": {"kueue.x-k8s.io/job-uid": job_uid},
        "ownerReferences": [owner],
    }
    for condition in workload.get("status", {}).get("conditions", ()):
        waited = f"Quota reserved in ClusterQueue {team}, wait time since queued was {dice.randrange(9999)}s"
        condition |= {"observedGeneration": 1, "message": waited}
    for pod_set in workload["spec"]["podSets"]:
        template = pod_set["template"]
        template["metadata"] = {"labels": {"batch.kubernetes.io/job-name": name, "team": team}}
        template["spec"]["containers"][0] |= _container(name, team, dice)
        template["spec"] |= {
            "dnsPolicy": "ClusterFirst",
            "restartPolicy": "Never",
            "schedulerName": "default-scheduler",
            "securityContext": {"runAsNonRoot": True, "runAsUser": 1000},
            "serviceAccountName": team,
            "terminationGracePeriodSeconds": 30,
            "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}],
            "volumes": [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in _MOUNTS],
        }
    return workload


def _container(name, team, dice):
    settings = {f"TRAINER_SETTING_{index}": str(index % 3) for index in range(20)}
    settings |= {"RUN_NAME": name, "SEED": str(dice.randrange(10**6))}
    return {
        "name": "main",
        "image": f"registry.example/{team}/trainer:{dice.randrange(20)}.0",
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", f"set -e\ncd /work\ntorchrun train.py --output /checkpoints/{name}\n"],
        "env": [{"name": key, "value": value} for key, value in settings.items()],
        "ports": [{"containerPort": 29500, "name": "rendezvous", "protocol": "TCP"}],
        "terminationMessagePath": "/dev/termination-log",
        "terminationMessagePolicy": "File",
        "volumeMounts": [{"name": each, "mountPath": f"/{each}"} for each in _MOUNTS],
    }


def write_list(path, objects):
    """Write a List as `kubectl get -o json` or `-o yaml` does, by the path's suffix."""
    with path.open("w") as file:
        if path.suffix == ".yaml":
            file.write("apiVersion: v1\nitems:\n")
            file.writelines(yaml.dump([each], Dumper=yaml.CSafeDumper) for each in objects)
            file.write("kind: List\n")
            return path
        file.write('{\n    "apiVersion": "v1",\n    "items": [')
        for index, each in enumerate(objects):
            text = textwrap.indent(json.dumps(each, indent=4, sort_keys=True), " " * 8)
            file.write(f"{',' if index else ''}\n{text}")
        file.write('\n    ],\n    "kind": "List"\n}\n')
    return path
