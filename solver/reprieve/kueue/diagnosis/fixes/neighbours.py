"""Idle quota that a queue cannot get at: in another cohort, or in a flavor that it does not list."""

from collections.abc import Iterator, Mapping

from reprieve.diagnosis.editing import Draft, Json, Knob, Size, section, switch
from reprieve.diagnosis.phrases import listed, quantity
from reprieve.kueue.cache.hierarchy import Member, Tree, flavor_names
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.diagnosis.causes.shortage import title
from reprieve.kueue.diagnosis.fixes.spelling import nearest
from reprieve.kueue.request import Request

_MOST = 3


def _idle(snapshot: Snapshot, tree: Tree, pair: Pair) -> int:
    total = tree.quota(pair).total[0] if pair in tree.declared[0] else 0
    return total and total - snapshot.table(tree).used(pair)[0]


def other_cohorts(request: Request, lacking: Mapping[Pair, int]) -> Iterator[Knob]:
    """`lacking` is how much more it needs of each pair that is short. The likest name comes first."""
    snapshot, ours = request.snapshot, request.table.tree
    able = {
        tree: idle
        for tree in snapshot.forest.trees
        if tree is not ours
        and (idle := {p: n for p in lacking if (n := _idle(snapshot, tree, p)) >= lacking[p]})
    }
    homes = {each.name: tree for tree in able for each in tree.members if not each.queue}
    meant = (
        None if ours.members[0].queue or ours.name in snapshot.forest.cohorts else nearest(ours.name, homes)
    )
    for tree in sorted(
        able, key=lambda each: (each is not homes.get(meant or ""), bool(each.members[0].queue))
    )[:_MOST]:
        spare = listed(
            (f"{quantity(name, n)} in flavor {flavor}" for (flavor, name), n in able[tree].items()), 2
        )
        yield _joining(snapshot, ours, tree, meant if tree is homes.get(meant or "") else None, spare)


def _joining(snapshot: Snapshot, ours: Tree, theirs: Tree, meant: str | None, idle: str) -> Knob:
    """A cohort that exists only as a name is renamed in its children. Any other root gets a parent."""
    root, other = ours.members[0], theirs.members[0]
    implied = not root.queue and root.name not in snapshot.forest.cohorts
    if other.queue:
        cohort = f"{root.name}-{other.name}" if root.queue else root.name
        moving = [root, other] if root.queue else [other]
    else:
        cohort = meant or other.name
        moving = [ours.members[index] for index in root.children] if implied else [root]

    def write(draft: Draft) -> None:
        for member in moving:
            _set_parent(draft.edit("ClusterQueue" if member.queue else "Cohort", member.name), member, cohort)

    instead = f" instead of {root.name}" if implied and not other.queue else ""
    words = f"Put {listed(map(title, moving))} in cohort {cohort}{instead}: {title(other)} has {idle} idle."
    note = f"{root.name} looks like a misspelling of {cohort}." if meant else "They then lend to each other."
    return switch("cohort", "admin", words, write, note=note, size=Size.CORRECTION if meant else Size.POLICY)


def _set_parent(manifest: Json, member: Member, cohort: str) -> None:
    spec, old = section(manifest, "spec"), not manifest["apiVersion"].endswith("v1beta2")
    alpha = manifest["apiVersion"].endswith("v1alpha1")
    spec[("cohort" if old else "cohortName") if member.queue else "parent" if alpha else "parentName"] = (
        cohort
    )


def other_flavors(request: Request, lacking: Mapping[Pair, int]) -> Iterator[Knob]:
    """A queue borrows only in the flavors that it lists, and a quota of 0 is enough for that."""
    snapshot, tree, short = request.snapshot, request.table.tree, {name for _, name in lacking}
    unlisted = sorted(
        {flavor for flavor, _ in tree.declared[0]}
        & snapshot.forest.flavors.keys() - {*flavor_names(request.queue)}
    )
    for index, group in enumerate(request.queue.resource_groups):
        wanted = sorted(short.intersection(group.covered_resources))
        idle = (
            each
            for each in unlisted
            if wanted and all(_idle(snapshot, tree, (each, name)) > 0 for name in wanted)
        )
        for flavor in list(idle)[:_MOST]:

            def write(draft: Draft, index: int = index, flavor: str = flavor) -> None:
                group = draft.edit("ClusterQueue", request.queue.name)["spec"]["resourceGroups"][index]
                lines = [{"name": name, "nominalQuota": "0"} for name in group["coveredResources"]]
                group["flavors"].append({"name": flavor, "resources": lines})

            amount = quantity(wanted[0], _idle(snapshot, tree, (flavor, wanted[0])))
            words = (
                f"List flavor {flavor} in ClusterQueue {request.queue.name} with a nominalQuota of 0: cohort "
                f"{tree.name} has {amount} of it idle."
            )
            note = "Every workload of the queue may then run on that flavor's nodes."
            yield switch("add-flavor", "admin", words, write, note=note, size=Size.SHARING)
