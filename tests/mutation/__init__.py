"""A pytest plug-in that puts mutmut's mutants to the tests: `make mutation`.

mutmut's own runner passes over properties, which hold most of a checker's terms, and starts pytest anew
for each mutant. Here each gets a fork of one session, and only the tests that reach its line, the likely
killers first. Verdicts stay in pytest's cache, so a second run tries only what is new.
"""

import gc
import os
import re
import signal
import time
import tomllib
from collections import Counter, defaultdict
from pathlib import Path

import coverage
import pytest

from tests.mutation.mutants import mutants_of
from tests.shared import ROOT

SETTINGS = tomllib.loads(Path(__file__).with_name("settings.toml").read_text())
PARTS = SETTINGS["parts"]
_VERDICTS = "mutation/verdicts"


def pytest_addoption(parser):
    parser.addoption("--mutate", action="append", choices=list(PARTS), help="by default all")
    parser.addoption("--seconds-each", type=float, default=30, help="new tests' time for each mutant")
    parser.addoption("--functions", default="", help="try new tests only where this pattern is found")


def pytest_configure(config):
    config.args = sorted({test.partition("::")[0] for part in _parts(config) for test in part["tests"]})


def _parts(config):
    return [PARTS[name] for name in config.getoption("mutate") or PARTS]


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    cache, source = session.config.cache, ROOT / "solver/reprieve"
    parts = ((glob, part["tests"]) for part in _parts(session.config) for glob in part["files"])
    files = {file: re.compile("|".join(tests)) for glob, tests in parts for file in sorted(source.glob(glob))}
    mutants = [each for file in files for each in mutants_of(file, cache)]
    trials = _Trials(session, files, cache.get(_VERDICTS, {}))
    for mutant in mutants:
        trials.learn(mutant)
    survivors = []
    for number, mutant in enumerate(mutants):
        survivors += [] if trials.kills(mutant) else [mutant]
        if number % 20 == 0 or mutant is mutants[-1]:
            cache.set(_VERDICTS, trials.verdicts)
    _report(session, mutants, survivors)
    return True


class _EndAtFailure:
    """Describing a failure takes longer than finding it."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
            os._exit(0)


class _Trials:
    def __init__(self, session, files, verdicts):
        """Run each test once as it is, to learn its time and its lines. `files` has the tests of each."""
        self._session, self._files, self.verdicts = session, files, verdicts
        self._items = {
            e.nodeid: e for e in session.items if any(each.match(e.nodeid) for each in files.values())
        }
        self._seconds, self._kills = {}, defaultdict(Counter)
        tracer = coverage.Coverage(data_file=None, include=list(map(str, files)), config_file=False)
        with tracer.collect():
            for name in self._items:
                tracer.switch_context(name)
                started = time.process_time()
                if not self._passes(name):
                    pytest.exit(f"{name} fails with no mutant", 2)
                self._seconds[name] = time.process_time() - started
        self._reaching = {file: tracer.get_data().contexts_by_lineno(str(file)) for file in files}
        gc.freeze()

    def kills(self, mutant):
        verdict = self.verdicts.setdefault(mutant.key, {"killer": None, "passed": []})
        if not verdict["killer"] and re.search(self._session.config.getoption("functions"), mutant.function):
            tests = self._untried(mutant, verdict["passed"])
            passed = self._passed_with(mutant, tests) if tests else 0
            verdict["passed"] += tests[:passed]
            verdict["killer"] = next(iter(tests[passed:]), None)
            self.learn(mutant)
        return bool(verdict["killer"])

    def learn(self, mutant):
        """Its killer is likely to kill its neighbours."""
        if killer := self.verdicts.get(mutant.key, {}).get("killer"):
            for scope in (mutant.function, mutant.file):
                self._kills[scope][killer] += 1

    def _untried(self, mutant, passed):
        lines = self._reaching[mutant.file]
        reaching = {
            name
            for line in mutant.lines
            for name in lines.get(line, ())
            if self._files[mutant.file].match(name)
        }
        near, far = self._kills[mutant.function], self._kills[mutant.file]
        dearness = {e: self._seconds[e] / (1 + 20 * near[e] + 5 * far[e]) for e in reaching - set(passed)}
        # The cases of one test queue behind each other, so that every test soon has a turn.
        queues, turns = Counter(), {}
        for name in sorted(dearness, key=lambda e: (dearness[e], e)):
            queues[test := name.partition("[")[0]] += dearness[name]
            turns[name] = queues[test]
        tests, left = [], self._session.config.getoption("seconds_each")
        for name in sorted(turns, key=turns.get):
            if (left := left - self._seconds[name]) < 0 and tests:
                break
            tests.append(name)
        return tests

    def _passed_with(self, mutant, tests):
        """Return how many tests pass before one fails, crashes or hangs."""
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                self._session.config.pluginmanager.unregister(name="terminalreporter")
                self._session.config.pluginmanager.register(_EndAtFailure())
                mutant.install()
                for name in tests:
                    signal.setitimer(signal.ITIMER_PROF, 1 + 10 * self._seconds[name])
                    if not self._passes(name):
                        break
                    os.write(writing, b".")
            finally:
                os._exit(0)
        os.close(writing)
        with os.fdopen(reading, "rb") as marks:
            passed = len(marks.read())
        os.waitpid(child, 0)
        return passed

    def _passes(self, name):
        self._items[name].ihook.pytest_runtest_protocol(item=self._items[name], nextitem=None)
        return not self._session.testsfailed


def _report(session, mutants, survivors):
    """A survivor fails the run, unless settings.toml says why its function has that many."""
    say = session.config.pluginmanager.get_plugin("terminalreporter").write_line
    reviewed = {
        name: (why, most) for why, each in SETTINGS["harmless"].items() for name, most in each.items()
    }
    counts, tally = (
        Counter(each.function for each in survivors),
        Counter(killed=len(mutants) - len(survivors)),
    )
    for each in survivors:
        why, most = reviewed.get(each.function, ("", 0))
        why = why if counts[each.function] <= most else "unexplained"
        tally[why] += 1
        if why == "unexplained" or session.config.getoption("verbose") > 0:
            say(f"{why}: {each.function}:{each.lines[0]}: {each.change}")
    say(f"{len(mutants)} mutants: {', '.join(f'{count} {why}' for why, count in tally.items())}")
    session.testsfailed = tally["unexplained"]
