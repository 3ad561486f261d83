"""The layer over CP-SAT is exact where floats and 64 bits are not."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reprieve.search.cpsat import Linear, Model
from tests import solving
from tests.brute_force import BruteForce
from tests.strategies import PREEMPTOR, World

huge = st.builds(lambda high, low: high * 2**58 + low, st.integers(0, 30), st.integers(-2, 2))


def pinned(values):
    model = Model()
    variables = [model.variable() for _ in values]
    for variable, value in zip(variables, values, strict=True):
        model.any_of([variable if value else -variable - 1])
    return model, variables


@given(factors=st.lists(huge | huge.map(int.__neg__), min_size=3, max_size=3), off=st.integers(-1, 1))
def test_a_sum_past_64_bits_is_compared_to_the_last_unit(factors, off):
    bound = factors[0] + factors[2] + off
    for values in product([0, 1], repeat=3):
        model, variables = pinned(values)
        model.at_least(Linear(dict(zip(variables, factors, strict=True))), bound)
        total = sum(factor * value for factor, value in zip(factors, values, strict=True))
        assert (model.solve().values is not None) == (total >= bound)


@given(factors=st.lists(huge.map(abs), min_size=2, max_size=2), cap=huge.map(abs))
def test_a_capped_sum_is_exactly_the_smaller_of_the_two(factors, cap):
    for values in product([0, 1], repeat=2):
        model, variables = pinned(values)
        capped = model.capped(Linear(dict(zip(variables, factors, strict=True))), cap)
        solution = model.solve()
        found = capped.constant + sum(
            solution[variable] * factor for variable, factor in capped.terms.items()
        )
        assert found == min(cap, sum(f * v for f, v in zip(factors, values, strict=True)))


def test_large_costs_get_the_true_optimum():
    """With presolve on, CP-SAT 9.15 calls a plan that loses 17.72 GPU-hours optimal here."""
    brute = BruteForce(World(24211, topology=True, running=7).objects(), PREEMPTOR)
    plan = solving.solve(
        brute.cluster, PREEMPTOR, "least-lost-work", guard=False, flavors="any", passes_off=["branching"]
    )
    assert plan.measures["lost-work"] == pytest.approx(brute.best("least-lost-work", guard=False)[2][0])
