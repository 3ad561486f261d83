"""Clusters in which Kueue evicts more than it must."""

import pytest

from tests import builders as b
from tests.controller.site import IS_REAL

stand_in_only = pytest.mark.skipif(IS_REAL, reason="real Kueue cannot be made to do this")
real_only = pytest.mark.skipif(not IS_REAL, reason="needs real Kueue: set KUEUE_MANAGER and KUEUE_CRDS")


def smalls(queue="a", number=4):
    return [f"{queue}/small-{each}" for each in range(number)]


def fill(site, queue="a", bigs=1, **options):
    """Run jobs of 4 GPUs, and as many GPUs again in newer jobs of 1, which Kueue takes first."""
    site.run(*((f"{queue}/big-{each}", 4, 20 - each) for each in range(bigs)), **options)
    site.run(*((key, 1, 10) for key in smalls(queue, 4 * bigs)), **options)


def crowded(site, bigs=1, **options):
    """For `4 * bigs` GPUs, Kueue evicts every small job, and we every big one."""
    site.open(b.flavor(), b.queue("a", 8 * bigs))
    fill(site, bigs=bigs, **options)


def by(chooser, *keys):
    return dict.fromkeys(keys, chooser)
