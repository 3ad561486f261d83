"""`make bench`: the targets and the tables of docs/speed.md."""

import argparse
import json
from importlib import import_module

from benchmarks import speed_report
from tests.shared import ROOT, SHARED

RESULTS = ROOT / "build/bench"
RECORDED_ONLY = {"commands", "plain_models", "fragmented", "methods", "replay", "assess", "audit"}


def _own(name):
    return lambda small: import_module(f"benchmarks.{name}").measure(small)


def _loading(small):
    from benchmarks import loading

    return {"targets": loading.rows(small), "table": loading.table(small)}


def _explain(small):
    from benchmarks import explain

    return {"targets": [] if small else explain.rows()}


PARTS = {
    "decisions": _own("decisions"),
    "fragmented": _own("fragmented"),
    "moves": _own("moves"),
    "loading": _loading,
    "plain_jobs": _own("plain_jobs"),
    "explain": _explain,
    "commands": _own("commands"),
    "plain_models": _own("plain_models"),
    "methods": _own("methods"),
    "replay": _own("replay"),
    "assess": _own("assess"),
    "audit": _own("audit"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a quick run that leaves the docs alone")
    parser.add_argument("--only", action="append", choices=PARTS, help="keep the other parts' last results")
    given = parser.parse_args()
    keep = not given.small and SHARED.is_dir()
    if not SHARED.is_dir():
        print(f"{SHARED} is missing: only generated clusters are timed, and the docs are left alone.")
    results = {}
    for name, measure in PARTS.items():
        stored = RESULTS / f"{name}.json"
        if given.only and name not in given.only:
            results |= {name: json.loads(stored.read_text())} if stored.exists() else {}
        elif SHARED.is_dir() or name not in RECORDED_ONLY:
            print(f"Measuring {name}", flush=True)
            results[name] = measure(given.small)
            if keep:
                RESULTS.mkdir(parents=True, exist_ok=True)
                stored.write_text(json.dumps(results[name]))
    tables = speed_report.tables(results)
    print(*tables.values(), sep="\n\n")
    if keep:
        page = ROOT / "docs/speed.md"
        if results.keys() != PARTS.keys():
            tables["targets"] = speed_report.with_other_targets(page, tables["targets"])
        speed_report.write(page, tables)
    if keep and results.keys() >= {"decisions", "plain_models"}:
        speed_report.plot(
            results["decisions"]["runs"], results["plain_models"]["runs"], ROOT / "docs/speed.png"
        )


if __name__ == "__main__":
    main()
