"""This module proves or refutes that each ClusterQueue can get its nominal quota.

It tries a short argument first, then the obvious counterexamples, and last a search with CP-SAT.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from reprieve.kueue.cache.snapshot import Snapshot
from reprieve.kueue.reviewing.lenders import lenders_in
from reprieve.kueue.reviewing.obstacles import intrusions, obstacles, protected
from reprieve.kueue.reviewing.others import OtherQueues
from reprieve.kueue.reviewing.promise import Promise, Waiver, promises
from reprieve.kueue.reviewing.replay import Refutation, Replayer
from reprieve.kueue.reviewing.ruled import Rules, safe_amount
from reprieve.kueue.reviewing.search import WitnessSearch, can_search
from reprieve.kueue.reviewing.witnesses import GuaranteeWitness, obvious_witnesses, shielded_witnesses
from reprieve.reviewing.scheduler import Effort
from reprieve.search.deadline import OutOfTimeError, check_deadline
from reprieve_models.reviews import Argument, Counterexample, Guarantee

_Finding = Counterexample | Literal["searched"] | None


def judged(snapshot: Snapshot, effort: Effort) -> Iterator[tuple[Promise, list[Guarantee]]]:
    """Yield each promise, with a guarantee for each of its resources."""
    trees = [OtherQueues(snapshot.table(each)) for each in snapshot.forest.trees]
    replayers = {others: Replayer(snapshot, others) for others in trees}
    rules = Rules(snapshot, trees, effort.deadline)
    found = [each for others in trees for each in promises(snapshot, others, rules.own)]
    lenders = {name for name, is_closed in lenders_in(snapshot).items() if is_closed}
    arguments: list[Argument | None] = [
        each.argument(each.job)
        if any(each.nominal.values()) and each.member.name not in lenders
        else "nothing-promised"
        for each in found
    ]
    intruding = {each: [] if each.member.name in lenders else list(rules.intruders(each)) for each in found}
    chosen = effort.chosen(
        {
            each.member.name
            for each, argument in zip(found, arguments, strict=True)
            if intruding[each] or not argument
        }
    )
    for promise, argument in effort.tracked(list(zip(found, arguments, strict=True))):
        threats = [] if argument else promise.threats
        alone = promise.argument(promise.job, [Waiver.PROTECTIONS]) if threats else argument
        needed = [] if alone else promise.waivers_needed()
        finding, replayer, is_chosen = None, replayers[promise.others], promise.member.name in chosen
        if needed and is_chosen:
            finding = _settle(promise, needed, replayer, effort.deadline)
        proof = alone or ("searched" if finding == "searched" else None)
        counterexample = finding if isinstance(finding, Counterexample) else None
        in_the_way = [] if proof else obstacles(promise, needed)
        if threats and promise.is_open:
            proof = None
            if not counterexample or not promise.argument(promise.job, [*needed, Waiver.OTHER_FLAVORS]):
                in_the_way += dict.fromkeys(protected(promise, each) for each in threats)
            if is_chosen and not counterexample:
                counterexample = _shielded(promise, replayer, effort.deadline)
        sure = {
            name: nominal if proof and promise.is_open else promise.sure_of(name)
            for name, nominal in promise.nominal.items()
        }
        if intruders := intruding[promise]:
            eviction = rules.eviction(promise, intruders) if is_chosen and not counterexample else None
            proof, counterexample = None, eviction[1] if eviction else counterexample
            in_the_way += intrusions(promise, intruders, eviction[0] if eviction else None)
            sure = {name: min(amount, safe_amount(promise, intruders, name)) for name, amount in sure.items()}
        most = promise.offer.most
        guarantees = [
            Guarantee(
                queue=promise.member.name,
                flavor=promise.flavor,
                resource=name,
                nominal=nominal,
                most=most[name] if promise.is_open else 0,
                sure=sure[name],
                holds=True if proof or not nominal else False if counterexample else None,
                proof=proof if nominal else "nothing-promised",
                obstacles=in_the_way if nominal else [],
                counterexample=counterexample if nominal else None,
            )
            for name, nominal in promise.nominal.items()
        ]
        yield promise, guarantees


def _settle(promise: Promise, needed: list[Waiver], replayer: Replayer, deadline: float) -> _Finding:
    """Look for a counterexample, or prove by search that there is none.

    A job that Kueue nominates and then drops at its last check is shown only if there is no plainer
    counterexample. So is a state that does not come from submitting its jobs.
    """
    spare: list[Refutation] = []

    def refute(witness: GuaranteeWitness) -> Counterexample | None:
        check_deadline(deadline)
        if (found := replayer.replay(promise, witness)) and not found.is_plain:
            spare.append(found)
            return None
        return found.counterexample if found else None

    with suppress(OutOfTimeError):
        for witness in obvious_witnesses(promise, needed):
            if counterexample := refute(witness):
                return counterexample
        if can_search(promise) and all(each.plan.outcome == "blocked" for each in spare):
            exact, finished = WitnessSearch(promise, deadline, whole=True).run()
            if exact is None and finished and not spare:
                # The model knows no rules. They add victims, but can also draw the job to another flavor.
                return None if promise.rules and len(promise.offers) > 1 else "searched"
            for found in filter(None, [WitnessSearch(promise, deadline, whole=False).run()[0], exact]):
                for witness in [found, replace(found, evenly=True)] if promise.is_fair else [found]:
                    if counterexample := refute(witness):
                        return _smallest(promise, witness, replayer) or counterexample
    return spare[0].counterexample if spare else None


def _shielded(promise: Promise, replayer: Replayer, deadline: float) -> Counterexample | None:
    """Look for a state in which Kueue alone starts the job, and the hard protections do not let it."""
    with suppress(OutOfTimeError):
        for witness in shielded_witnesses(promise):
            check_deadline(deadline)
            if found := replayer.replay(promise, witness, deadline):
                return found.counterexample
    return None


def _smallest(promise: Promise, witness: GuaranteeWitness, replayer: Replayer) -> Counterexample | None:
    """Leave out the usage of each pair that the job stays pending without."""
    smallest = None
    for pair in [pair for pair, passed in witness.passed_up.items() if any(passed)]:
        rest = {key: each for key, each in witness.passed_up.items() if key != pair}
        fewer = replace(witness, passed_up=rest)
        if (found := replayer.replay(promise, fewer)) and found.is_plain:
            witness, smallest = fewer, found.counterexample
    return smallest
