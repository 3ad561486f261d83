"""Changed manifests laid over stored objects, as `kubectl apply` and kustomize would lay them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from reprieve.cluster import Cluster, scheduler_of, state_of, twinned
from reprieve.diagnosis.editing import Json
from reprieve.reading.folders import PassedOver
from reprieve.reading.manifests import entries, identity, models
from reprieve.reading.objects import objects_in
from reprieve.schedulers import parts, title_of
from reprieve.store import PLAIN_KIND, Changes, Entry, Store, collect
from reprieve_models import InputError, Notice
from reprieve_models.errors import located

Documents = Iterable[tuple[str, Any]]


class ManifestLayers:
    """Layers of manifests over a store. A later layer replaces, patches or deletes what is under it."""

    def __init__(self, under: Store) -> None:
        self._under = under
        self.manifests: dict[tuple[str, str], list[tuple[str, Json]]] = {}
        """Each with its origin. A deleted object has none, and jobs that share a name have several."""
        self.notices: list[Notice] = []
        self.patches_under = False
        """Something was patched or deleted that no layer had."""

    def add(self, layer: Documents) -> None:
        """Within a layer the order does not matter: its patches go last."""
        own: dict[tuple[str, str], list[tuple[str, Json]]] = {}
        for origin, manifest in self._objects(layer):
            own.setdefault(identity(manifest), []).append((origin, manifest))
        for key, found in own.items():
            versions = [*filter(None, [self._known(key)]), *(each for _, each in found)]
            rivals = versions if key[0] in models() else []
            patches = [each for each in found if any(_is_patch(old, each[1]) for old in rivals)]
            if whole := [each for each in found if each not in patches]:
                self.manifests[key] = whole
            for origin, patch in patches:
                self._patch(key, origin, patch)

    def changes(self) -> Changes:
        changes = collect(entries((each for own in self.manifests.values() for each in own), with_jobs=True))
        for kind, name in (key for key, own in self.manifests.items() if not own):
            changes.setdefault(kind, {})[name] = None
        return changes

    def _objects(self, layer: Documents) -> Iterator[tuple[str, Json]]:
        for origin, document in layer:
            if isinstance(document, PassedOver):
                self.notices.append(document.notice())
                continue
            with located(file=origin):
                yield from ((origin, dict(each)) for each in objects_in(document))

    def _known(self, key: tuple[str, str]) -> Json | None:
        if key in self.manifests:
            return next((each for _, each in self.manifests[key]), None)
        entry = self._under.entries(key[0]).get(key[1])
        return entry.manifest() if entry else None

    def _patch(self, key: tuple[str, str], origin: str, patch: Json) -> None:
        old, title = self._known(key), " ".join(key)
        if old is None:
            raise InputError("this patches an object that is not in the input", file=origin, object=title)
        self.patches_under |= key not in self.manifests
        if patch.get("$patch") == "delete":
            self.manifests[key] = []
            return
        self.manifests[key] = [(origin, _merged(old, patch))]
        text = (
            f"{title} in {origin} is incomplete, so it is merged into the earlier one, as kustomize would. "
            "`kubectl apply` would remove the fields that it leaves out."
        )
        self.notices.append(Notice(code="read-as-patch", message=text))


def _is_patch(old: Json, new: Json) -> bool:
    return new.get("$patch") == "delete" or any(each.is_patch(old, new) for each in parts("reviewing"))


def _merged(old: Any, patch: Any) -> Any:
    """Merge as RFC 7386 does: a list is replaced, and a null removes."""
    if not isinstance(patch, Mapping):
        return patch
    kept = dict(old) if isinstance(old, Mapping) else {}
    merged = kept | {key: _merged(kept.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if value is not None}


def as_applied(store: Store, changes: Changes) -> Changes:
    """Return the changes as `kubectl apply` stores them: an object keeps its status, UID and times."""
    return {
        kind: {key: entry and _applied(entry, store.entries(kind).get(key)) for key, entry in own.items()}
        for kind, own in changes.items()
    }


def _applied(entry: Entry, known: Entry | None) -> Entry:
    if known is None or known.source == entry.source or entry.kind not in models():
        return entry
    new, old = entry.manifest(), known.manifest()
    if "metadata" not in old or old.get("kind") != entry.kind:
        return entry
    kept = {key: value for key, value in old["metadata"].items() if key not in ("labels", "annotations")}
    new["metadata"] = kept | {
        key: each for key, each in (new.get("metadata") or {}).items() if each is not None
    }
    if old.get("status") and not new.get("status"):
        new["status"] = old["status"]
    return next(entries([(entry.origin, new)], with_jobs=True))._replace(ignored=entry.ignored)


def with_overlay(cluster: Cluster, documents: Documents) -> Cluster:
    """Return the cluster with the documents laid over it. Its time stays, so only the objects differ."""
    state, layers = state_of(cluster), ManifestLayers(state_of(cluster).store)
    layers.add(documents)
    if not (changes := layers.changes()):
        raise InputError("found no object of a kind that bears on scheduling", field="overlay")
    for entry in (each for own in changes.values() for each in own.values() if each):
        if not state.reads(entry.kind) and entry.kind != PLAIN_KIND:
            message = f"a {entry.kind} has no effect on this {title_of(state.scheduler)} cluster"
            raise InputError(message, file=entry.origin)
    changes = state.implied(state.store, twinned(state.store, as_applied(state.store, changes)))
    store = replace(state.store.changed(changes), remarks=(*state.store.remarks, *layers.notices))
    scheduler_of(store, "overlay")
    return Cluster(state.changed(store, changes), cluster.now, True)
