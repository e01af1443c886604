from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from checker.maps.linear import Dense
from checker.rules import packed
from checker.statement.graph import Block, Graph, Term
from tests.certificates import (
    TWINS,
    assert_proved,
    assert_rejected,
    batch,
    bounds,
    check,
    fold,
    instance,
    lemma,
    pack,
    refute,
    slopes,
    split,
    table,
    y,
)
from tests.checker.curves.functions import A, box_of, chain, problem, replayed
from tests.checker.dags import HIDDEN, random_dag, values
from tests.checker.test_enclosure import WEIGHTS

BY_BOX = refute(0, {0: 1})  # reads only the output's box
# y = relu(x + 2) - relu(x + 2), whose ReLUs are stable. The variables are x, z, z, y.
STABLE = instance([([[1], [1]], [2, 2]), ([[1, -1]], [0])], y(">=", "0.001"))
# The same of relu(x), which is variable 1. Its gap cancels only if it has a generator.
SHARED_GAP = instance([([[1]], [0]), ([[1], [1]], [2, 2]), ([[1, -1]], [0])], y(">=", "0.001"))
# 10^6 times the first, with a weight that a short generator cannot hold.
AMPLIFIED = instance([([[0.7], [0.7]], [2, 2]), ([[1e6, -1e6]], [0])], y(">=", "0.001"))


def swept(nodes, generators, **parts):
    return batch(nodes, intervals=True, generators=pack(generators), stay=pack(range(len(nodes))), **parts)


def at_root(generators, **parts):
    return [swept([0], generators, **parts), BY_BOX]


def at_halves(generators):
    return [split(0, "X", 0, "0.5", [1, 2]), swept([1, 2], generators), refute(1, {0: 1}), refute(2, {0: 1})]


NARROWED = {
    "an input's generator": (STABLE, at_root([0])),
    "a variable twice": (STABLE, at_root([0, 0])),
    "more than one group": (STABLE, at_root([0] * 130)),
    "an output's is ignored": (STABLE, at_root([0, 3])),
    "chords": (instance(TWINS, y(">=", "0.501")), at_root([0])),
    "a gap's generator": (SHARED_GAP, at_root([0, 1])),
    "a range's, where no earlier one moves it": (SHARED_GAP, at_root([1])),
    "blocks in any order": (SHARED_GAP, at_root([1, 0])),
    "two nodes": (SHARED_GAP, at_halves([[0, 0], [1, 1]])),
    "after a fold": (SHARED_GAP, [fold(0, [0, 1, 2, 3, 4]), *at_root([0, 1])]),
    "doubled blocks": (AMPLIFIED, at_root([0], doubled=2)),
    "more than there are": (AMPLIFIED, at_root([0], doubled=99)),
}

LOOSE = "refute", "not contradictory"
NOT_NARROWED = {
    "no generators": (STABLE, at_root([]), 0, *LOOSE),
    "no intervals": (STABLE, [batch([0], generators=pack([0]), stay=pack([0])), BY_BOX], 0, *LOOSE),
    "no further than the chords": (instance(TWINS, y(">=", "0.499")), at_root([0, 1, 2]), 0, *LOOSE),
    "roundings that a later block amplifies": (AMPLIFIED, at_root([0]), 0, *LOOSE),
    "too few doubled blocks": (AMPLIFIED, at_root([0], doubled=1), 0, *LOOSE),
    "doubled, but no further than the chords": (instance(TWINS, y(">=", "0.499")), at_root([0], doubled=9), 0, *LOOSE),
    "a gap without one": (SHARED_GAP, at_root([0]), 0, *LOOSE),
    "one of twins, which says nothing of the other": (SHARED_GAP, at_root([2]), 0, *LOOSE),
    "an unknown variable": (STABLE, at_root([4]), 0, "forms", "does not exist"),
    "a negative one": (STABLE, at_root([-1]), 0, "format", "out of range"),
    "a dropped one": (SHARED_GAP, [fold(0, [0, 4]), *at_root([0, 1])], 0, "forms", "folded away"),
    "too few for the nodes": (STABLE, at_halves([0, 0, 0]), 1, "forms", "for each node"),
    "two blocks in one generator": (SHARED_GAP, at_halves([[0, 1], [1, 0]]), 1, "forms", "all of one block"),
    "a negative count of doubled blocks": (STABLE, at_root([0], doubled=-1), None, "format", "doubled"),
    "a flag in its place": (STABLE, at_root([0], doubled=True), None, "format", "doubled"),
    "not an array": (STABLE, [batch([0], intervals=True, generators="AAAA")], 0, "format", "malformed"),
}


@pytest.mark.parametrize(("question", "steps"), **table(NARROWED))
def test_forms_accept(question, steps):
    assert_proved(question, steps)


@pytest.mark.parametrize(("question", "steps", "node", "rule", "reason"), **table(NOT_NARROWED))
def test_forms_reject(question, steps, node, rule, reason):
    assert_rejected(check(question, steps), node, rule, reason)


