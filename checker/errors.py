"""The ways in which a run ends badly, and the exit codes of the commands."""

from enum import IntEnum


class Exit(IntEnum):
    PROVED = 0
    VIOLATED = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    INTERNAL_ERROR = 4
    EMPTY_REGION = 5


class InputError(Exception):
    """A model, property or other file is unreadable, malformed or unsupported. The message is for the user."""


class Rejected(Exception):
    """The certificate does not establish its claim."""

    def __init__(self, rule: str, reason: str, node: int | None = None) -> None:
        super().__init__(f"{'' if node is None else f'node {node}, '}rule {rule}: {reason}")
        self.rule, self.reason, self.node = rule, reason, node
