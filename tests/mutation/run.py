"""Mutation testing of the checker: `python -m tests.mutation.run RESULTS.json`, from the repository's root.

The tests run once as they are, which shows the lines that each reaches. Then each mutant gets a fork of that warm
process, and the tests that reach it, the likeliest killers first. The results are kept, so a later run gives only the
survivors and the changed functions' mutants the tests that they have not had, going by their names. To spare a
survivor that you have read, give its entry a key `harmless`, with the reason.
"""

import argparse
import ast
import gc
import json
import os
import signal
import sys
import threading
import time
import zlib
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol
from hypothesis import Phase, settings

from tests.mutation.mutants import module_of, mutants

TARGETS = "arithmetic", "sums", "rules", "tree", "maps", "check.py", "witness.py"
SUBJECTS = "arrays check enclosure frames hazards header last_bits limbs linear rational replay"
TESTS = [
    *(f"tests/checker/test_{subject}.py" for subject in SUBJECTS.split()),
    *("tests/checker/rules", "tests/checker/curves/test_steps.py", "tests/checker/curves/test_networks.py"),
    *("tests/reference/test_conditions.py", "tests/reference/test_roundings.py", "tests/float32/test_claims.py"),
]
ALWAYS = "rounding", "comparison", "raise"  # the kinds that are never left to the sample
QUICK = 0.06  # seconds; slower tests try many random cases
SLICE = 0.4  # seconds, after which a test is cut short


def outcome(item):
    """Whether the test passed, failed or was cut."""
    cut = []

    def interrupt(*_):
        cut.append(True)
        pytest.skip()

    item.repr_failure = lambda _: ""  # a traceback costs more than most tests
    signal.signal(signal.SIGPROF, interrupt)
    with suppress(pytest.skip.Exception):
        signal.setitimer(signal.ITIMER_PROF, SLICE)
        reports = runtestprotocol(item, log=False)
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "cut" if cut else "failed" if any(report.failed for report in reports) else "passed"


