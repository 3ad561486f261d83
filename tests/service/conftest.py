from contextlib import ExitStack

import pytest

from tests.service.control_plane import ControlPlane


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="package")
def control_plane(tmp_path_factory):
    with ExitStack() as stack:
        yield ControlPlane(tmp_path_factory.mktemp("control-plane"), stack)


@pytest.fixture
def plane(control_plane):
    """The API server, with none of an earlier test's objects."""
    control_plane.clear()
    return control_plane