def test_too_many_entries_are_rejected_before_any_is_made():
    wide = instance([(np.ones((1024, 1)).tolist(), [0] * 1024), (np.ones((1, 1024)).tolist(), [0])], y("<=", -1))
    assert_rejected(check(wide, at_root(np.zeros(2**19 + 1))), 0, "limit", "memory")


def test_each_node_has_variables_of_its_own():
    """y = a - a, where a is the first input. Only node 1 names it."""
    question = problem(chain(([[1, 0], [1, 0]], [0, 0]), ([[1, -1]], [0])), [(-1, 1)] * 2, ">=", 0)
    replay = replayed(question, [lemma(0, {1: [], 2: []}), swept([1, 2], [[0, 1]])])
    assert [box_of(replay, node)[1][-1] for node in (1, 2)] == pytest.approx([0, 2], abs=1e-4)


# Variable 3 is relu(x) - relu(x) + 3/4. Intervals leave it unstable, and forms put it above 1/4.
SCREENED = problem(chain(([[1], [1]], [0, 0], A.RELU), ([[1, -1]], [0.75], A.RELU), ([[1]], [0])), [(-1, 1)], ">=", 0)
SCREENS = {
    "a stable ReLU": (3, [0], {}, 0),
    "an unstable one": (3, [], {}, 1),
    "with slopes": (3, [0], {"slopes": slopes({1: [0, 0]})}, 2),
    "no ReLU": (4, [0], {}, 1),
}


def counted_walks(monkeypatch):
    made, original = [], packed.Summer.map

    def counted(self, before, step, node, *others):
        made.extend(node)
        return original(self, before, step, node, *others)

    monkeypatch.setattr(packed.Summer, "map", counted)
    return made


@pytest.mark.parametrize(("variable", "generators", "advice", "walks"), **table(SCREENS))
def test_forms_spare_the_default_sums_of_stable_relus(variable, generators, advice, walks, monkeypatch):
    made = counted_walks(monkeypatch)
    replay = replayed(SCREENED, [swept([0], generators, tighten=[bounds([variable], [1, 1], **advice)])])
    assert len(made) == walks
    assert [end[variable] for end in box_of(replay, 0)] == pytest.approx([0.25, 1.25], abs=1e-4)


@pytest.mark.parametrize(("doubled", "walks"), [(0, 1), (2, 0)])
def test_an_unstable_relu_is_spared_its_sums_only_if_its_form_is_nearly_exact(doubled, walks, monkeypatch):
    """Variable 3 is x, as the difference of two large numbers."""
    made = counted_walks(monkeypatch)
    graph = chain(([[2**16 + 1], [2**16]], [0, 0]), ([[1, -1]], [0], A.RELU), ([[1]], [0]))
    step = swept([0], [0], doubled=doubled, tighten=[bounds([3], [1, 1])])
    low, high = box_of(replayed(problem(graph, [(-1, 1)], ">=", 0), [step]), 0)
    assert len(made) == walks
    assert -1.02 < low[3] <= -1 and 1 <= high[3] < 1.02  # a sum is charged 2^-23 of the mass, 2^17


