"""`solve` on a real API server, with no more rights than the example gives."""

import json
import time
from contextlib import closing
from dataclasses import replace

import pytest
import yaml

from reprieve import InputError
from reprieve.cli.inputs import ClusterSource
from reprieve.client import apiserver
from reprieve.kueue.live.objects import of_manager
from tests import builders as b
from tests.control_plane import KUEUE_KINDS, definition, deployed, namespace, path_of
from tests.kueue.auditing.histories import crowded
from tests.programs import REPRIEVE, Program, free_port, reprieve, until
from tests.service.extender import pods as p
from tests.shared import ROOT

BUILT_IN = [("v1", "Namespace"), ("scheduling.k8s.io/v1", "PriorityClass"), ("v1", "ConfigMap")]


def load_live(kubeconfig, context):
    return ClusterSource(kubeconfig=kubeconfig, context=context).open()


def config_map(configuration):
    found = b.manifest("ConfigMap", "kueue-manager-config", namespace="kueue-system", api="v1")
    return found | {"data": {"controller_manager_config.yaml": yaml.safe_dump(configuration)}}


def manager(name="kueue-controller-manager", namespace="kueue-system", version="v0.19.2", gates=""):
    labels = {"app.kubernetes.io/name": "kueue", "control-plane": "controller-manager"}
    container = {"name": "manager", "image": f"example.org/kueue:{version}", "env": [{"name": "HUSH"}]}
    container["args"] = ["--token=HUSH", *["--feature-gates", gates] * bool(gates)]
    pod = {"containers": [container], "volumes": [{"name": "manager-config", "configMap": {"name": "own"}}]}
    pod["volumes"] *= namespace != "kueue-system"
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    found = b.manifest("Deployment", name, spec, namespace, "apps/v1")
    return found | {"metadata": found["metadata"] | {"labels": labels}}


def fresh(manifest):
    """Drop the fields that a history invents and an API server refuses."""
    kept = {k: v for k, v in manifest["metadata"].items() if k not in ("resourceVersion", "ownerReferences")}
    return manifest | {"metadata": kept}


def live_and_dumped(plane, folder, *kinds):
    dump = folder / "dump.json"
    kinds = [*((b.API, kind) for kind in KUEUE_KINDS), *BUILT_IN, *kinds]
    dump.write_text(json.dumps([plane.list(*each) for each in kinds]))
    live = reprieve(folder, "solve", f"--kubeconfig={plane.kubeconfig('recorder')}", "-o", "json")
    now = json.loads(live.stdout)["plans"][0]["now"]
    runs = [live, reprieve(folder, "solve", dump, "--now", now, "-o", "json")]
    assert [each.stderr for each in runs] == ["", ""]
    return [json.loads(each.stdout)["plans"] for each in runs]


def test_a_live_solve_equals_solve_on_the_dump(plane, tmp_path):
    plane.create(*map(fresh, crowded().objects.values()), config_map(b.configuration()))
    live, dumped = live_and_dumped(plane, tmp_path)
    assert live == dumped
    (plan,) = live
    assert [each["name"] for each in plan["victims"]] == ["team/big"]
    assert (len(plan["baseline"]["victims"]), plan["warnings"]) == (4, [])


def test_now_is_the_api_servers_time_unless_it_is_given(plane):
    plane.create(b.flavor())
    source = ClusterSource(kubeconfig=str(plane.kubeconfig()))
    with closing(source.connect()) as server:
        server.get("/version")
        created = server.clock[0]
        until(lambda: server.get("/version") and server.clock[0] > created)
    assert source.open().now > created
    assert replace(source, now=b.ago(0)).open().now == b.NOW


def test_assess_takes_a_live_clusters_workloads_as_a_short_history(plane, tmp_path):
    plane.create(*map(fresh, crowded().objects.values()), config_map(b.configuration()))
    done = reprieve(tmp_path, "assess", f"--kubeconfig={plane.kubeconfig('recorder')}", "-j1", "-o", "json")
    report = json.loads(done.stdout)
    assert (report["source"], report["jobs"], report["verdict"]) == (
        "the live cluster",
        6,
        "too-little-history",
    )


