"""A check's result in lines of plain text, for every report."""

import re
from collections.abc import Iterator, Sequence

from checker.command import printable
from checker.readers.networks import entry_name
from verifier.gate.checks import Claim
from verifier.gate.results import CheckResult
from verifier.result import Witness

MAX_VALUES = 12  # of a counterexample's inputs, and of its outputs; the certificate has them all
MAX_CHARACTERS = 2000  # of one line
ARITHMETIC = {"real": "over the reals", "float32": "in float32"}
# What GitHub, Azure, TeamCity and GitLab obey in a log or a test's output, if it is not broken up.
_COMMANDS = re.compile(r"^ *:(?=:)|#(?=#\w*\[)|\[(?=\[ATTACHMENT\|)")


def inert(text: str) -> str:
    """On one line, with nothing that a terminal or a CI service would act on. Such characters are spelled out."""
    return _COMMANDS.sub(lambda match: f"{match[0][:-1]}\\x{ord(match[0][-1]):02x}", printable(text))


def lines(result: CheckResult) -> list[str]:
    return [inert(line[:MAX_CHARACTERS]) + "..." * (len(line) > MAX_CHARACTERS) for line in _lines(result)]


def _lines(result: CheckResult) -> Iterator[str]:
    check = result.check
    yield result.detail
    if check.text is not None:
        yield f"requirement: {' '.join(check.text.split())}"
    if result.claim:
        control = isinstance(check.target, Claim) and check.target.control
        yield f"claim, {ARITHMETIC[result.semantics or check.options.semantics]}{', which must be false' * control}:"
        yield from (f"  {line}" for line in result.claim.splitlines())
    yield from (f"assumes that {name} is within {error}" for name, error in result.errors.items())
    if result.witness is not None:
        yield f"counterexample: {_values(result.witness, 'X', result.witness.inputs)}"
        yield f"  in onnxruntime: {_values(result.witness, 'Y', result.witness.outputs)}"


def _values(witness: Witness, kind: str, values: Sequence[object]) -> str:
    shown = [
        f"{entry_name(witness.networks, kind, index)} = {value}" for index, value in enumerate(values[:MAX_VALUES])
    ]
    return ", ".join(shown + [f"and {len(values) - MAX_VALUES:,} more"] * (len(values) > MAX_VALUES))
