"""Runs many instances: one after another in a child process, or side by side on a cluster."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar

from verifier.cluster import on_cluster
from verifier.isolation import Isolated
from verifier.options import Options
from verifier.result import Progress, Result

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Verify = Callable[..., Result]  # takes files, `proof`, `output` and `options`, as `verify` in the API does


def dispatch(
    work: Callable[[Item, Verify], Answer],
    items: Sequence[Item],
    options: Options,
    progress: Callable[[Progress], None] | None,
) -> Generator[tuple[int, Answer]]:
    """Yields each item's place and answer as it is ready. `work` runs in this process, and is given a way to verify."""
    if on_cluster(options):
        from verifier.cluster.instances import side_by_side

        yield from side_by_side(work, items, options)
        return
    with closing(Isolated()) as child:
        for place, item in enumerate(items):
            yield place, work(item, partial(child.verify, progress=progress))


def in_order(answers: Generator[tuple[int, Answer]]) -> Iterator[Answer]:
    early: dict[int, Answer] = {}
    due = 0
    with closing(answers):
        for place, answer in answers:
            early[place] = answer
            while due in early:
                yield early.pop(due)
                due += 1