def test_a_preemption_config_is_read_from_its_own_api_version(plane, tmp_path):
    crd = definition("PreemptionConfig")
    crd["spec"]["versions"][0]["name"] = "v1alpha1"
    *queue, config = b.ruled(b.queue("team", 4, within="Never"), b.rule("WithinClusterQueue"))
    gate = config_map(b.configuration(featureGates={"ConfigurablePreemptions": True}))
    plane.create(crd, b.flavor(), *queue, b.running("team/old", 4), b.pending("team/new", 4), gate)
    until(lambda: plane.client.post(path_of(config["apiVersion"], config["kind"]), json=config).is_success)
    done = reprieve(tmp_path, "solve", f"--kubeconfig={plane.kubeconfig('recorder')}", "-o", "json")
    plane.client.delete(f"{path_of(crd['apiVersion'], crd['kind'])}/{crd['metadata']['name']}")
    assert [each["reason"] for each in json.loads(done.stdout)["plans"][0]["victims"]] == [
        "ConfigurablePreemption"
    ]


def test_with_a_topology_nodes_and_pods_count(plane, tmp_path):
    """A pod that Kueue does not manage fills n2, so there is room only where `old` runs."""
    asks = b.pending("team/new", 8, topologyRequest={"required": b.HOST})
    plane.create(*b.topology(), *b.queue("team", 16), b.running("team/old", 8, hosts=["n1"]), asks)
    plane.create(p.node("n1"), p.node("n2"), p.pod("foreign", 1, node="n2"))
    live, dumped = live_and_dumped(plane, tmp_path, ("v1", "Node"), ("v1", "Pod"))
    assert live == dumped
    assert [each["name"] for each in live[0]["victims"]] == ["team/old"]


def test_the_manager_shows_the_version_and_the_gates(plane, tmp_path):
    plane.create(*map(fresh, crowded().objects.values()), config_map(b.configuration()))
    plane.create(manager(version="v0.18.1", gates="PriorityBoost=true"))
    kubeconfig = f"--kubeconfig={plane.kubeconfig('recorder')}"
    with Program(tmp_path, "record", *REPRIEVE, "record", tmp_path / "out", kubeconfig) as recorder:
        recorder.said(r"recording \d+ kinds")
    recorded = (tmp_path / "out/deployments.jsonl").read_text()
    assert [each in recorded for each in ("kueue:v0.18.1", "PriorityBoost", "HUSH")] == [True, True, False]
    for options, version in [([], "v0.18.1"), (["--kueue-version=v0.17.2"], "v0.17.2")]:
        plan = json.loads(reprieve(tmp_path, "solve", kubeconfig, "new", "-o", "json", *options).stdout)
        assert plan["scheduler"] == f"kueue {version}"


def test_a_manager_is_found_under_any_name_with_its_configuration(plane, stack):
    own = config_map(b.fair_sharing()) | {"metadata": {"name": "own", "namespace": "team"}}
    for each in (own, manager("batch-controller-manager", "team")):
        plane.create(each)
        stack.callback(plane.delete, each)
    cluster = load_live(str(plane.kubeconfig()), None)
    assert "fairSharing" in cluster.source("Configuration")
    assert cluster.source("KueueManager", "team/batch-controller-manager")


def installed(plane, stack, space, version=None, configuration=None):
    """Create a Deployment, a ConfigMap or both, under Kueue's own names."""
    plane.client.post(path_of("v1", "Namespace"), json=namespace(space))
    objects = [config_map(configuration)] if configuration else []
    for each in objects + ([manager(version=version)] if version else []):
        each["metadata"]["namespace"] = space
        plane.create(each)
        stack.callback(plane.delete, each)


