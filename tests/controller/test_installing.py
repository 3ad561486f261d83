"""The printed manifests and the Helm chart."""

import json
import re
import subprocess
import tomllib

import pytest
import yaml

from reprieve.controller.installing import policy_definition
from reprieve.simulation.assessing.options import Limits, policy_options
from reprieve.simulation.experiment import Experiment
from reprieve.simulation.run import settings_of
from reprieve.simulation.traces.reading import read_trace
from tests import builders as b
from tests.control_plane import DEPLOY, TOOLS, namespace
from tests.controller.scenes import crowded
from tests.controller.site import Site
from tests.controller.test_policies import in_force
from tests.programs import environment, metric, reprieve
from tests.shared import ROOT

CHART = ROOT / "charts/reprieve"
EVERYTHING = "mode=act,patience=true,recorder.enabled=true,monitoring.dashboard=true,cohorts={all}"
RULES = {"clusterQueues": ["a"], "protections": [{"queueBudget": 9}, {"doNotEvict": {}, "soft": True}]}
needs_helm = pytest.mark.skipif(not (TOOLS / "helm").exists(), reason="run `make tools`")


def helm(folder, verb, values, space, *flags):
    command = [TOOLS / "helm", verb, "trial", CHART, f"--namespace={space}", f"--set={values}", *flags]
    return subprocess.run(command, capture_output=True, text=True, env=environment(folder))


