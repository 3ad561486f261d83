"""This module encodes rules K3 to K5 for CP-SAT. K0 to K2 have already chosen who gets a variable."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import NO_SHARE, Share
from reprieve.kueue.optimum.order import always_borrows, our_side
from reprieve.kueue.optimum.setup import AmountToFree, Setup
from reprieve.kueue.optimum.shares import borrowings
from reprieve.search.cpsat import Linear, Model, negated
from reprieve.search.passes import STAYS_OVER


class Encoding:
    """The constraints of one Kueue problem, with a method for each rule."""

    def __init__(self, setup: Setup, model: Model, take: Mapping[int, int]) -> None:
        self._setup, self._preemptor, self._model, self._take = setup, setup.preemptor, model, take
        self._all = _Victims(setup, model, take)
        bound = {row: take[row] for row in setup.unnamed(list(take))}
        self._bound = self._all if len(bound) == len(take) else _Victims(setup, model, bound)
        """Those that rule K5 binds. The others go last in their branch, and so do not count in its tests."""

    def k3_k4_end_shortages(self, shortages: Iterable[AmountToFree]) -> None:
        """What is freed on our own path counts in full; a branch gives back only what it lent."""
        path = self._preemptor.path
        for pair, level, amount in shortages:
            parts = [self._all.drop(path[0], pair)]
            for cohort in path[1 : level + 1]:
                branches = [each for each in self._all.children(cohort) if each not in path]
                parts += [self._all.passed_up(each, pair) for each in branches]
            freed = Linear.sum(parts)
            clipped = {variable: min(factor, amount) for variable, factor in freed.terms.items()}
            self._model.at_least(Linear(clipped), amount)

    def k5_last_victims(self, most: int) -> None:
        """Each member of a branch still borrows when all its victims but the last are gone."""
        setup, model = self._setup, self._model
        for index in sorted(self._bound.under.keys() - self._preemptor.path):
            rows = self._bound.under[index]
            is_top = self._preemptor.tree.parent[index] in self._preemptor.path
            if not (is_top and setup.compares_shares) and (
                STAYS_OVER not in setup.options.passes_off
                and always_borrows(setup, index, np.array(rows), most)
            ):
                continue
            self._bound.choose_last(index)
            options = []
            for pair in setup.watched(index):
                options.append(model.variable())
                earlier = self._bound.drop(index, pair, but_last_of=index)
                model.at_most(earlier, setup.today.surplus(index, pair) - 1, options[-1:])
            model.any_of([*options, negated(self._bound.gives_any(index))])

    def k5_cap_share(self, side: int, cap: Share) -> None:
        for borrowed, too_much in self._thresholds(side, cap.__lt__, None):
            self._model.at_most(borrowed, too_much - 1)

    def k5_shares_at_best(self) -> None:
        """Our share is never below what it is with every candidate on our side gone."""
        ledger = self._setup.admitted_without(self._take)
        for top in self._tops():
            self._beat(top, ledger.share(our_side(self._setup, top)), when=[])

    def k5_shares_after(self, victims: Sequence[int], blocked: Iterable[int]) -> None:
        """Learn from a solution that failed: wherever our share is that high, theirs must beat it.

        Shares are compared as floats, which no linear constraint can do. But a share never falls as
        the amount borrowed grows, so each comparison with a known share is an exact integer bound.
        """
        ledger = self._setup.admitted_without(victims)
        for side in sorted({our_side(self._setup, top) for top in blocked}):
            ours, that_high = ledger.share(side), self._model.variable()
            for borrowed, least in self._thresholds(side, ours.__le__, None):
                self._model.at_most(borrowed, least - 1, [negated(that_high)])
            if ours == NO_SHARE:
                self._model.any_of([that_high])
            for top in self._tops():
                if our_side(self._setup, top) == side:
                    self._beat(top, ours, when=[that_high])

    def _beat(self, top: int, ours: Share, when: Sequence[int]) -> None:
        """Require that a branch which gives victims passes a fair-sharing strategy against the share `ours`.

        It is enough to test its last victim, as the branch's share only falls.
        """
        model, strategies = self._model, self._preemptor.strategies
        ways: list[tuple[Linear, int]] = []
        if "LessThanOrEqualToFinalShare" in strategies:
            if ours == NO_SHARE:
                return
            ways += self._thresholds(top, ours.__le__, None)
        if "LessThanInitialShare" in strategies:
            ways += self._thresholds(top, ours.__lt__, top)
        options = [model.variable() for _ in ways]
        for literal, (borrowed, least) in zip(options, ways, strict=True):
            model.at_least(borrowed, least, [literal])
        model.any_of([*options, negated(self._bound.gives_any(top)), *map(negated, when)])

    def _thresholds(
        self, index: int, enough: Callable[[Share], bool], but_last_of: int | None
    ) -> list[tuple[Linear, int]]:
        """For each resource that could give such a share, return what is borrowed and must be."""
        found, victims = [], self._all if index in self._preemptor.path else self._bound
        for each, least in borrowings(self._setup, index, enough):
            repaid = (self._model.capped(victims.drop(index, p, but_last_of), n) for p, n in each.items())
            found.append((Linear({}, sum(each.values())) - Linear.sum(repaid), least))
        return found

    def _tops(self) -> list[int]:
        path = self._preemptor.path
        return [each for cohort in path[1:] for each in self._bound.children(cohort) if each not in path]


class _Victims:
    """Some of the candidates, with how far those that are taken lower each member's usage."""

    def __init__(self, setup: Setup, model: Model, take: Mapping[int, int]) -> None:
        self._setup, self._preemptor, self._model, self._take = setup, setup.preemptor, model, take
        self._members = setup.preemptor.tree.members
        self.under: dict[int, list[int]] = {}
        """The candidates at or under each member."""
        for row in take:
            for index in self._members[self._preemptor.table.queue[row]].path:
                self.under.setdefault(index, []).append(row)
        self._last: dict[int, dict[int, int]] = {}
        """For a member where order matters, a Boolean for each candidate: it is the last to go."""
        self._drops: dict[tuple[int, Pair, int | None], Linear] = {}

    def choose_last(self, index: int) -> None:
        """A cohort's last victim is also the last of each member between it and its queue."""
        last = self._last[index] = {row: self._model.variable() for row in self.under[index]}
        self._model.at_most_one(last.values())
        above = next((self._last[e] for e in self._members[index].path[1:] if e in self._last), {})
        for row, variable in last.items():
            self._model.implies(variable, self._take[row])
            if row in above:
                self._model.implies(above[row], variable)

    def gives_any(self, index: int) -> int:
        literal = self._model.variable()
        for row in self.under[index]:
            self._model.implies(self._take[row], literal)
        return literal

    def drop(self, index: int, pair: Pair, but_last_of: int | None = None) -> Linear:
        """Return how far a member's usage falls, leaving out the last victim of `but_last_of`."""
        key = index, pair, but_last_of
        if key in self._drops:
            return self._drops[key]
        if self._members[index].queue:
            terms = {}
            for row in self.under.get(index, ()):
                if amount := self._preemptor.table.holdings[row].usage.get(pair):
                    terms[self._take[row]] = amount
                    if but_last_of is not None:
                        terms[self._last[but_last_of][row]] = -amount
            drop = Linear(terms)
        else:
            drop = Linear.sum(self.passed_up(each, pair, but_last_of) for each in self.children(index))
        self._drops[key] = drop
        return drop

    def passed_up(self, index: int, pair: Pair, but_last_of: int | None = None) -> Linear:
        drop, kept = self.drop(index, pair, but_last_of), self._preemptor.tree.quota(pair).kept[index]
        lent = max(0, self._setup.admitted.used[pair][index] - kept)
        return self._model.capped(drop, lent) if kept else drop

    def children(self, index: int) -> list[int]:
        return [each for each in self._members[index].children if each in self.under]
