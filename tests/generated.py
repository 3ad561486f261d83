"""Large, full Kueue clusters from a seed: two levels of cohorts, two flavors, three resources."""

import random
from collections import Counter

from tests import builders as b

FLAVORS = ("h100", "a100")
RESOURCES = ("cpu", "memory", b.GPU)
PENDING = 30
_GANG_SIZES = {1: 60, 2: 12, 4: 12, 8: 9, 16: 4, 32: 2, 64: 1}
_SUFFIX = {"cpu": "m", "memory": "Mi", b.GPU: ""}


def quota_cluster(workloads, queues, seed):
    dice = random.Random(seed)
    pods = [(dice.randint(3, 20) * 1000, dice.randint(5, 120) * 1024, 1) for _ in range(25)]
    pods += [(32_000, 49_152, 0), (88_000, 327_680, 8)]

    def gang(at_least):
        size = max(at_least, *dice.choices(list(_GANG_SIZES), list(_GANG_SIZES.values())))
        return {
            name: amount * size for name, amount in zip(RESOURCES, dice.choice(pods), strict=True) if amount
        }

    used, objects = Counter(), [b.flavor(name) for name in FLAVORS]
    for index in range(workloads):
        team, flavor, amounts = index % queues, dice.choice(FLAVORS), gang(1)
        used.update({(team, flavor, name): amount for name, amount in amounts.items()})
        priority, minutes = dice.choice([0, 0, 10, 100, 1000]), dice.randint(1, 720)
        objects.append(b.running(f"team-{team}/job-{index}", _spelled(amounts), priority, flavor, minutes))
    departments = max(2, queues // 14)
    objects += [b.cohort(f"dept-{index}", "org") for index in range(departments)]
    luck = {(team, flavor): dice.uniform(0.7, 1.3) for team in range(queues) for flavor in FLAVORS}
    quota = _shared_out(used, luck)
    for team in range(queues):
        lends = 0.5 if dice.random() < 0.2 else None
        lines = {
            flavor: {name: _line(name, quota[team, flavor, name], lends) for name in RESOURCES}
            for flavor in FLAVORS
        }
        objects += b.queue(
            f"team-{team}",
            lines,
            f"dept-{team % departments}",
            reclaim=dice.choice(["Any", "Any", "LowerPriority"]),
            borrow=dice.choice([None, {"maxPriorityThreshold": 10}]),
        )
    for index in range(PENDING):
        name, size = f"team-{dice.randrange(queues)}/pending-{index}", dice.choice([4, 8, 8, 16, 16, 32, 90])
        objects.append(b.pending(name, _spelled(gang(size)), dice.choice([100, 1000, 2000])))
    return objects


def _shared_out(used, luck):
    """Give out just what is in use, but unevenly, so that some queues borrow and others lend."""
    total, wished, quota = Counter(), Counter(), Counter()
    for (team, flavor, name), amount in used.items():
        total[flavor, name] += amount
        wished[flavor, name] += amount * luck[team, flavor]
    for (team, flavor, name), amount in used.items():
        quota[team, flavor, name] = round(
            amount * luck[team, flavor] * total[flavor, name] / wished[flavor, name]
        )
    return quota


def _line(name, amount, lends):
    return f"{amount}{_SUFFIX[name]}", None, lends and f"{int(amount * lends)}{_SUFFIX[name]}"


def _spelled(amounts):
    return {name: f"{amount}{_SUFFIX[name]}" for name, amount in amounts.items()}
