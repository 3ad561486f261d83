"""Access to the recorded answers, which live beside the checkout and are not part of it."""

import gzip
import json
import os
from datetime import datetime
from pathlib import Path

import pytest

import reprieve

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"


def shared(path):
    """Return a path under ../shared. Without that folder, skip; but in CI, fail."""
    if not SHARED.is_dir():
        if os.environ.get("CI") == "true":
            pytest.fail(f"CI needs {SHARED}")
        pytest.skip("needs the recorded answers in ../shared")
    return SHARED / path


def kueue_cases(name):
    with gzip.open(shared(f"cases/kueue/{name}.jsonl.gz")) as lines:
        return [json.loads(line) for line in lines]


def cluster_of(case):
    return reprieve.from_objects(case["objects"], now=datetime.fromisoformat(case["now"]))
