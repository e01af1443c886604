"""The first boxes, the frames and the batches of nodes, at edges that small certificates do not reach."""

from dataclasses import replace

import numpy as np
import pytest

from checker.arithmetic.limbs import Dyadic, Limbs
from checker.arithmetic.rational import Rational
from checker.arithmetic.tensors import Rationals
from checker.maps.linear import Sparse
from checker.statement.graph import Graph, Rounding, Term
from checker.sums.advice import with_slopes
from checker.sums.farkas import support
from checker.sums.frame import framable, is_wide, propagate
from checker.sums.system import System
from checker.tree.nodes import Nodes, join
from checker.tree.theory import Theory, block_names
from checker.witness import outputs
from tests.certificates import batch, bounds, pack
from tests.checker.curves.functions import A, box_of, chain, problem, replayed, tangents

HUGE = 2.0**500  # past the limbs


@pytest.mark.parametrize("arithmetic", [Limbs(), Rationals()], ids=lambda arithmetic: arithmetic.name)
def test_the_error_of_a_weight_counts_where_there_is_no_low_limb(arithmetic):
    inputs, block = chain(([[1]], [0])).blocks
    vague = replace(block, terms=(replace(block.terms[0], error=Rational(np.array(1), 1024)),))
    box = [arithmetic.lift(np.array([[end]])) for end in (-1.0, 0.0)]
    low, _ = propagate(System.of(Graph((inputs, vague)), arithmetic), box)[-1]
    assert low.floor().item() <= -1 - 2.0**-10


@pytest.mark.parametrize("arithmetic", [Limbs(), Rationals()], ids=lambda arithmetic: arithmetic.name)
def test_the_errors_of_weights_on_one_pair_add_up(arithmetic):
    term = Term(0, Sparse(1, 1, np.zeros(4, int), np.zeros(4, int)), np.ones(4), Rational(np.array(1), 1024))
    assert arithmetic.weights(term).error.floor().item() == 4 / 1024


def test_a_range_that_is_0_but_for_one_lower_end_counts():
    theory = Theory(problem(chain(([[1, 1]], [0])), [(-1, 0), (0, 0)], ">=", 0))
    assert [end.item() for end in theory.first_boxes[-1]] == [-1, 0]


def test_one_infinite_end_leaves_a_box_without_a_frame():
    low, high = np.array([[[0, 0], [-np.inf, 0], [0, 0]], [[1, 1], [1, 1], [1, np.inf]]])
    assert framable(A.RELU, low, high).tolist() == [True, False, False]


@pytest.mark.parametrize("named", [[0, 1, 2], [1, 2, 0], [2, 1, 0]], ids=str)
def test_slopes_may_come_in_any_order(named):
    named = np.array(named)
    assert with_slopes(np.ones((1, 3)), None, named, 32 * named[:, None]).tolist() == [[0, 0.25, 0.5]]


def test_the_inputs_first_box_is_rounded_outward():
    """The nearest float is above a tenth, and below three tenths."""
    ends = Theory(problem(chain(([[1]], [0])), [("0.1", "0.3")], ">=", 0)).first_boxes[0]
    assert [end.item() for end in ends] == [np.nextafter(0.1, 0), np.nextafter(0.3, 1)]


def test_each_side_of_a_bound_has_its_own_tangent():
    step = batch([0], tighten=[bounds([2], [[[1, 1]]], tangents=tangents({1: [2, 6]}))], stay=pack([0]))
    low, high = box_of(replayed(problem(chain(([[1]], [0], A.SQUARE), ([[1]], [0])), [(1, 3)], ">=", 0), [step]), 0)
    assert 0.999 < low[2] <= 1 and 9 <= high[2] < 9.001


def test_first_boxes_in_rationals_are_rounded_outward():
    theory = Theory(problem(chain(([[HUGE]], [1])), [(-1, 1)], ">=", 0))
    assert not theory.in_limbs
    assert [end.item() for end in theory.first_boxes[-1]] == [-HUGE, np.nextafter(HUGE, np.inf)]


def test_a_graph_with_curves_does_not_fall_back_on_rationals():
    with pytest.raises(OverflowError):
        Theory(problem(chain(([[1]], [0], A.SQUARE), ([[HUGE]], [0])), [(-1, 1)], ">=", 0))


def test_nor_does_one_in_float32():
    inputs, block = chain(([[HUGE]], [0])).blocks
    rounded = replace(block, rounding=Rounding({-1: replace(block, terms=())}, 2.0**-24, 0.0, 2.0**-120, frozenset()))
    with pytest.raises(OverflowError):
        Theory(problem(Graph((inputs, rounded)), [(-1, 1)], ">=", 0))


@pytest.mark.parametrize(("beyond", "defined"), [(0, True), (1, False)])
def test_a_domain_ends_at_its_limit_and_not_at_the_next_float(beyond, defined):
    point = Rational.of_ratios([((2**64 << 80) + beyond, 1 << 80)])
    assert (outputs(chain(([[1]], [0], A.SQUARE), ([[1]], [0])), point, Rationals()) is not None) == defined


@pytest.mark.parametrize(("activation", "size"), [(A.RELU, 4096), (A.SQUARE, 256)])
def test_the_size_from_which_a_block_is_wide(activation, size):
    def wide(size):
        graph = chain((np.ones((size, 1)), np.zeros(size), activation), (np.ones((1, size)), [0]))
        return is_wide(System.of(graph, Limbs()), 1)

    assert wide(size) and not wide(size - 1)


def test_a_walk_drops_only_the_columns_that_are_0_in_every_term():
    ints = np.zeros((2, 2, 2000))
    ints[:, :, 5], ints[0, 1, 7], ints[1, 0, 9] = 1, -1, 2
    terms, columns = support([Dyadic(term, np.zeros((1, 1), int)) for term in ints], np.arange(2000) * 2)
    assert columns.tolist() == [10, 14, 18]
    assert np.array_equal([term.ints for term in terms], ints[:, :, [5, 7, 9]])


def test_batches_with_equal_boxes_keep_a_box_for_each_node():
    ends = np.array([[1.0], [2.0]])
    parts = [Nodes(np.array(ids), [(-ends, ends)], [frozenset()] * 2, np.zeros(2, int)) for ids in ([1, 2], [3, 4])]
    assert join(parts).boxes[0][1].tolist() == [[1], [2], [1], [2]]


def test_blocks_that_share_a_name_get_their_numbers():
    inputs, *others = chain(([[1]], [0], A.RELU), ([[1]], [0])).blocks
    assert block_names(Graph((inputs, *(replace(block, name="z") for block in others)))) == {"X": 0, "z#1": 1, "z#2": 2}
