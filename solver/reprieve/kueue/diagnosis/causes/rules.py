"""The rules that a legal plan must keep, cut as finely as the settings that users know.

Each can be lifted, so that the exact search shows which of them block a Workload.
"""

from collections.abc import Collection, Iterable

from reprieve.common.arrays import Bools
from reprieve.common.lazy import cached_property
from reprieve.contract.options import Options
from reprieve.diagnosis.existence import any_plan
from reprieve.kueue.cache.holdings import Pair
from reprieve.kueue.cache.ledger import Ledger
from reprieve.kueue.decision import KueueDecision
from reprieve.kueue.optimum import problem_tiers
from reprieve.kueue.preemption.preemptor import Preemptor
from reprieve.kueue.request import Request
from reprieve.reading.manifests import entries
from reprieve.search.problem import Cutoff
from reprieve_models.workloads import Workload

RULES = (
    "nothing-to-reclaim",
    "stay-within-quota",
    "fair-share",
    "inactive-victims",
    "borrowers-only",
    "reclaim-policy",
    "own-queue-policy",
    "evict-to-borrow",
    "nodes",
    "quota",
    "taints",
    "selector",
)
"""Where several sets block, the later rules are kept, as they are the easier to understand."""

_SEARCH_RULES = {
    "nothing-to-reclaim": "K2",
    "quota": "K3",
    "stay-within-quota": "K4",
    "borrowers-only": "K5",
    "nodes": "K6",
}
"""The rules that are lifted in the search itself, with their numbers in docs/rules.md."""


class RelaxedPreemptor(Preemptor):
    """A `Preemptor` that is bound by only some of the rules, and so may have more victims."""

    def __init__(self, request: Request, rules: frozenset[str]) -> None:
        super().__init__(request)
        self._rules = rules

    @property
    def preempts_while_borrowing(self) -> bool:
        return not {"evict-to-borrow", "quota"} <= self._rules or super().preempts_while_borrowing

    @cached_property
    def allowed_by_policy(self) -> Bools:
        allowed = self.level < len(self.path)
        for rule in self._rules & {"own-queue-policy", "reclaim-policy", "inactive-victims"}:
            allowed &= ~self.protected_by(rule)
        return self.evictable(allowed)

    def protected_by(self, rule: str) -> Bools:
        if rule == "inactive-victims":
            return ~self.tree.active[self.table.queue]
        own = rule == "own-queue-policy"
        protected: Bools = (self.own == own) & ~self._passing(self.policies.towards(own))
        return protected

    def over(self, ledger: Ledger, pairs: Collection[Pair]) -> Bools:
        return super().over(ledger, pairs) | ("borrowers-only" not in self._rules)

    def reclaims_freely(self, admitted: Ledger, contested: Iterable[Pair]) -> bool:
        return "fair-share" not in self._rules or super().reclaims_freely(admitted, contested)


def has_plan(request: Request, decision: KueueDecision, rules: frozenset[str], cutoff: Cutoff) -> bool | None:
    """Whether some plan keeps these rules, whatever it does to the others."""
    options = Options(rules_off=frozenset(name for rule, name in _SEARCH_RULES.items() if rule not in rules))
    preemptor = RelaxedPreemptor(_unconfined(request, rules), rules)
    return any_plan(
        decision, lambda within: problem_tiers(preemptor, decision.fired, {}, None, options, within), cutoff
    )


def _unconfined(request: Request, rules: frozenset[str]) -> Request:
    """Return the request of a Workload that tolerates all, or selects nothing, as the rules allow."""
    if {"taints", "selector"} <= rules:
        return request
    entry = request.snapshot.store.entries("Workload")[request.workload.key]
    manifest = entry.manifest()
    for pod_set in manifest["spec"]["podSets"]:
        spec = pod_set["template"]["spec"]
        spec |= {} if "taints" in rules else {"tolerations": [{"operator": "Exists"}]}
        spec |= {} if "selector" in rules else {"nodeSelector": {}, "affinity": {}}
    [workload] = (e.model for e in entries([(entry.origin, manifest)]) if isinstance(e.model, Workload))
    return Request(request.snapshot, workload, request.queue, request.table)
