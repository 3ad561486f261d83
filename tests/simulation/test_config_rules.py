import pytest
import yaml

import reprieve
from reprieve.kueue.cycle.line import LOOP_EVICTIONS
from reprieve.simulation.experiment import Experiment, ReplaySettings
from reprieve.simulation.replay.contenders import contenders_of
from reprieve.simulation.replay.loop import Replay
from reprieve.simulation.traces.reading import read_trace
from tests import builders as b
from tests.kueue.preemption.test_config_rules import ON, TOPOLOGY, ours

SPOT = {"scope": "WithinCohortTree", "labelSelector": {"matchLabels": {"spot": "yes"}}}
URGENT = {"matchLabels": {"urgent": "yes"}}


def files(folder, rows, *objects):
    flat = [one for each in objects for one in (each if isinstance(each, list) else [each])]
    (folder / "queues.yaml").write_text(yaml.safe_dump_all(flat))
    (folder / "jobs.csv").write_text("\n".join(rows))
    return folder


def replayed(folder, short_cuts=True, **options):
    scenario = Experiment(read_trace([folder], "auto"), ReplaySettings()).scenario(0)
    replay = Replay(scenario, contenders_of([], [], **options)[-1], short_cuts)
    replay.run()
    return {job.arrival.name: (job.first_started, job.evictions) for job in replay.jobs}


@pytest.mark.parametrize("short_cuts", [True, False])
def test_a_rule_serves_only_the_jobs_with_its_labels(tmp_path, short_cuts):
    rows = [
        "name,queue,submitted,duration,gpus,priority,labels",
        "kept,theirs,0,1000,2,0,",
        "spot,theirs,1,1000,2,0,spot=yes",
        "plain,ours,10,100,2,0,",
        "urgent,ours,10,100,2,0,urgent=yes",
    ]
    queues = ours(2, b.rule(SPOT, preemptorSelector=URGENT)), b.queue("theirs", 2, reclaim="Never")
    found = replayed(files(tmp_path, rows, ON, b.flavor(), *queues), short_cuts)
    assert (found["urgent"], found["spot"][1], found["kept"][1]) == ((10, 0), 1, 0)
    assert found["plain"][0] > 100


@pytest.mark.parametrize(("priority", "evictions"), [(1, 1), (0, LOOP_EVICTIONS)])
def test_a_rule_frees_nodes_in_another_tree(tmp_path, priority, evictions):
    """At equal priority the victim is the older head, so it takes the node back again and again."""
    rows = [
        "name,queue,submitted,duration,gpus,priority,required_level",
        "small,apart,0,1000,2,0,hostname",
        f"whole,ours,10,100,8,{priority},hostname",
    ]
    queues = ours(8, b.rule("AnyClusterQueue", trigger=TOPOLOGY)), b.queue("apart", 8, "other")
    folder = files(tmp_path, rows, ON, b.topology(), b.node("n1"), *queues)
    assert replayed(folder) == {"small": (0, evictions), "whole": (10, 0)}
    assert replayed(folder, patience=reprieve.Patience())["whole"][0] > 10
