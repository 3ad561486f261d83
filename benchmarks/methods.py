"""Every recorded case by both methods: they must agree, and the default says what proved its plan."""

from collections import Counter
from functools import partial

import reprieve
from benchmarks.speed_report import table
from tests.engine.test_plain_method import KUEUE, YUNIKORN, assert_agree
from tests.shared import cluster_of, kueue_cases
from tests.yunikorn.test_recorded import plan_for, recorded

MEANS = ("bounds", "branching", "cp-sat")


def measure(small):
    rows = []
    for scheduler, cases in {"Kueue": _kueue(), "YuniKorn": _yunikorn()}.items():
        tally = Counter()
        for number, (label, solve) in enumerate(cases):
            if not small or number % 100 == 0:
                usual = solve(method="auto")
                assert_agree(solve(method="cp-sat"), usual, label)
                tally[max(usual.search.proven_by.values(), key=MEANS.index)] += 1
        rows.append(
            [scheduler, f"{tally.total():,}", *(f"{tally[each] / tally.total():.1%}" for each in MEANS)]
        )
    return {
        "table": table(
            ["Recorded cases", "Both methods agree", "By bounds", "By branching", "By CP-SAT"], rows
        )
    }


def _kueue():
    for case in (each for file in KUEUE for each in kueue_cases(file)):
        yield case["name"], partial(reprieve.solve, cluster_of(case), case["workload"], time_limit=60)


def _yunikorn():
    for case, state in (each for file in YUNIKORN for each in recorded(file)):
        yield case["name"], partial(plan_for, case, state)
