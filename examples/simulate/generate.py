"""Write jobs.csv: an invented fortnight of three teams' training jobs."""

import csv
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

START, DAYS = datetime(2026, 3, 2, tzinfo=UTC), 14
# Priority class, GPUs, typical hours, jobs in a burst, and bursts a day for each team.
KINDS = {
    "sweep": ("low", (1,), 3, (4, 12), {"vision": 2.2, "language": 0.8, "speech": 1.2}),
    "train": ("low", (4, 8), 9, (1, 1), {"vision": 3.5, "language": 3, "speech": 1}),
    "finetune": ("normal", (2, 4), 3, (1, 2), {"vision": 2, "language": 4, "speech": 2}),
    "release": ("high", (8, 16), 3, (1, 1), {"vision": 0.5, "language": 2, "speech": 0.7}),
}


def jobs(dice):
    for kind, (priority, sizes, hours, burst, teams) in KINDS.items():
        for team, rate in teams.items():
            for _ in range(round(rate * DAYS)):
                moment = START + timedelta(minutes=dice.randrange(DAYS * 1440))
                for _ in range(dice.randint(*burst)):
                    minutes = max(5, round(60 * hours * dice.lognormvariate(0, 0.6)))
                    yield (
                        moment,
                        kind,
                        team,
                        f"{minutes // 60}h{minutes % 60:02}m",
                        dice.choice(sizes),
                        priority,
                    )


if __name__ == "__main__":
    with Path(__file__).with_name("jobs.csv").open("w", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["name", "queue", "submitted", "duration", "gpus", "priority"])
        for number, (moment, kind, team, *rest) in enumerate(sorted(jobs(random.Random(0))), start=1):
            writer.writerow([f"{kind}-{number}", team, f"{moment:%Y-%m-%d %H:%M:%S}", *rest])
