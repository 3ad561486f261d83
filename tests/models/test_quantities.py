"""Quantities, and what a pod is charged."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import reprieve
from reprieve_models.quantities import format_amount, parse_quantity, to_amount
from tests.shared import shared


@pytest.mark.parametrize(
    ("resource", "text", "amount"),
    [
        ("cpu", "0.1", 100),
        ("cpu", "500u", 1),
        ("cpu", "1e3", 10**6),
        ("memory", "1.5Gi", 3 * 2**29),
        ("memory", "1E", 10**18),
        ("memory", "1E2", 100),
        ("memory", "100m", 1),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "99Ei", 2**63 - 1),
    ],
)
def test_a_quantity_is_exact_and_rounds_up(resource, text, amount):
    assert to_amount(resource, parse_quantity(text)) == amount


@pytest.mark.parametrize("text", ["", "NaN", "1GB", "1gi", "1K", "1 Gi", "1,5", "1e999999999", "1" * 99])
def test_what_kubernetes_refuses_is_refused(text):
    with pytest.raises(ValueError, match="not a quantity"):
        parse_quantity(text)


@given(
    resource=st.sampled_from(["cpu", "memory", "pods"]),
    amount=st.integers(0, 2**40),
    shift=st.integers(0, 22),
)
def test_a_formatted_amount_reads_back(resource, amount, shift):
    assert to_amount(resource, parse_quantity(format_amount(resource, amount << shift))) == amount << shift


def test_a_pod_is_charged_what_kueue_charged_it():
    folder = shared("recordings/job-manifests")
    paths = sorted(folder.glob("*.workload.yaml"))
    assert len(paths) == 10
    for path in paths:
        workload = yaml.safe_load(path.read_text())
        recorded = workload.pop("status")["admission"]["podSetAssignments"][0]["resourceUsage"]
        cluster = reprieve.load(folder / "context.yaml").update(workload)
        [name] = cluster.pending()
        admitted = cluster.apply(reprieve.solve(cluster, name)).source("Workload", name)
        ours = admitted["status"]["admission"]["podSetAssignments"][0]["resourceUsage"]
        assert amounts(ours) == amounts(recorded), path.name


def amounts(usage):
    return {name: to_amount(name, parse_quantity(str(text))) for name, text in usage.items()}
