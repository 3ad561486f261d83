"""Replay the traces, and rewrite the tables and the plot of docs/study.md: `make study`."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import study_report
from benchmarks.study_runs import DELAY, GREEDY, NEVER, SHARED, Case, Policy, Setting, results
from reprieve.common.fanout import open_workers

ROOT = Path(__file__).parents[1]
PATIENT = Policy("balanced", patient=True)
HEADROOM = [PATIENT._replace(variant=each) for each in ("spare", "reserved")]
FIRST, LATER = [(20, 0)], [(40, 1)]
"""The first day, the seed and maybe the length of each window. Days 0 to 20 are for tuning."""
UNSAVED = Setting(checkpoint="none")

ROWS = {
    "Hourly checkpoints": (Setting(), FIRST, [PATIENT]),
    "Hourly, days 40 to 60": (Setting(), LATER, [PATIENT]),
    "No checkpoints": (UNSAVED, FIRST, [PATIENT, Policy("balanced"), Policy("fewest"), *HEADROOM]),
    "None, days 40 to 60": (UNSAVED, LATER, [PATIENT, Policy("fewest")]),
    "None, load 1": (UNSAVED._replace(load=1.0), FIRST, [PATIENT, *HEADROOM]),
    "None, three queues": (UNSAVED._replace(small=True), FIRST, [PATIENT]),
    "Hourly, fair sharing": (Setting(fair=True), FIRST, [PATIENT]),
    "Hourly, Alibaba": (Setting("alibaba", copies=8), [(115, 0)], [PATIENT]),
}
EQUAL = Setting(priorities="equal", restart_s=300)
RIVALS = [NEVER, DELAY, Policy("careful"), PATIENT, PATIENT._replace(all_top=True)]
EQUAL_ROWS = {
    f"{title}, {saves}": (EQUAL._replace(trace=trace, checkpoint=checkpoint, load=load), windows, RIVALS)
    for saves, checkpoint in (("hourly", "1h"), ("no checkpoints", "none"))
    for title, trace, load, windows in (
        ("Venus", "venus", None, [(0, 0, None)]),
        ("Philly", "philly", EQUAL.load, [(30, 0)]),
        ("ITP", "itp", EQUAL.load, FIRST),
    )
}
RACKS = Setting("racks", load=None)
RESCUES = [Policy("careful", rescue=each) for each in ("Never", "Evict", "Move")]
RESCUES += [Policy("careful", rescue="Move", max_lost_work=16)]
MONTH = [(0, seed, None) for seed in range(3)]
RACK_ROWS = {
    "Hourly checkpoints, free restarts": (RACKS, MONTH, RESCUES),
    "No checkpoints, restarts of 5 min": (RACKS._replace(checkpoint="none", restart_s=300), MONTH, RESCUES),
}
SMALL_RACKS = {"Racks": (RACKS, [(0, 0, 4)], RESCUES[2:3])}
SMALL_EQUAL = {"Equal priorities": (EQUAL._replace(small=True), [(20, 0, 1)], RIVALS)}
SMALL = {
    "Three queues": (Setting(checkpoint="none", small=True), [(20, 0, 2)], [PATIENT, *HEADROOM]),
    "Alibaba": (Setting("alibaba", "none", copies=2), [(115, 0, 1)], [PATIENT]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a quick run that leaves the docs alone")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--equal", action="store_true", help="only the table for equal priorities")
    only.add_argument("--racks", action="store_true", help="only the table for gangs on racks")
    parser.add_argument("--jobs", type=int, help="local processes; by default one for each core")
    parser.add_argument("--scheduler", help="the address of a Dask cluster to use instead")
    given = parser.parse_args()
    if not SHARED.is_dir():
        parser.error(f"the traces are missing: {SHARED}")
    with TemporaryDirectory() as scratch, open_workers(given.jobs, given.scheduler) as workers:
        kept, docs = [Path(scratch)] * 2 if given.small else (ROOT / ".study", ROOT / "docs")
        tables = {}
        if not given.racks:
            equal = _outcomes(SMALL_EQUAL if given.small else EQUAL_ROWS, kept, workers)
            tables["equal"] = study_report.equal_table(equal)
        if not given.equal:
            racks = _outcomes(SMALL_RACKS if given.small else RACK_ROWS, kept, workers)
            tables["racks"] = study_report.racks_table(racks)
        if not (given.equal or given.racks):
            outcomes = _outcomes(SMALL if given.small else ROWS, kept, workers)
            tables |= study_report.tables(outcomes)
            study_report.plot(outcomes, docs / "study.png")
        print(*tables.values(), sep="\n")
        if not given.small:
            study_report.write(docs / "study.md", tables)


def _outcomes(wanted, kept, workers):
    rows = {
        title: {policy: [Case(setting, policy, *each) for each in windows] for policy in (GREEDY, *policies)}
        for title, (setting, windows, policies) in wanted.items()
    }
    cases = [case for row in rows.values() for each in row.values() for case in each]
    return study_report.outcomes(rows, results(cases, kept, workers))


if __name__ == "__main__":
    main()
