"""Takes out of a graph what its outputs do not need."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from checker.maps.linear import Sparse
from checker.readers import constants
from checker.readers.builder import MAX_TERMS
from checker.readers.compose import composed, is_copy, merged, sparse
from checker.statement.graph import Activation, Block, Graph, Term

# Where one of these is undefined the model is too, even if it goes on to multiply the value by zero.
PARTIAL = (Activation.RECIPROCAL, Activation.SQRT, Activation.LOG)

Readers = list[tuple[int, Term]]  # each with the block that it belongs to


def pruned(given: Sequence[Block]) -> Graph:
    blocks = dict(enumerate(given))
    later: dict[int, set[int]] = {index: set() for index in blocks}  # the blocks that may read each one
    for index in range(len(given) - 1, 0, -1):
        readers = [(k, term) for k in sorted(later[index]) for term in blocks[k].terms if term.source == index]
        owner = index
        if index < len(given) - 1 and blocks[index].activation not in PARTIAL:
            if not readers:
                del blocks[index]
                continue
            if _is_detour(blocks, index, readers):
                owner = _inline(blocks, index, *readers[0])
            elif blocks[index].activation != Activation.INTEGER:  # which stays a plain copy of the block before it
                _narrow(blocks, index, readers)
        for term in given[index].terms:
            later[term.source].add(owner)
    numbers = {old: new for new, old in enumerate(blocks)}
    inputs, *others = blocks.values()
    return Graph((inputs, *(_renumbered(block, numbers, inputs.size) for block in others)))


def _is_detour(blocks: dict[int, Block], index: int, readers: Readers) -> bool:
    """Whether a block only holds a sum for one other to copy. The operands of a product keep their blocks."""
    (owner, term), *others = readers
    plain = blocks[index].activation == Activation.IDENTITY and not others and is_copy(term)
    short = max(len(blocks[index].terms), len(blocks[owner].terms)) <= MAX_TERMS
    return plain and short and blocks[owner].activation not in (Activation.PRODUCT, Activation.INTEGER)


def _inline(blocks: dict[int, Block], index: int, owner: int, copy: Term) -> int:
    """Moves a block's sum into the only one that reads it."""
    block, reader = blocks.pop(index), blocks[owner]
    terms = merged([*block.terms, *(term for term in reader.terms if term is not copy)])
    blocks[owner] = replace(reader, terms=terms, bias=constants.add(reader.bias, block.bias))
    return owner


def _narrow(blocks: dict[int, Block], index: int, readers: Readers) -> None:
    """Drops the entries of a block that nothing reads, if the maps on both sides allow it."""
    block = blocks[index]
    used = np.zeros(block.size, bool)
    for _, term in readers:
        used[term.linear.sources if isinstance(term.linear, Sparse) else slice(None)] = True
    if block.activation == Activation.PRODUCT:
        used = np.tile(used.reshape(2, -1).any(0), 2)
    if used.all():
        return
    kept = np.flatnonzero(used)
    selection = Sparse(block.size, len(kept), kept, np.arange(len(kept)))
    terms = [new for term in block.terms if (new := composed(selection, np.ones(len(kept)), term))]
    if len(terms) < len(block.terms):
        return
    blocks[index] = replace(block, size=len(kept), terms=merged(terms), bias=block.bias[kept])
    for owner, old in readers:
        if isinstance(linear := old.linear, Sparse):
            new = replace(
                old, linear=sparse(len(kept), linear.outputs, kept.searchsorted(linear.sources), linear.targets)
            )
            blocks[owner] = replace(blocks[owner], terms=tuple(new if t is old else t for t in blocks[owner].terms))


def _renumbered(block: Block, numbers: dict[int, int], inputs: int) -> Block:
    terms = tuple(replace(term, source=numbers[term.source]) for term in block.terms)
    return replace(block, terms=terms or (_zero(0, inputs, block.size),))


def connected(given: Sequence[Block]) -> Graph:
    """With nothing taken out: in float32 a value can matter by its rounding or its overflow alone."""
    inputs, *hidden, last = given
    read = {term.source for block in given for term in block.terms}
    unread = (_zero(k, block.size, last.size) for k, block in enumerate(hidden, 1) if k not in read)
    blocks = *hidden, replace(last, terms=(*last.terms, *unread))
    return Graph((inputs, *(replace(b, terms=b.terms or (_zero(0, inputs.size, b.size),)) for b in blocks)))


def _zero(source: int, inputs: int, outputs: int) -> Term:
    """A term of weight zero. Only block 0 may be without terms, and only the last without a reader."""
    return Term(source, Sparse(inputs, outputs, *np.zeros((2, 1), int)), np.zeros(1))