def rendered(folder, values, space="reprieve", *flags):
    done = helm(folder, "template", values, space, *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def by_name(text):
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


@pytest.mark.parametrize("values", ["mode=shadow", EVERYTHING])
def test_the_api_server_accepts_the_chart_under_the_restricted_profile(plane, tmp_path, values):
    strict = namespace(space := f"chart-{len(values)}")
    strict["metadata"]["labels"] = {"pod-security.kubernetes.io/warn": "restricted"}
    plane.create(strict)
    flags = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
    done = plane.kubectl("apply", *flags, "-f", "-", text=rendered(tmp_path, values, space))
    assert "deployment.apps/reprieve created" in done.stdout


@pytest.mark.parametrize("mode", ["shadow", "act"])
def test_the_chart_holds_what_is_printed(plane, tmp_path, mode):
    printed = by_name(reprieve(tmp_path, "control", "--print-manifests", f"--mode={mode}", "-n", "1").stdout)
    chart = by_name(rendered(tmp_path, f"mode={mode}", "1", "--include-crds"))
    del printed["Namespace", "1"], chart["Deployment", "reprieve"]
    assert chart == printed
    verbs = {verb for each in printed.values() for rule in each.get("rules", ()) for verb in rule["verbs"]}
    assert (verbs == {"list", "watch"}) == (mode == "shadow")


def test_the_examples_share_only_the_namespace_with_the_chart_and_with_what_is_printed(plane, tmp_path):
    def names(text):
        found = [each for each in yaml.safe_load_all(text) if each and "metadata" in each]
        return [(each["kind"], each["metadata"]["name"]) for each in found]

    examples = [name for file in DEPLOY.glob("*.yaml") for name in names(file.read_text())]
    chart = names(rendered(tmp_path, f"{EVERYTHING},monitoring.prometheus=true"))
    printed = names(reprieve(tmp_path, "control", "--print-manifests", "--mode=act").stdout)
    assert all(len(each) == len(set(each)) > 5 for each in (examples, chart, printed))
    assert set(examples) & {*chart, *printed} == {("Namespace", "reprieve")}


@pytest.mark.parametrize(
    ("values", "flags", "controller", "recorder"),
    [
        ("mode=act", [], {}, {"fsGroup": 65532}),
        ("mode=act", ["--api-versions=security.openshift.io/v1"], {}, {}),
        ("recorder.fsGroup=null", [], {}, {}),
        ("podSecurityContext.fsGroup=7", [], {"fsGroup": 7}, {"fsGroup": 7}),
    ],
)
def test_only_the_recorders_volume_gets_an_id(plane, tmp_path, values, flags, controller, recorder):
    chart = by_name(rendered(tmp_path, f"recorder.enabled=true,{values}", "reprieve", *flags))
    always = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    for name, ids in [("reprieve", controller), ("reprieve-recorder", recorder)]:
        assert chart["Deployment", name]["spec"]["template"]["spec"]["securityContext"] == always | ids


def selecting(key, operator, *values):
    expression = {"key": key, "operator": operator, "values": list(values)}
    return {"managedJobsNamespaceSelector": {"matchExpressions": [expression]}}


@pytest.mark.parametrize(
    ("settings", "space", "is_gated"),
    [
        ({}, "team", True),
        ({}, "not-yet-made", True),
        ({}, "kueue-system", False),
        ({"manageJobsWithoutQueueName": False}, "team", False),
        ({"integrations": {"frameworks": ["batch/job"]}}, "team", False),
        (selecting("kubernetes.io/metadata.name", "NotIn", "kube-system", "team"), "team", False),
        (selecting("kubernetes.io/metadata.name", "NotIn", "kube-system"), "team", True),
        (selecting("managed", "Exists"), "team", False),
        (selecting("exempt", "DoesNotExist"), "team", True),
        ({"managedJobsNamespaceSelector": {"matchLabels": {"managed": "true"}}}, "team", False),
    ],
)
def test_the_chart_refuses_a_namespace_whose_pods_kueue_would_gate(
    plane, tmp_path, settings, space, is_gated
):
    settings = {"manageJobsWithoutQueueName": True, "integrations": {"frameworks": ["pod"]}} | settings
    config_map = b.manifest("ConfigMap", "kueue-manager-config", namespace="kueue-system", api="v1")
    plane.client.delete(Site.address(config_map))
    plane.create(config_map | {"data": {"controller_manager_config.yaml": yaml.safe_dump(settings)}})
    try:
        flags = "--dry-run=server", "--take-ownership", f"--kubeconfig={plane.kubeconfig()}"
        done = helm(tmp_path, "template", "mode=shadow", space, *flags)
    finally:
        plane.delete(config_map)
    assert (done.returncode, "would gate" in done.stderr) == (is_gated, is_gated), done.stderr


def test_the_notes_give_a_switch_that_helm_does_not_manage(plane, tmp_path):
    done = helm(
        tmp_path, "install", "mode=act", "ours", "--dry-run=client", f"--kubeconfig={plane.kubeconfig()}"
    )
    objects, _, notes = done.stdout.partition("NOTES:")
    assert "kubectl annotate heartbeat reprieve reprieve.dev/off=true" in notes, done.stderr
    assert "managedJobsNamespaceSelector" in notes
    assert "\nkind: Heartbeat" not in objects
    assert "--mode=act" in objects


def test_the_charts_crd_is_the_generated_one():
    assert (CHART / "crds/preemptionpolicies.yaml").read_text() == policy_definition(), "run `make crd`"


def test_the_api_server_takes_each_policy_that_assess_may_print(plane):
    settings = settings_of(None, None, None, "1h", None, "5m", {}, 1, "auto")
    trace = read_trace(
        [ROOT / "examples/simulate" / name for name in ("jobs.csv", "queues.yaml")], "auto", ()
    )
    scenario = Experiment(trace, settings).scenario(0)
    for option in policy_options(scenario, settings, Limits(600), has_stuck_jobs=True):
        text = next(each for each in option.commands if "<<" in each).partition("\n")[2].removesuffix("EOF")
        flags = "--dry-run=server", "--validate=strict", "-o", "json"
        stored = json.loads(plane.kubectl("apply", *flags, "-f", "-", text=text).stdout)
        assert stored["spec"] == option.objects[0]["spec"]


def arguments_of(chart):
    return chart["Deployment", "reprieve"]["spec"]["template"]["spec"]["containers"][0]["args"]


@needs_helm
def test_the_chart_takes_policies_and_a_change_to_them_restarts_nothing(tmp_path):
    policies = json.dumps({"rules": RULES, "2027": {}, "dropped": None})
    chart = by_name(rendered(tmp_path, "mode=act", "reprieve", f"--set-json=policies={policies}"))
    specs = {name: each["spec"] for (kind, name), each in chart.items() if kind == "PreemptionPolicy"}
    assert specs == {"rules": RULES, "2027": {}}
    assert (
        chart["Deployment", "reprieve"] == by_name(rendered(tmp_path, "mode=act"))["Deployment", "reprieve"]
    )


@needs_helm
@pytest.mark.parametrize(
    ("values", "flags"),
    [
        ("mode=act", []),
        ("objective=balanced", ["--objective=balanced"]),
        ("mode=shadow,patience=true", ["--patience"]),
        ("protections={soft:min-runtime=10m}", ["--protect=soft:min-runtime=10m"]),
    ],
)
def test_the_chart_passes_only_the_flags_that_were_set(tmp_path, values, flags):
    arguments = arguments_of(by_name(rendered(tmp_path, values)))
    assert arguments[arguments.index("--port=8080") + 1 :] == flags


def test_the_image_has_the_extras_of_every_command_that_is_deployed():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    installed = re.search(r'"\.\[(.*)\]"', (DEPLOY / "Dockerfile").read_text())[1].split(",")
    assert {"control", "server"} <= set(installed) <= set(extras)
    assert "reprieve[cluster]" in extras["control"]


def test_the_charts_arguments_and_policies_work(site):
    values = f"{EVERYTHING},protections={{queue-budget=9}},policies.rules.protections[0].maxEvictions=5"
    chart = by_name(rendered(site.folder, values))
    (container,) = chart["Deployment", "reprieve"]["spec"]["template"]["spec"]["containers"]
    flags = [
        each for each in container["args"][1:] if not each.startswith(("--in-cluster", "--host", "--port"))
    ]
    crowded(site)
    site.plane.kubectl("apply", "-f", "-", text=yaml.safe_dump(chart["PreemptionPolicy", "rules"]))
    controller = site.control(*flags, "--max-hold=0s", "--max-evictions-per-minute=0")
    site.submit("a/urgent", 4)
    controller.record("hand-over")
    for probe in ("livenessProbe", "readinessProbe"):
        assert controller.client.get(container[probe]["httpGet"]["path"]).is_success
    assert "a" in in_force(site)["clusterQueues"]
    assert metric(controller, "reprieve_control_queue_nominal_quota", queue="a") > 0
    assert json.loads(chart["ConfigMap", "reprieve-dashboard"]["data"]["reprieve.json"])["panels"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "name the cluster"),
        (["--print-manifests", "--namespace=a: b"], "not the name of a namespace"),
        (["--selector=a=b=c"], "--selector"),
        (["--objective=fewset"], "did you mean fewest"),
        (["--time-limit=10"], "--time-limit"),
    ],
)
def test_bad_options_are_refused_before_any_request(tmp_path, flags, said):
    done = reprieve(tmp_path, "control", *flags)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr
