"""This module says whom every admission waits for, under `waitForPodsReady` with `blockAdmission`."""

from reprieve.kueue.cache.snapshot import Snapshot


def awaited(snapshot: Snapshot) -> list[str]:
    """Return the Workloads that hold quota and whose pods are not ready, if they block admissions."""
    return sorted(snapshot.unready)
