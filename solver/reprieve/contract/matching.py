"""This module checks that a plan is about the objects that a cluster has now, as names can be used again."""

from reprieve.contract.decision import Decision
from reprieve.contract.reporting import choice_of
from reprieve_models import Plan, Violation


def mismatches(decision: Decision, plan: Plan) -> list[Violation]:
    if plan.workload != decision.workload:
        message = f"the plan was made for {plan.workload}, not for {decision.workload}"
        return [Violation(rule="workload", message=message)]
    choice = choice_of(plan)
    if not plan.victims or decision.obstacles(choice):
        return []
    now = {each.name: each.uid for each in decision.details(choice).victims}
    return [
        Violation(rule="uid", message=f"{each.name} was created again: its UID is {uid}, not {each.uid}")
        for each in plan.victims
        if each.uid and (uid := now.get(each.name)) and uid != each.uid
    ]
