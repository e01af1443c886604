"""The leaves have to cover the root."""

import pytest

from checker.errors import Rejected
from checker.format.steps import Step
from checker.format.stream import adapter
from checker.report import Outcome
from checker.statement.problem import read_problem
from checker.tree.replay import Replay
from checker.tree.theory import Theory
from checker.workers import Workers
from tests.certificates import (
    TWINS,
    assert_proved,
    assert_rejected,
    batch,
    check,
    check_document,
    document,
    instance,
    refute,
    split,
    splits,
    sums,
    table,
    y,
)

FAR = instance(TWINS, y(">=", 2))


def halve(node, *children):
    return split(node, "X", 0, 0, list(children))


def close(node):
    return refute(node, {0: 1})


COVERED = {
    "depth first": ([halve(0, 1, 2), halve(1, 3, 4), close(3), close(4), close(2)], 3),
    "breadth first": ([halve(0, 1, 2), halve(1, 3, 4), close(2), close(3), close(4)], 3),
    "a child takes its parent's id": ([halve(0, 0, 1), close(0), close(1)], 2),
    "a child takes a closed node's id": ([halve(0, 1, 2), close(1), halve(2, 1, 3), close(1), close(3)], 3),
    "a batch of cousins": ([halve(0, 1, 2), halve(1, 3, 4), batch([4, 2, 3], refute=sums([0, 1, 2]))], 3),
    "a second try": ([refute(0), close(0)], 1),
    "a written step mends a batch": ([halve(0, 1, 2), batch([1, 2], refute=sums([0])), close(2)], 2),
    "a split after a failed try": ([batch([0]), halve(0, 1, 2), close(1), close(2)], 2),
}

NOT_COVERED = {
    "no steps": ([], 0, "cover", "no step closes"),
    "the first leaf is missing": ([halve(0, 1, 2), close(2)], 1, "cover", "no step closes"),
    "the last leaf is missing": ([halve(0, 1, 2), halve(2, 3, 4), close(1), close(3)], 4, "cover", "no step closes"),
    "a packed child is missing": ([batch([0], split=splits((0, 0, 0, 1, 2))), close(1)], 2, "cover", "no step closes"),
    "a reused id is closed only once": ([halve(0, 1, 2), close(1), halve(2, 1, 3), close(3)], 1, "cover", "no step"),
    "twins": ([halve(0, 1, 1), close(1)], 1, "split", "still open"),
    "a child hides an open node": ([halve(0, 1, 2), halve(1, 2, 3)], 2, "split", "still open"),
    "a child hides the next step's node": (
        [halve(0, 1, 2), halve(1, 2, 3), close(2), close(3)],
        2,
        "split",
        "still open",
    ),
    "a child hides an unrefuted node": ([halve(0, 1, 2), refute(1), halve(2, 1, 3)], 1, "split", "still open"),
    "a child hides a node of its batch": (
        [halve(0, 1, 2), batch([1, 2], split=splits((0, 0, 0, 2, 3))), close(2), close(3)],
        2,
        "batch",
        "still open",
    ),
    "cousins share an id": ([halve(0, 1, 2), halve(1, 3, 4), halve(2, 4, 5)], 4, "split", "still open"),
    "closed twice": ([halve(0, 1, 2), close(1), close(1)], 1, "refute", "not open"),
    "closed twice, once in a batch": ([close(0), batch([0], refute=sums())], 0, "batch", "not open"),
    "twice in one batch": ([halve(0, 1, 2), batch([1, 1], refute=sums([0, 1]))], None, "format", "repeated"),
    "the parent after its split": ([halve(0, 1, 2), close(0)], 0, "refute", "not open"),
    "a child before its split": ([close(1), halve(0, 1, 2), close(2)], 1, "refute", "not open"),
    "an empty batch": ([batch([]), close(0)], None, "batch", "no nodes"),
    "a try that nothing mends": ([halve(0, 1, 2), refute(1), close(2)], 1, "refute", "not contradictory"),
}


@pytest.mark.parametrize(("steps", "leaves"), **table(COVERED))
def test_cover_accepts(steps, leaves):
    report = assert_proved(FAR, steps)
    assert (report.nodes, report.leaves) == (2 * leaves - 1, leaves)


@pytest.mark.parametrize(("steps", "node", "rule", "reason"), **table(NOT_COVERED))
def test_cover_rejects(steps, node, rule, reason):
    assert_rejected(check(FAR, steps), node, rule, reason)


@pytest.mark.parametrize("step", [refute(0, {0: -1}), halve(0, 1, 1)], ids=["in a rule", "after it"])
def test_a_rejected_instalment_loses_no_node(tmp_path, step):
    """A caller that goes on after a rejection must not find the tree closed."""
    replay = Replay(Theory(read_problem(*FAR.write(tmp_path))), Workers())
    with pytest.raises(Rejected):
        replay.run([adapter(Step).validate_python(step)])
    replay.run([adapter(Step).validate_python(close(node)) for node in replay.open.places])
    with pytest.raises(Rejected, match="did not run to its end"):
        replay.finish()


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_threads_change_nothing(tmp_path, threads):
    """More neighbouring steps than run side by side, and a batch with more sums than a chunk holds."""
    files = FAR.write(tmp_path)
    tree = [halve(node, 2 * node + 1, 2 * node + 2) for node in range(31)]
    leaves = [close(node) if node % 2 else batch([node], refute=sums()) for node in range(31, 63)]

    def run(steps):
        return check_document(document(*files, steps), threads)

    report = run(tree + leaves)
    assert (report.outcome, report.nodes, report.leaves) == (Outcome.PROVED, 63, 32)
    assert_rejected(run(tree + leaves[:20] + leaves[21:]), 51, "cover", "no step closes")
    assert_rejected(run([*tree, *leaves[:20], refute(51), *leaves[21:]]), 51, "refute", "not contradictory")
    assert_rejected(run([*tree, *leaves[:20], refute(51, {0: -1}), *leaves[21:]]), 51, "refute", "negative")
    assert_rejected(run([*tree, *leaves[:20], halve(51, 53, 99), *leaves[21:]]), 53, "split", "still open")

    count = 300_000
    for last, outcome in (1, Outcome.PROVED), (0, Outcome.REJECTED):
        assert run([batch([0], refute=sums([0] * count, [0], [0] * (count - 1) + [last]))]).outcome is outcome
