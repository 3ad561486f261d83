"""The patches that change where a job's pods may run: tolerations, selectors and topology."""

from collections.abc import Iterator
from functools import partial

from reprieve.diagnosis.editing import Json, Patch, Size, WorkingCopy, section, switch
from reprieve.kueue.diagnosis.causes import nodes
from reprieve.kueue.diagnosis.causes.shortage import open_flavors
from reprieve.kueue.diagnosis.fixes.job_changes import JobManifest
from reprieve.kueue.request import Need, Request
from reprieve.placement.matching import has_labels
from reprieve_models.kubernetes import Node, Taint
from reprieve_models.queues import ResourceFlavor

_REQUIRED_AFFINITY = "requiredDuringSchedulingIgnoredDuringExecution"


def opening(job: JobManifest, request: Request, need: Need, flavor: ResourceFlavor) -> Iterator[Patch]:
    """Yield the changes without which the pod set cannot take this flavor."""
    spec = need.source.spec
    for taint in nodes.untolerated(spec, flavor, flavor.node_taints):
        yield _tolerate(job, need, taint, f"flavor {flavor.name}")
    for key in nodes.selector_conflicts(spec, flavor):
        yield _unselect(job, need, key, f"flavor {flavor.name}")
    if nodes.affinity_conflicts(spec, flavor):
        yield _drop_affinity(job, need, f"flavor {flavor.name}")
    if nodes.topology_mismatch(request, need, flavor.name):
        pods, has_levels = job.pods(need.name), flavor.name in request.snapshot.forest.levels
        what = "Ask for unconstrained topology for" if has_levels else "Drop the topology request of"
        wish: Json = {"unconstrained": True} if has_levels else {}
        words = f"{what} {pods}, so that they may use flavor {flavor.name}."
        yield job.switch("topology", words, partial(job.set_topology, pod_set=need.name, wish=wish))


def more_nodes(job: JobManifest, request: Request, need: Need) -> Iterator[Patch]:
    """Yield the changes that give the pod set more nodes, in the flavors that it can take."""
    spec, names = need.source.spec, {name for slot in need.slots for name in open_flavors(slot)}
    found = [(f, nodes.nodes_of(request, f)) for f in nodes.flavors_of(request, need) if f.name in names]
    taints = (
        taint for f, each in found for node in each for taint in nodes.untolerated(spec, f, node.taints)
    )
    for taint in dict.fromkeys(taints):
        yield _tolerate(job, need, taint, "more nodes")
    if any(nodes.unselected(spec, each) for _, each in found):
        yield from (_unselect(job, need, key, "more nodes") for key in spec.node_selector)
        if spec.node_terms:
            yield _drop_affinity(job, need, "more nodes")


def looser_topology(job: JobManifest, request: Request, need: Need) -> Iterator[Patch]:
    """Require a wider level, and in the end only prefer one. A pod set group must do so as one."""
    level = need.source.topology_request and need.source.topology_request.required
    known = (request.snapshot.forest.levels.get(each.name) for each in nodes.flavors_of(request, need))
    levels = next((each for each in known if each and level in each), None)
    group = need.source.group
    members = [each.name for each in request.needs if each is need or (group and each.source.group == group)]
    if not (level and levels) or need.name != members[0]:
        return
    wishes = [*({"required": each} for each in levels[: levels.index(level)][::-1]), {"preferred": level}]

    def words(step: int) -> str:
        pods, wider = job.pods(" and ".join(members)), wishes[step - 1].get("required")
        if wider:
            return f"Require one {wider} for {pods}, instead of one {level}."
        return f"Prefer one {level} for {pods}, instead of requiring it."

    def write(draft: WorkingCopy, step: int) -> None:
        for name in members:
            job.set_topology(draft, name, wishes[step - 1])

    yield Patch("topology", "owner", write, words, len(wishes), size=Size.SHARING)


