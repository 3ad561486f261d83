"""A measure and a policy for reprieve. Once installed, they are found by their names:

reprieve solve cluster.yaml --objective disruption,victims
reprieve solve cluster.yaml --policy least-unsaved
"""

from reprieve import Candidate, Candidates, Plan, Proposal, Situation


class Disruption:
    """Evicting a person's interactive session hurts ten times as much as evicting a batch job."""

    name = "disruption"

    def __init__(self, factor: str = "10") -> None:
        """`--objective disruption=50` passes the factor."""
        self.factor = int(factor)

    def cost(self, candidates: Candidates) -> list[int]:
        return [self.factor if each.labels.get("kind") == "interactive" else 1 for each in candidates]


class LeastUnsaved:
    """Evict those that saved their work most recently, unless the scheduler's choice loses nothing."""

    name = "least-unsaved"

    def propose(self, situation: Situation) -> Plan | Proposal | None:
        theirs = situation.greedy
        if theirs.outcome != "blocked" and not theirs.measures["lost-work"] and situation.check(theirs).legal:
            return theirs
        return situation.take_in_order(self.rank)

    def rank(self, candidate: Candidate) -> tuple[float, float]:
        return candidate.unsaved_s, -candidate.size
