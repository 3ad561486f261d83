import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.control_plane import ControlPlane

_COMMON = {
    "deadline": None,
    "database": None,
    "suppress_health_check": list(HealthCheck),
    "phases": [Phase.explicit, Phase.generate],
}
settings.register_profile("quick", max_examples=60, derandomize=True, **_COMMON)
settings.register_profile("long", max_examples=1000, **_COMMON)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="module")
def dask():
    from distributed import Client, LocalCluster

    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    with ExitStack() as stack:
        yield ControlPlane(tmp_path_factory.mktemp("control-plane"), stack)


@pytest.fixture
def plane(control_plane):
    """The API server, with none of an earlier test's objects."""
    control_plane.clear()
    return control_plane
