"""A plan's rivals: the Workloads that would take the room first, if its victims were evicted by hand."""

from reprieve.cluster import Cluster, state_as
from reprieve.kueue.forecast import Forecast, Moment, competitors
from reprieve.kueue.state import KueueState
from reprieve.search.deadline import OutOfTimeError
from reprieve.search.problem import Cutoff
from reprieve_models import Notice, Plan


def with_rivals(cluster: Cluster, plan: Plan, cutoff: Cutoff) -> Plan:
    if plan.outcome not in ("fits", "preempt"):
        return plan.model_copy(update={"rivals": []})
    victims = state_as(cluster, KueueState).carried_out(plan, cluster.now)[: len(plan.victims)]
    state = state_as(cluster.update(victims), KueueState)
    waiting = competitors(state.snapshot, cluster.now, state.request(plan.workload).queue.name)
    forecast = Forecast(Moment(state.snapshot, cluster.now), waiting)
    prediction, warnings = None, plan.warnings
    try:
        if any(each.name == plan.workload for each in waiting):
            prediction = forecast.predict(plan.workload, cutoff)
        else:
            forecast.finish(cutoff)
    except OutOfTimeError:
        late = Notice(code="rivals-incomplete", message="Time ran out, so there may be more rivals.")
        warnings = [*warnings, late]
    ours = {(flavor, name) for flavors in plan.flavors.values() for name, flavor in flavors.items()}
    rivals = [
        each.name
        for each in (prediction.earlier if prediction else forecast.started)
        if ours & each.usage.keys()
    ]
    if prediction and not prediction.starts:
        stuck = [prediction.head, *(prediction.reserving if prediction.head.outcome == "skipped" else ())]
        rivals[:0] = [turn.entry.name for turn in stuck if turn.entry.name != plan.workload]
    return plan.model_copy(update={"rivals": rivals, "warnings": warnings})