def unsliced(job: JobManifest, request: Request, need: Need) -> Iterator[Patch]:
    if need.source.topology_request and (layers := need.source.topology_request.layers):
        words = f"Stop requiring one {layers[0].topology} for each {layers[0].size} of {job.pods(need.name)}."

        def write(draft: WorkingCopy) -> None:
            job.drop_slices(draft, need.name)
            if (wanted := need.source.topology_request) and not (wanted.required or wanted.preferred):
                job.set_topology(draft, need.name, {"unconstrained": True})

        yield job.switch("slices", words, write, size=Size.POLICY)


def pins(job: JobManifest, request: Request, need: Need) -> Iterator[tuple[str, Patch]]:
    """Yield each flavor that a node selector can single out, with the change that does it."""
    known = request.snapshot.forest.flavors
    for slot in need.slots:
        flavors = [known[name] for name in open_flavors(slot)]
        for flavor in flavors:
            rivals = {
                key: sum(other.node_labels.get(key, value) != value for other in flavors)
                for key, value in flavor.node_labels.items()
            }
            if any(rivals.values()):
                key = max(rivals, key=rivals.__getitem__)
                yield flavor.name, _pin(job, need, flavor, key)


def uncordons(request: Request) -> Iterator[Patch]:
    layouts, flavors = request.snapshot.topology.layouts, request.snapshot.forest.flavors
    ours = {name for need in request.needs for slot in need.slots for name in slot.flavors if name in layouts}
    for name, node in request.snapshot.store.models("Node", Node).items() if ours else ():
        if node.unschedulable and any(has_labels(node.labels, flavors[each].node_labels) for each in ours):
            yield switch("uncordon", "admin", f"Uncordon node {name}.", partial(_uncordon, name))


def _uncordon(name: str, draft: WorkingCopy) -> None:
    draft.edit("Node", name)["spec"].pop("unschedulable")


def _pin(job: JobManifest, need: Need, flavor: ResourceFlavor, key: str) -> Patch:
    def write(draft: WorkingCopy) -> None:
        section(job.pod_spec(draft, need.name), "nodeSelector")[key] = flavor.node_labels[key]

    who = "it" if len(job.parts) == 1 else need.name
    words = f"Pin {who} to flavor {flavor.name} with the node selector {key}: {flavor.node_labels[key]}."
    return job.switch("pin-flavor", words, write)


def _tolerate(job: JobManifest, need: Need, taint: Taint, gain: str) -> Patch:
    def write(draft: WorkingCopy) -> None:
        spec = job.pod_spec(draft, need.name)
        match = {"operator": "Equal", "value": taint.value} if taint.value else {"operator": "Exists"}
        toleration = {"key": taint.key, **match, "effect": taint.effect}
        others = spec.get("tolerations") or []
        spec["tolerations"] = others if toleration in others else [*others, toleration]

    words = f"Let {job.pods(need.name)} tolerate {nodes.taint_name(taint)}, so that they may use {gain}."
    return job.switch("toleration", words, write)


def _unselect(job: JobManifest, need: Need, key: str, gain: str) -> Patch:
    def write(draft: WorkingCopy) -> None:
        spec = job.pod_spec(draft, need.name)
        section(spec, "nodeSelector").pop(key, None)
        if not spec["nodeSelector"]:
            del spec["nodeSelector"]

    selector = f"{key}: {need.source.spec.node_selector[key]}"
    words = f"Drop the node selector {selector} from {job.pods(need.name)}, so that they may use {gain}."
    return job.switch("selector", words, write)


def _drop_affinity(job: JobManifest, need: Need, gain: str) -> Patch:
    def write(draft: WorkingCopy) -> None:
        section(job.pod_spec(draft, need.name), "affinity", "nodeAffinity").pop(_REQUIRED_AFFINITY, None)

    words = f"Drop the required node affinity of {job.pods(need.name)}, so that they may use {gain}."
    return job.switch("selector", words, write)
