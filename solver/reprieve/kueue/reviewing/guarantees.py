"""Each promise, proven or refuted: by a short argument, by an obvious witness, or by search."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.reviewing.obstacles import obstacles
from reprieve.kueue.reviewing.others import Others
from reprieve.kueue.reviewing.promise import Promise, Waiver, promises
from reprieve.kueue.reviewing.scenes import Refutation, Stage
from reprieve.kueue.reviewing.search import Search, can_search
from reprieve.kueue.reviewing.witnesses import Witness, obvious_witnesses
from reprieve.reviewing.scheduler import Effort
from reprieve.search.deadline import OutOfTimeError, check_deadline
from reprieve_models.reviews import Argument, Counterexample, Guarantee

_Finding = Counterexample | Literal["searched"] | None


def judged(snapshot: Snapshot, effort: Effort) -> Iterator[tuple[Promise, list[Guarantee]]]:
    """Yield each promise, with a guarantee for each of its resources."""
    trees = [Others(snapshot.table(each)) for each in snapshot.forest.trees]
    stages = {others: Stage(snapshot, others) for others in trees}
    found = [each for others in trees for each in promises(snapshot, others)]
    arguments: list[Argument | None] = [
        each.argument(each.job) if any(each.nominal.values()) else "nothing-promised" for each in found
    ]
    chosen = effort.chosen(
        {each.member.name for each, argument in zip(found, arguments, strict=True) if not argument}
    )
    for promise, argument in effort.tracked(list(zip(found, arguments, strict=True))):
        needed = [] if argument else promise.waivers_needed()
        finding = None
        if needed and promise.member.name in chosen:
            finding = _settle(promise, needed, stages[promise.others], effort.deadline)
        proof = argument or ("searched" if finding == "searched" else None)
        counterexample = finding if isinstance(finding, Counterexample) else None
        in_the_way = [] if proof else obstacles(promise, needed)
        most = promise.offers[promise.flavor].most
        guarantees = [
            Guarantee(
                queue=promise.member.name,
                flavor=promise.flavor,
                resource=name,
                nominal=nominal,
                most=most[name] if promise.is_open else 0,
                sure=nominal if proof else promise.sure_of(name),
                holds=True if proof or not nominal else False if counterexample else None,
                proof=proof if nominal else "nothing-promised",
                obstacles=in_the_way if nominal else [],
                counterexample=counterexample if nominal else None,
            )
            for name, nominal in promise.nominal.items()
        ]
        yield promise, guarantees


def _settle(promise: Promise, needed: list[Waiver], stage: Stage, deadline: float) -> _Finding:
    """A job that Kueue nominates and then drops at its last check is shown only for want of a plainer one."""
    dropped: list[Refutation] = []

    def refute(witness: Witness) -> Counterexample | None:
        check_deadline(deadline)
        if (found := stage.replay(promise, witness)) and found.plan.outcome != "blocked":
            dropped.append(found)
            return None
        return found.counterexample if found else None

    with suppress(OutOfTimeError):
        for witness in obvious_witnesses(promise, needed):
            if counterexample := refute(witness):
                return counterexample
        if can_search(promise) and not dropped:
            exact, finished = Search(promise, deadline, whole=True).run()
            if exact is None and finished:
                return "searched"
            for found in filter(None, [Search(promise, deadline, whole=False).run()[0], exact]):
                for witness in [found, replace(found, evenly=True)] if promise.is_fair else [found]:
                    if counterexample := refute(witness):
                        return _smallest(promise, witness, stage) or counterexample
    return dropped[0].counterexample if dropped else None


def _smallest(promise: Promise, witness: Witness, stage: Stage) -> Counterexample | None:
    """Leave out the usage of each pair that the job stays pending without."""
    smallest = None
    for pair in [pair for pair, passed in witness.passed_up.items() if any(passed)]:
        rest = {key: each for key, each in witness.passed_up.items() if key != pair}
        fewer = replace(witness, passed_up=rest)
        if (found := stage.replay(promise, fewer)) and found.plan.outcome == "blocked":
            witness, smallest = fewer, found.counterexample
    return smallest