class Trial:
    """A random DAG, with nodes from the root's size down to a point. Lemmas give them their boxes."""

    def __init__(self, activations, weights, scale, seed, folded=False, shares=(1, 0.1, 1e-3, 1e-6, 0)):
        self.rng = rng = np.random.default_rng(seed)
        self.graph = graph = random_dag(rng, lambda shape: WEIGHTS[weights](rng, shape), activations)
        self.question = problem(graph, [(-2 * scale, 2 * scale)] * 2, ">=", 0)
        self.steps, self.kept, self.boxes = [], np.arange(graph.starts[-1]), {}
        if folded and np.isfinite(box_of(replayed(self.question, []), 0)).all():
            self.fold()
        for node, share in enumerate(shares, 1):
            centre, radius = scale * rng.uniform(-1, 1, 2), scale * share * rng.uniform(0.5, 1, 2)
            self.boxes[node] = np.float32([centre - radius, centre + radius]).T.tolist()
        assumed = {
            node: [(k, side, end) for k in (0, 1) for side, end in zip(("lower", "upper"), box[k], strict=True)]
            for node, box in self.boxes.items()
        }
        self.steps.append(lemma(0, assumed))

    def fold(self):
        """A block's halves are kept alike, as a product needs."""
        hidden = [np.tile(self.rng.random(block.size // 2) < 0.6, 2) for block in self.graph.blocks[1:-1]]
        self.kept = self.kept[np.concatenate([[True, True], *hidden, [True]])]
        self.steps.append(fold(0, self.kept))

    def any_generators(self):
        """Each node draws its own variables, some of them twice, and some blocks fill more than a group."""
        blocks = np.split(self.kept, self.kept.searchsorted(self.graph.starts[1:-1]))
        counts = self.rng.choice([0, 1, 2, 4, 70], len(blocks), p=[0.2, 0.2, 0.3, 0.25, 0.05])
        drawn = [self.rng.choice(b, (n, len(self.boxes))) for b, n in zip(blocks, counts, strict=True) if len(b)]
        return self.rng.permutation(np.concatenate(drawn))

    def all_generators(self):
        return np.repeat(self.kept, len(self.boxes))

    def narrowed(self, *passes, **parts):
        return replayed(self.question, [*self.steps, *(swept(list(self.boxes), named, **parts) for named in passes)])

    def assert_holds(self, replay):
        """An input outside a domain has to leave all the later boxes unbounded."""
        for node, box in self.boxes.items():
            low, high = (end.tolist() for end in box_of(replay, node))
            for point in {*product(*box), tuple(np.mean(box, 1).tolist())}:
                true = values(self.graph, point)
                for place, variable in enumerate(self.kept):
                    if variable < len(true):
                        assert low[place] <= true[variable] <= high[place], (node, variable)
                    else:
                        assert (low[place], high[place]) == (-np.inf, np.inf), (node, variable)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(HIDDEN), min_size=1, max_size=3),
    st.sampled_from(list(WEIGHTS)),
    st.sampled_from([1, 3, 1e-30, 1e5]),
    st.integers(0, 2**32),
    st.booleans(),
    st.booleans(),
)
def test_no_generators_lose_a_true_value(activations, weights, scale, seed, folded, precise):
    trial = Trial(activations, weights, scale, seed, folded)
    passes = trial.any_generators(), trial.all_generators()
    trial.assert_holds(trial.narrowed(*passes, precise=precise, doubled=seed % 6))


@pytest.mark.parametrize("activation", sorted(set(HIDDEN)))
def test_each_activation_passes_a_form_on(activation):
    trial = Trial([A.IDENTITY, activation, A.RELU], "plain", 1, seed=0)
    for doubled in 0, 3:
        trial.assert_holds(trial.narrowed(trial.all_generators(), doubled=doubled))


def test_a_generator_that_a_steep_neighbour_rounds_to_zero_is_paid_for():
    """y = 1 * x, beside the product 2^24 * x."""
    graph = chain(([[0], [0], [1], [1]], [2.0**24, 1, 0, 0], A.PRODUCT), ([[0, 1, 0, 0]], [0]))
    low, high = box_of(replayed(problem(graph, [(-1, 1)], ">=", 0), [swept([0], [0], precise=True)]), 0)
    assert low[-1] <= -1 and high[-1] >= 1


def test_a_block_that_no_generator_moves_still_has_its_width():
    """y = relu(a) + 3 b, where only a has a generator, and b has a block to itself."""
    first, second = (Term(0, Dense(2, 1), np.array([row])) for row in ([1.0, 0], [0, 3.0]))
    both = tuple(Term(source, Dense(1, 1), np.ones((1, 1))) for source in (1, 2))
    blocks = (
        ("X", 2, (), A.IDENTITY),
        ("a", 1, (first,), A.RELU),
        ("b", 1, (second,), A.IDENTITY),
        ("Y", 1, both, A.IDENTITY),
    )
    graph = Graph(tuple(Block(name, size, terms, np.zeros(size), kind) for name, size, terms, kind in blocks))
    low, high = box_of(replayed(problem(graph, [(-1, 1)] * 2, ">=", 0), [swept([0], [0])]), 0)
    assert low[-1] <= -3 and high[-1] >= 4
    assert high[-1] - low[-1] == pytest.approx(7, abs=1e-4)


def test_a_node_outside_a_domain_does_not_spoil_its_batch():
    """y = 1 / x - 1 / x"""
    question = problem(chain(([[1], [1]], [0, 0], A.RECIPROCAL), ([[1, -1]], [0])), [(-1, 1)], ">=", 0)
    replay = replayed(question, [split(0, "X", 0, "0.99", [1, 2]), swept([1, 2], [[0, 0], [1, 1]])])
    assert [end[-1] for end in box_of(replay, 1)] == [-np.inf, np.inf]
    assert [end[-1] for end in box_of(replay, 2)] == pytest.approx([0, 0], abs=1e-4)


@pytest.mark.parametrize("activation", sorted(set(HIDDEN) - {A.SIGN, A.FLOOR}))
def test_forms_are_tight_where_intervals_are_not(activation):
    """On a thin box a network is nearly linear. So the tests above cannot pass by boxes that are merely wide."""
    rng, width = np.random.default_rng(0), 16
    layers = [(rng.normal(size=(width, 2)), rng.normal(size=width))]
    layers += [(rng.normal(size=(width, width)) / 20, rng.uniform(1, 2, width), a) for a in (activation, A.RELU)]
    graph, box = chain(*layers, (rng.normal(size=(1, width)), [0])), [(0.5, 0.501)] * 2
    outputs = [values(graph, corner)[-1] for corner in product(*box)]
    by_intervals, by_forms = (
        np.ptp([end[-1] for end in box_of(replayed(problem(graph, box, ">=", 0), [swept([0], named)]), 0)])
        for named in ([], [0, 1])
    )
    assert max(outputs) - min(outputs) <= by_forms <= 1.05 * (max(outputs) - min(outputs))
    assert by_forms < by_intervals / 10
