"""The patches that reach idle quota which a queue cannot use: in another cohort, or in another flavor."""

import re
from collections.abc import Iterator, Mapping

from reprieve.diagnosis.editing import Json, Patch, Size, WorkingCopy, section, switch
from reprieve.diagnosis.phrases import in_flavor, listed, quantity
from reprieve.kueue.cache.hierarchy import Member, Tree, flavor_names
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.diagnosis.causes.shortage import title
from reprieve.kueue.diagnosis.fixes.spelling import nearest
from reprieve.kueue.request import Request

_MOST = 3
"""The most cohorts, and the most flavors, that are tried for one Workload."""


def _idle(snapshot: Snapshot, tree: Tree, pair: Pair) -> int:
    total = tree.quota(pair).total[0] if pair in tree.declared[0] else 0
    return total and total - snapshot.table(tree).used(pair)[0]


def other_cohorts(request: Request, lacking: Mapping[Pair, int]) -> Iterator[Patch]:
    """`lacking` is how much more it needs of each pair that is short. The likest name comes first."""
    snapshot, ours = request.snapshot, request.table.tree.home
    able = {
        tree: idle
        for tree in snapshot.forest.trees
        if tree is not ours
        and (idle := {p: n for p in lacking if (n := _idle(snapshot, tree, p)) >= lacking[p]})
    }
    homes = {each.name: tree for tree in able for each in tree.members if not each.queue}
    implied = not ours.members[0].queue and ours.name not in snapshot.forest.cohorts
    meant = nearest(ours.name, (e for e in homes if not _are_siblings(ours.name, e))) if implied else None
    home = homes.get(meant or "")
    for tree in sorted(able, key=lambda each: (each is not home, bool(each.members[0].queue)))[:_MOST]:
        spare = listed((in_flavor(pair, amount) for pair, amount in able[tree].items()), 2)
        yield _joining(ours, tree, implied, meant if tree is home else None, spare)


def _are_siblings(one: str, other: str) -> bool:
    """Names such as team-a and team-b, or lab1 and lab2, are alike without a misspelling."""
    ours, theirs = (re.findall(r"[0-9]+|[^\W\d_]+", each) for each in (one, other))
    if "".join(ours) == "".join(theirs):
        return False
    pairs = zip(ours, theirs, strict=False)
    return len(ours) != len(theirs) or any(
        a != b and (a.isdecimal() or not nearest(a, [b])) for a, b in pairs
    )


def _joining(ours: Tree, theirs: Tree, implied: bool, meant: str | None, idle: str) -> Patch:
    """An `implied` cohort exists only as a name, so its children move. Any other root gets a parent."""
    root, other = ours.members[0], theirs.members[0]
    if other.queue:
        cohort = f"{root.name}-{other.name}" if root.queue else root.name
        moving = [root, other] if root.queue else [other]
    else:
        cohort = meant or other.name
        moving = [ours.members[index] for index in root.children] if implied else [root]

    def write(draft: WorkingCopy) -> None:
        for member in moving:
            _set_parent(draft.edit("ClusterQueue" if member.queue else "Cohort", member.name), member, cohort)

    instead = f" instead of {root.name}" if implied and not other.queue else ""
    words = f"Put {listed(map(title, moving))} in cohort {cohort}{instead}: {title(other)} has {idle} idle."
    note = f"{root.name} looks like a misspelling of {cohort}." if meant else "They then lend to each other."
    size = Size.CORRECTION if meant else Size.POLICY
    return switch("cohort", "admin", words, write, note=note, size=size, reorganises=not meant)


def _set_parent(manifest: Json, member: Member, cohort: str) -> None:
    version = manifest["apiVersion"].rpartition("/")[2]
    in_queue = "cohortName" if version == "v1beta2" else "cohort"
    in_cohort = "parent" if version == "v1alpha1" else "parentName"
    section(manifest, "spec")[in_queue if member.queue else in_cohort] = cohort


def other_flavors(request: Request, lacking: Mapping[Pair, int]) -> Iterator[Patch]:
    """A queue borrows only in the flavors that it lists, and a quota of 0 is enough for that."""
    snapshot, tree, short = request.snapshot, request.table.tree.home, {name for _, name in lacking}
    offered = {flavor for flavor, _ in tree.declared[0]} & snapshot.forest.flavors.keys()
    unlisted = sorted(offered.difference(flavor_names(request.queue)))
    for index, group in enumerate(request.queue.resource_groups):
        wanted = sorted(short.intersection(group.covered_resources))
        idle = [f for f in unlisted if wanted and all(_idle(snapshot, tree, (f, e)) > 0 for e in wanted)]
        for flavor in idle[:_MOST]:

            def write(draft: WorkingCopy, index: int = index, flavor: str = flavor) -> None:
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