@pytest.mark.parametrize("account", ["recorder", "reprieve"])
def test_rights_to_two_names_find_kueue_anywhere_and_a_tenants_copy_does_not_count(plane, stack, account):
    rights = (ROOT / "solver/reprieve/controller/manifests/account.yaml").read_text()
    for each in yaml.safe_load_all(rights.replace("NAMESPACE", "reprieve")):
        plane.create(each)
        stack.callback(plane.delete, each)
    kubeconfig = str(plane.kubeconfig(account))
    server = apiserver.ApiServer(kubeconfig, None)
    stack.callback(server.close)
    until(lambda: [each.namespace for each in of_manager(server)] == ["", ""])
    with pytest.raises(apiserver.ApiError, match="403"):
        server.get(path_of("apps/v1", "Deployment"))

    installed(plane, stack, "a-tenant", configuration=b.configuration())
    with pytest.raises((InputError, KeyError)):
        load_live(kubeconfig, None).source("Configuration")

    installed(plane, stack, "openshift-kueue-operator", "v0.18.1", b.fair_sharing())
    time.sleep(1.1)  # Creation times are in whole seconds.
    installed(plane, stack, "a-tenant", "v0.17.2")
    cluster = load_live(kubeconfig, None)
    assert "fairSharing" in cluster.source("Configuration")
    assert cluster.source("KueueManager", "openshift-kueue-operator/kueue-controller-manager")
    for each in of_manager(server):
        server.require_watch(each)

    installed(plane, stack, "kueue-system", "v0.19.2")
    assert [each.namespace for each in of_manager(server)] == ["kueue-system"] * 2


def test_a_recording_takes_in_a_manager_that_appears_later(plane, stack, tmp_path):
    plane.create(*map(fresh, crowded().objects.values()))
    installed(plane, stack, "a-tenant", configuration=b.configuration())
    kubeconfig, out = f"--kubeconfig={plane.kubeconfig('recorder')}", tmp_path / "out"
    files = [out / "configmaps.jsonl", out / "deployments.jsonl"]
    with Program(tmp_path, "record", *REPRIEVE, "record", out, kubeconfig) as recorder:
        recorder.said(r"recording \d+ kinds")
        installed(plane, stack, "openshift-kueue-operator", "v0.18.1", b.fair_sharing())
        until(lambda: all("openshift-kueue-operator" in each.read_text() for each in files))
        installed(plane, stack, "a-tenant", "v0.17.2")
        plane.replace(manager(namespace="openshift-kueue-operator", version="v0.18.2"))
        until(lambda: "v0.18.2" in files[1].read_text())
    assert not any("a-tenant" in each.read_text() for each in files)
    done = reprieve(tmp_path, "audit", out, "-o", "json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["scheduler"] == "kueue v0.18.2"
    assert "default-configuration" not in done.stdout


def test_lists_are_paged_and_objects_stay_whole(plane, monkeypatch):
    monkeypatch.setattr(apiserver, "PAGE", 2)
    workloads = [b.pending(f"team/job-{n}", 1, spec={"hostname": "kept"}) for n in range(7)]
    plane.create(b.flavor(), *b.queue("team", 8), *workloads)
    cluster = load_live(str(plane.kubeconfig("recorder")), None)
    assert len(cluster.pending()) == 7
    assert cluster.source("Workload", "team/job-6")["spec"] == workloads[6]["spec"]


def test_a_context_alone_is_looked_up_in_the_environment(plane, tmp_path):
    plane.create(*map(fresh, crowded().objects.values()))
    files = f"{tmp_path / 'absent'}:{plane.kubeconfig()}"
    assert "team/big" in reprieve(tmp_path, "solve", "--context=test", KUBECONFIG=files).stdout
    unasked = [reprieve(tmp_path, *each, KUBECONFIG=files) for each in [["solve"], ["record", tmp_path]]]
    assert [(each.returncode, "--kubeconfig" in each.stderr) for each in unasked] == [(2, True)] * 2


def test_refusals_name_their_cause(plane):
    for file, context, words in [
        (plane.kubeconfig("extender"), None, r"HTTP 403: .*cannot list resource.*rbac\.yaml"),
        (plane.kubeconfig(token="wrong"), None, "HTTP 401"),
        (plane.kubeconfig(port=free_port()), None, "no answer"),
        (plane.kubeconfig(), "other", "there is no context 'other'; it has test"),
    ]:
        with pytest.raises(InputError, match=words):
            load_live(str(file), context)


def test_the_api_server_accepts_the_example_manifests(plane):
    """It also warns of a pod that would break the namespace's `restricted` standard."""
    manifests = [*deployed("server.yaml"), *deployed("recorder.yaml")]
    assert len(manifests) == 4
    for each in manifests:
        path = path_of(each["apiVersion"], each["kind"], "reprieve")
        response = plane.client.post(path, json=each, params={"dryRun": "All", "fieldValidation": "Strict"})
        assert (response.status_code, response.headers.get("Warning")) == (201, None), response.text
