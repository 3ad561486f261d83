"""What an earlier release wrote still opens whole. Add a folder for each format version, and change none."""

import json
from pathlib import Path

import pytest

import reprieve

VERSIONS = sorted((Path(__file__).parent / "stored").iterdir())
MODELS = {
    "kueue-plan": reprieve.Plan,
    "yunikorn-plan": reprieve.Plan,
    "batch": reprieve.Batch,
    "explanation": reprieve.Explanation,
    "audit": reprieve.AuditReport,
    "simulation": reprieve.SimulationReport,
}


def keeps(stored, now):
    """Fields may have been added since."""
    if isinstance(stored, dict):
        return all(key in now and keeps(value, now[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(now) and all(map(keeps, stored, now))
    return stored == now


@pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", MODELS)
def test_a_stored_result_loses_nothing(version, name):
    text = (version / f"{name}.json").read_text()
    assert keeps(json.loads(text), MODELS[name].model_validate_json(text).model_dump(mode="json"))


@pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)
def test_a_stored_recording_is_audited(version):
    report = reprieve.audit(version / "recording")
    assert [(each.preemptor, each.replay, each.verdict) for each in report.decisions] == [
        ("team/new", "reproduced", "excess")
    ]
