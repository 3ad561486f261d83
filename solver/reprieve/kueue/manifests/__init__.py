"""The kinds of Kubernetes object that bear on Kueue, and the fields that each API version has."""

from reprieve.kueue.manifests.kinds import MODELS, entries_of, identity
from reprieve.reading.manifests import ManifestReader

MANIFESTS = ManifestReader(MODELS, identity, entries_of)
