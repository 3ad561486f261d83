"""These names switch off the search's shortcuts, which changes its speed and never its optimum."""

FLAVOR_BOUND = "flavor-bound"
"""Give up on a partial choice of flavors that already needs too many victims."""
DOMAINS = "domains"
"""Make each domain that could hold a required gang a problem of its own, with its own bound."""
SHARES = "shares"
"""With fair sharing, make a problem for each share that the preemptor's side could come down to."""
LONE = "lone"
"""Try single victims first, best first. One that is a plan is the optimum in every measure."""
BUNDLES = "bundles"
"""Price the victims that free a node together: a tighter bound, a first plan, and a local search."""
SLICES = "slices"
"""Work out the cheapest room for a gang in slices: a bound that is mostly exact, and a plan."""
UNAFFORDABLE = "unaffordable"
"""Drop a candidate whose own cost breaks a limit."""
TOO_SMALL = "too-small"
"""Drop a candidate that gives so little for its cost that the rest cannot be bought in the limit."""
BRANCHING = "branching"
"""Try sets of victims directly before building a model."""
DOMINATED = "dominated"
"""Once all sets with one candidate are tried, skip the dearer ones that it can stand in for."""
RELAXATION = "relaxation"
"""Solve for the shortages alone, among undominated candidates, before building the whole model."""
STAYS_OVER = "stays-over"
"""Leave rule K5 out for a queue or cohort that so few victims cannot bring down to its quota."""
LIKENESS = "likeness"
"""Of pods that differ only in age, keep the few youngest. Plug-in measures and protections switch it off."""
ONE_NODE = "one-node"
"""Let one node stand for all those that need nothing evicted. A batch has to tell them apart."""

ALL = frozenset(
    {
        *(FLAVOR_BOUND, DOMAINS, UNAFFORDABLE, TOO_SMALL, BRANCHING, DOMINATED, RELAXATION),
        *(SHARES, LONE, BUNDLES, SLICES, STAYS_OVER, LIKENESS, ONE_NODE),
    }
)
