"""Settings where installers keep them: Helm's values, and the object of OpenShift's operator."""

import pytest
import yaml

import reprieve
from reprieve.cluster import state_of
from tests import builders as b
from tests.reading.test_reading import saved
from tests.shared import ROOT

QUEUES = [b.flavor(), *b.queue("q", 4), b.pending("q/new", 1)]
FAIR = yaml.safe_dump(b.fair_sharing())
BOOST = [{"name": "PriorityBoost", "enabled": True}]
MANAGED = {"matchLabels": {"kueue.openshift.io/managed": "true"}}
DUMP, QUEUE_FILE = ROOT / "examples/yunikorn-dump.json", ROOT / "examples/yunikorn-queues.yaml"


def values(text=None, gates=None, **image):
    manager = {"featureGates": gates, "manager": {"image": image}}
    return {"controllerManager": manager, "managerConfig": {"controllerManagerConfigYaml": text}}


def settings(*objects):
    return state_of(reprieve.from_objects([*QUEUES, *objects])).snapshot.settings


def openshift(**config):
    spec = {"config": {"integrations": {"frameworks": ["BatchJob"]}, **config}}
    return b.manifest("Kueue", "cluster", spec, api="kueue.openshift.io/v1")


@pytest.mark.parametrize(
    "wrap", [dict, lambda own: {"kueue": own}, lambda own: {"USER-SUPPLIED VALUES": None} | own]
)
def test_kueues_values_show_the_configuration_the_version_and_the_gates(wrap):
    found = settings(wrap(values(FAIR, BOOST, tag="v0.18.1")))
    assert found.config == settings(b.fair_sharing()).config
    assert (str(found.release.version), found.release.gates) == ("v0.18.1", {"PriorityBoost": True})


def test_values_that_set_different_things_add_up():
    found = settings(values(FAIR), values(gates=BOOST), values(tag="v0.18.1"))
    assert found.strategies and found.on("PriorityBoost") and str(found.release.version) == "v0.18.1"


def test_what_the_values_leave_out_is_not_claimed():
    found = settings(values(gates=BOOST), {"kueue": {"enabled": False, **values(FAIR)}})
    assert found.assumed and found.release.version is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (values("fairSharing: {}"), "controllerManagerConfigYaml: expected one Configuration"),
        (values("a: ["), "controllerManagerConfigYaml: .*not valid YAML"),
        (values(b.fair_sharing()), "controllerManagerConfigYaml: .*string"),
        (values(gates={"PriorityBoost": True}), "controllerManager.featureGates: expected a list"),
        (values(gates=[{"name": "PriorityBoost"}]), r"featureGates\[0\].enabled: this field is missing"),
        (values(f"{FAIR}featureGates: {{PartialAdmission: false}}", BOOST), "does not start"),
        (values(tag="v0.9.1", repository="example.com/jobset"), "their image is example.com/jobset"),
        (openshift() | {"kind": "kueue"}, "no such kind.*Kueue"),
        (openshift(preemption={"preemptionPolicy": "Fair"}), "spec.config.preemption.preemptionPolicy"),
        (openshift(integrations={"frameworks": ["batch/job"]}), r"frameworks\[0\].* none of AppWrapper"),
    ],
)
def test_what_cannot_be_read_is_named(given, message):
    with pytest.raises(reprieve.InputError, match=message):
        settings(given)


@pytest.mark.parametrize(
    ("given", "is_read"),
    [
        (values(FAIR), True),
        (values(gates=BOOST), True),
        (values(tag="v0.18.1", repository="registry.k8s.io/kueue/kueue"), True),
        ({"kueue": values(tag="v0.18.1")}, True),
        (values(tag="v0.18.1"), False),
        (values(gates=BOOST, tag="v0.9.1", repository="example.com/jobset"), False),
        (values("apiVersion: config.jobset.x-k8s.io/v1alpha1\nkind: Configuration"), False),
    ],
)
def test_in_a_folder_the_values_must_show_that_they_are_kueues(given, is_read, tmp_path):
    saved(tmp_path / "queues.yaml", yaml.safe_dump_all(QUEUES))
    saved(tmp_path / "values.yaml", yaml.safe_dump(given))
    assert ("skipped-files" not in b.codes(reprieve.load(tmp_path))) == is_read


@pytest.mark.parametrize(
    "place", [lambda text: {"yunikornDefaults": {"queues.yaml": text}}, lambda text: {"configuration": text}]
)
def test_yunikorns_values_are_its_queue_file(place, tmp_path):
    saved(tmp_path / "values.yaml", yaml.safe_dump(place(QUEUE_FILE.read_text())))
    assert reprieve.load(DUMP, tmp_path).over_max() == reprieve.load(DUMP, QUEUE_FILE).over_max()
    assert reprieve.load(DUMP, tmp_path).over_max() != reprieve.load(DUMP).over_max()


BY_WORKLOAD = {"admission": "Sequential", "requeuingStrategy": {"timeReference": "Creation"}}
WEIGHTS = {"configuration": "Custom", "custom": {"resourceWeights": [{"name": "cpu", "weight": "0.5"}]}}
DEVICES = {"deviceClassMappings": [{"name": "gpu", "deviceClassNames": ["gpu.example.com"]}]}


@pytest.mark.parametrize(
    ("config", "plain"),
    [
        ({"preemption": {"preemptionPolicy": ""}, "gangScheduling": {"policy": ""}}, {}),
        (
            {"preemption": {"preemptionPolicy": "FairSharing"}},
            {
                "fairSharing": {
                    "preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
                }
            },
        ),
        (
            {"gangScheduling": {"policy": "ByWorkload", "byWorkload": BY_WORKLOAD}},
            {"waitForPodsReady": {"blockAdmission": True, "requeuingStrategy": {"timestamp": "Creation"}}},
        ),
        ({"gangScheduling": {"policy": "None"}}, {"waitForPodsReady": {"blockAdmission": False}}),
        ({"admissionFairSharing": {"configuration": "Default"}}, {"admissionFairSharing": {}}),
        ({"admissionFairSharing": WEIGHTS}, {"admissionFairSharing": {"resourceWeights": {"cpu": 0.5}}}),
        ({"resources": DEVICES}, {"resources": DEVICES}),
        (
            {"integrations": {"frameworks": ["SparkApplication"]}},
            {"featureGates": {"SparkApplicationIntegration": True}},
        ),
    ],
)
def test_openshifts_object_is_the_configuration_that_its_operator_makes(config, plain):
    made = b.configuration(
        namespace="openshift-kueue-operator", managedJobsNamespaceSelector=MANAGED, **plain
    )
    assert settings(openshift(**config)).config == settings(made).config
    assert settings(openshift(**config), made).config == settings(made).config


def test_a_misspelt_field_of_openshifts_object():
    [warning] = b.cluster(QUEUES, openshift(preemption={"premptionPolicy": "FairSharing"})).warnings
    assert warning.code == "unknown-field" and "Did you mean preemptionPolicy?" in warning.message


def test_another_projects_kueue_object_is_ignored():
    assert settings(b.manifest("Kueue", "default", api="components.platform.opendatahub.io/v1alpha1")).assumed
