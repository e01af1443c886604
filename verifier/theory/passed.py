"""The slack of folded rows in float32. A row takes in the slack of all the rows that are substituted into it."""

from checker.statement.graph import Array
from checker.workers import Workers, slices
from verifier.theory.floats import FloatGraph

CHUNK = 64  # rows at a time


class PassedSlack:
    """Follows a fold through the blocks. Its results are about the latest."""

    def __init__(self, floats: FloatGraph, workers: Workers) -> None:
        self.floats, self.device, self.workers, self.latest = floats, floats.device, workers, 0
        nothing = self.device.zeros(1, floats.graph.inputs)
        # For each block: its rows' own slack, 1 where a row is substituted, and a bound on what it then passes on.
        self.own, self.passing, self.rough = {0: nothing}, {0: nothing}, {0: nothing}

    def add(self, slack: Array) -> None:
        """The next block. Every row of it is substituted, unless `stop` is called."""
        k = self.latest = self.latest + 1
        self.own[k], self.passing[k] = slack, slack * 0 + 1
        self.rough[k] = self.floats.blocks[k].linear(self.rough, absolute=True) + slack

    def stop(self, where: Array) -> None:
        self.passing[self.latest] = self.device.floats(~where)
        self.rough[self.latest] *= self.passing[self.latest]

    def bound(self) -> Array:
        """For all the rows, by one forward pass in which nothing cancels."""
        return self.rough[self.latest][0]

    def of(self, columns: Array) -> Array:
        """As the checker finds it, by a backward pass for each row."""
        parts = self.workers.map(lambda part: self.backward(columns[part]), slices(len(columns), CHUNK))
        return self.device.xp.concatenate([self.device.zeros(0), *parts])

    def backward(self, columns: Array) -> Array:
        y = self.device.zeros(len(columns), self.own[self.latest].shape[1])
        y[self.device.arange(len(columns)), columns] = 1
        pending, total = {self.latest: y}, self.device.zeros(len(columns))
        while pending:
            y = pending.pop(k := max(pending)) * self.passing[k]
            total += abs(y) @ self.own[k][0]
            for source, linear, weights in self.floats.blocks[k].terms:
                if source:
                    pending[source] = linear.transpose(weights, y) + pending.get(source, 0)
        return total