class Campaign:
    """A pytest plug-in that takes the place of its loop over the tests."""

    def __init__(self, paths, chosen, results, seconds):
        self.paths, self.chosen, self.results, self.seconds = paths, chosen, results, seconds
        self.items, self.costs, self.reaching, self.sound = {}, {}, defaultdict(set), set()
        self.tries, self.kills = Counter(), Counter()  # of each test: in all, and for each function

    def pytest_runtestloop(self, session):
        files = {module_of(path).__file__: path for path in self.paths}
        for item in session.items:
            self.trace(item, files)
        print(f"{len(self.items)} tests take {sum(self.costs.values()):.0f} s", flush=True)
        gc.freeze()
        for mutant in self.chosen:
            self.learn(mutant, **self.results.get(mutant.key, {}))
        for mutant in self.chosen:
            result = self.results.setdefault(mutant.key, {"survived": [], "killer": None})
            if result["killer"] or "harmless" in result:
                continue
            if tests := self.plan(mutant, set(result["survived"])):
                survived, killer = self.attempt(mutant, tests)
                if killer and any(self.costs[test] >= SLICE for test in survived):  # a cut may have left a mess
                    killer = self.attempt(mutant, [killer])[1]
                if killer and killer not in self.sound and self.attempt(None, [killer])[1]:
                    print(f"{killer} fails in a fork even without a mutant, and is left out")
                    self.costs[killer], killer = float("inf"), None
                self.sound.add(killer)
                self.learn(mutant, survived, killer)
                result.update(survived=result["survived"] + survived, killer=killer)
            if not result["killer"]:
                print(mutant, f"[{len(result['survived'])} tests]", flush=True)
        return True

    def trace(self, item, files):
        lines = set()

        def on_line(frame, event, argument):
            lines.add((frame.f_code.co_filename, frame.f_lineno))
            return on_line

        def on_call(frame, event, argument):
            return on_line if frame.f_code.co_filename in files else None

        start = time.process_time()
        for install in sys.settrace, threading.settrace:
            install(on_call)
        passed = outcome(item) != "failed"
        for install in sys.settrace, threading.settrace:
            install(None)
        if not passed:
            print(f"{item.nodeid} fails without a mutant, and is left out")
            return
        self.items[item.nodeid], self.costs[item.nodeid] = item, time.process_time() - start + 0.001
        for file, line in lines:
            self.reaching[files[file], line].add(item.nodeid)

    def learn(self, mutant, survived=(), killer=None, harmless=None):
        for test in [*survived, killer]:
            for scope in test, (test, mutant.path, mutant.name):
                self.tries[scope] += 1
                self.kills[scope] += test == killer

    def plan(self, mutant, done):
        """The tests that fit in the time, by their chance of a kill for each second."""
        rarity = Counter()  # a test that few others follow into a branch was probably written for it
        for line in range(mutant.unit.lineno, mutant.unit.end_lineno + 1):
            tests = self.reaching[mutant.path, line]
            rarity.update(dict.fromkeys(tests, 1 / (1 + len(tests)) / (1 + abs(line - mutant.node.lineno))))

        def promise(test):
            here = test, mutant.path, mutant.name
            anywhere = (self.kills[test] + 0.2) / (self.tries[test] + 2) * (4 if mutant.path.stem in test else 1)
            chance = (self.kills[here] + 3 * anywhere) / (self.tries[here] + 3)
            return chance * (rarity[test] + 0.001) / (self.costs[test] + 0.01)

        constant = isinstance(mutant.unit, ast.Assign)
        reaching = self.items.keys() if constant else self.reaching[mutant.path, mutant.node.lineno]
        rows, ranks = Counter(), {}
        for test in sorted(sorted(reaching - done), key=promise, reverse=True):
            rows[table := test.split("[")[0]] += 1  # the rows of one table are much alike
            ranks[test] = promise(test) / rows[table] ** 0.5
        ranked, tests, spent = sorted(ranks, key=ranks.get, reverse=True), [], 0
        # Quick tests kill most mutants, and so would crowd out the slow ones, which kill the subtle mutants.
        for slow, share in (False, 0.35), (True, 1), (False, 1):
            for test in ranked:
                fits = spent + self.costs[test] <= share * self.seconds
                if (self.costs[test] > QUICK) == slow and fits and test not in tests:
                    tests.append(test)
                    spent += self.costs[test]
        return tests

    def attempt(self, mutant, tests):
        """The tests that pass, and the first that fails or crashes."""
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                if mutant:
                    mutant.install()
                for test in tests:
                    os.write(writer, b".")
                    signal.alarm(20)
                    if outcome(self.items[test]) == "failed":
                        break
                else:
                    os.write(writer, b".")
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader) as pipe:
            passed = len(pipe.read()) - 1
        os.waitpid(child, 0)
        if passed < 0:
            if not isinstance(mutant.unit, ast.Assign):
                pytest.exit(f"{mutant} could not be installed")
            passed = 0  # the constant cannot be computed, so no test could import it
        return tests[:passed], tests[passed] if passed < len(tests) else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--targets", nargs="+", default=TARGETS, help="files and folders in checker/")
    parser.add_argument("--tests", nargs="+", default=TESTS)
    parser.add_argument("--percent", type=int, default=100, help=f"of the mutants whose kind is not one of {ALWAYS}")
    parser.add_argument("--seconds", type=float, default=60, help="of tests for each mutant")
    options = parser.parse_args()
    roots = [Path("checker", target) for target in options.targets]
    paths = [path for root in roots for path in (sorted(root.glob("*.py")) if root.is_dir() else [root])]
    every = [mutant for path in paths for mutant in mutants(path)]
    chosen = [m for m in every if m.kind in ALWAYS or zlib.crc32(m.key.encode()) % 100 < options.percent]
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    os.environ["OMP_NUM_THREADS"] = "1"  # torch's threads would not survive a fork
    settings.register_profile("mutation", phases=[Phase.explicit, Phase.generate], database=None, deadline=None)
    settings.load_profile("mutation")
    flags = "-qs", "--noconftest", "--assert=plain", "-Wignore", "-o", "tmp_path_retention_policy=failed"
    status = pytest.main([*flags, *options.tests], [Campaign(paths, chosen, results, options.seconds)])
    options.results.write_text(json.dumps(results))
    tried = Counter(m.kind for m in chosen if m.key in results)
    killed = Counter(m.kind for m in chosen if results.get(m.key, {}).get("killer"))
    for kind, count in sorted(Counter(m.kind for m in every).items()):
        print(f"{kind}: {count} mutants, {tried[kind]} tried, {killed[kind]} killed")
    return status


if __name__ == "__main__":
    sys.exit(main())
