"""This module adds Boolean expressions to a CP-SAT model, so that a rule can be written as one."""

from collections.abc import Iterable

from reprieve.search.cpsat import Linear, Model, Solution, negated


class Logic:
    """This is a builder of Boolean expressions in one model.

    Each method returns a literal that is true exactly when its expression is.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.true = model.variable()
        self.false = negated(self.true)
        model.any_of([self.true])

    def constant(self, value: bool) -> int:
        return self.true if value else self.false

    def at_most(self, value: Linear, bound: int | None) -> int:
        """Return whether a value is within a bound. A bound of None is always met."""
        if bound is None or self.model.largest(value) <= bound:
            return self.true
        if -self.model.largest(value * -1) > bound:
            return self.false
        result = self.model.variable()
        self.model.at_most(value, bound, [result])
        self.model.at_least(value, bound + 1, [negated(result)])
        return result

    def all(self, literals: Iterable[int]) -> int:
        parts = [each for each in dict.fromkeys(literals) if each != self.true]
        if self.false in parts:
            return self.false
        if len(parts) <= 1:
            return parts[0] if parts else self.true
        result = self.model.variable()
        for each in parts:
            self.model.implies(result, each)
        self.model.any_of([result, *map(negated, parts)])
        return result

    def none(self, literals: Iterable[int]) -> int:
        return self.all(map(negated, literals))

    def any(self, literals: Iterable[int]) -> int:
        return negated(self.none(literals))


def value_of(value: Linear, solution: Solution) -> int:
    return value.constant + sum(solution[variable] * factor for variable, factor in value.terms.items())
