"""Reads VNN-LIB 1.0 and 2.0: one pass, without recursion, in exact decimals."""

import re
from decimal import Decimal, DecimalException, localcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from checker.errors import InputError
from checker.readers.files import decoded, read_bytes, sha256
from checker.readers.smtlib.logic import Bound, Condition, flatten, truth
from checker.readers.smtlib.operators import OPERATORS, Value, apply, conditions
from checker.readers.smtlib.terms import Malformed, Term, Variable
from checker.statement.decimals import LIMITS, exact_context
from checker.statement.formula import Formula

if TYPE_CHECKING:
    from checker.readers.networks import Declarations, Network

MAX_BYTES = 2**27
MAX_DEPTH = 10_000
MAX_STEPS = 2**22  # a step is about one token; docs/properties.md has the rule

# Possessive quantifiers never backtrack, so every match takes linear time.
_BLANK = r"\s*+(?:;[^\r\n]*+\s*+)*+"
_NUMBER = r"[+-]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?+\d++)?+"
_NAME = r"[XY]_(?:0|[1-9]\d{0,8}+)"
_INDEXED = r"[A-Za-z]\w*+\s*+\[[\d\s,]*+\]"  # an entry of a tensor, or an element type and a shape
_WORD = rf'{_INDEXED}|"(?:[^"]|"")*+"|\|[^|]*+\||[^\s();"|]++'
# Nearly all of a large file is declarations, and comparisons of two words. As a short cut each is matched whole, and
# comparisons that stand side by side are matched together.
_SIMPLE = r"\([<>]= [\w.,\[\]+-]++ [\w.,\[\]+-]++\)"
_DECLARATION = rf"declare-(?:const ({_NAME})|fun ({_NAME}) \(\)) Real"
_PLAIN_COMMAND = re.compile(rf"{_BLANK}(\((?:assert ({_SIMPLE})|{_DECLARATION})\))", re.ASCII)
_TOKEN = re.compile(rf"{_BLANK}(({_SIMPLE}(?: {_SIMPLE}){{0,999}}+)|[()]|{_WORD}|.|\Z)", re.ASCII)
_IS_NUMBER = re.compile(_NUMBER, re.ASCII).fullmatch

ZERO, ONE = Decimal(0), Decimal(1)
_IGNORED = ("set-logic", "set-info", "set-option", "get-model", "get-value", "get-info")
_FINAL = ("check-sat", "exit")


class Property(NamedTuple):
    formula: Formula
    sha256: str  # of the unpacked bytes
    networks: tuple["Network", ...] = ()  # none in VNN-LIB 1.0

    @property
    def semantics(self) -> str:
        """The arithmetic that the query asks about: "real", or its element types, such as "float32"."""
        types = {tensor.element_type for network in self.networks for tensor in network.tensors}
        return " and ".join(sorted(types)) or "real"


def read_property(path: Path) -> Property:
    data = read_bytes(path, MAX_BYTES)
    formula, networks = parse_query(decoded(data, path), str(path))
    return Property(formula, sha256(data), networks)


def parse_property(text: str, source: str = "property") -> Formula:
    return parse_query(text, source)[0]


def parse_query(text: str, source: str = "property") -> tuple[Formula, tuple["Network", ...]]:
    """`source` names the text in messages."""
    parser = _Parser(text)
    networks: tuple[Network, ...] = ()
    try:
        with localcontext(exact_context()):
            parser.read_commands()
        del parser.known  # a cycle, which would keep the text in memory
        if parser.declarations is None:
            sizes = [_count(kind, parser.variables, source) for kind in "XY"]
        else:
            networks, sizes = tuple(parser.declarations.networks.values()), [*parser.declarations.sizes.values()]
            if not networks:
                raise Malformed("the query declares no network")
        return flatten(parser.assertions, *sizes), networks
    except (Malformed, DecimalException) as error:
        feeds, returns, both = (text.count(end, 0, parser.blamed) for end in ("\n", "\r", "\r\n"))
        cause = error if isinstance(error, Malformed) else f"a number is out of range: {LIMITS}"
        raise InputError(f"{source}, line {1 + feeds + returns - both}: {cause}") from None


def _count(kind: str, variables: dict[str, Variable], source: str) -> int:
    indices = {index for letter, index in variables.values() if letter == kind}
    count = next(index for index in range(len(indices) + 1) if index not in indices)
    if count == 0 or count < len(indices):
        raise InputError(f"{source}: {kind}_{count} is not declared; variables are numbered from 0, without gaps")
    return count


def _quoted(word: str) -> str:
    return repr(word if len(word) <= 40 else word[:40] + "...")


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0
        self.blamed = 0  # where the thing being read begins
        self.steps = 0
        self.variables: dict[str, Variable] = {}  # by spelling
        self.declarations: Declarations | None = None  # only VNN-LIB 2.0 has them
        self.assertions: list[Condition] = []
        self.known = cache(self.comparison)  # the branches of a large disjunction repeat them
        self.ended_by: str | None = None
        self.number = exact_context().create_decimal

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise Malformed(f"reading it exceeds the limit of {MAX_STEPS:,} steps, each about one token")

    def read_commands(self) -> None:
        while True:
            if self.ended_by is None and (match := _PLAIN_COMMAND.match(self.text, self.position)):
                self.blamed, self.position = match.span(1)
                if name := match[3] or match[4]:
                    self.declare(name)
                else:
                    self.assertions.append(self.comparison(match[2][1:-1]))
            elif (token := self.token()) == "(":
                self.command()
            elif token == ")":
                raise Malformed("unbalanced brackets: this ')' closes nothing")
            elif token:
                raise Malformed(f"expected a command in brackets, found {_quoted(token)}")
            else:
                return

    def token(self) -> str:
        """The next one, or "" at the end of the text."""
        match = next(_TOKEN.finditer(self.text, self.position))
        self.spend()
        self.blamed, self.position = match.span(1)
        return match[1]

    def command(self) -> None:
        start = self.blamed
        name = self.token()
        if name == "assert":
            if self.ended_by:
                raise Malformed(f"an assert after '{self.ended_by}' is ambiguous: it may or may not be meant to count")
            self.assertions.append(self.assertion(start))
        elif name in ("declare-const", "declare-fun"):
            self.declaration(name, self.arguments(start))
        elif name in _IGNORED:
            self.arguments(start)
        elif name in _FINAL:
            if self.arguments(start):
                raise Malformed(f"'{name}' takes no arguments")
            self.ended_by = name
        elif name == "vnnlib-version":
            self.version(self.arguments(start))
        elif name == "declare-network":
            if self.declarations is None or self.assertions:
                raise Malformed("networks are declared after the line (vnnlib-version <2.0>), and before the asserts")
            self.declarations.declare(self.arguments(start))
        elif name:
            raise Malformed(f"the command {_quoted(name)} is not supported")
        else:
            raise self.unclosed(start)

    def version(self, arguments: list[str]) -> None:
        if self.declarations or self.variables or self.assertions:
            raise Malformed("the version must come first, and only once")
        if arguments != ["<2.0>"]:
            raise Malformed(f"the version {_quoted(' '.join(arguments))} is not supported: only <2.0>, or none for 1.0")
        from checker.readers.networks import Declarations

        self.declarations = Declarations()

    def unclosed(self, start: int) -> Malformed:
        self.blamed = start
        return Malformed("unbalanced brackets: this '(' is never closed")

    def arguments(self, start: int) -> list[str]:
        """The tokens up to the command's closing bracket."""
        tokens: list[str] = []
        depth = 1
        while token := self.token():
            if token in ('"', "|"):
                raise Malformed(f"this {token} is never closed")
            if token == "assert":  # or a misplaced bracket would silently drop it
                raise Malformed("an assert inside another command: a ')' is missing before it")
            depth += (token == "(") - (token == ")")
            if depth == 0:
                self.blamed = start
                return tokens
            tokens.append(token)
        raise self.unclosed(start)

    def declaration(self, command: str, arguments: list[str]) -> None:
        match command, arguments:
            case ("declare-const", [name, sort]) | ("declare-fun", [name, "(", ")", sort]):
                if not re.fullmatch(_NAME, name, re.ASCII):
                    raise Malformed(f"variables are named X_0, X_1, ... and Y_0, Y_1, ..., not {_quoted(name)}")
                if sort != "Real":
                    raise Malformed(f"{name} must be declared Real, not {_quoted(sort)}")
                self.declare(name)
            case _:
                raise Malformed("expected (declare-const NAME Real) or (declare-fun NAME () Real)")

    def declare(self, name: str) -> None:
        if self.declarations:
            raise Malformed("VNN-LIB 2.0 declares its variables inside declare-network")
        if name in self.variables:
            raise Malformed(f"{name} is declared twice")
        self.spend()
        self.variables[name] = name[0], int(name[2:])

    def assertion(self, start: int) -> Condition:
        """Evaluates each bracket as it closes, up to the one that closes the assert."""
        operator: str | None = "assert"
        arguments: list[Value] = []
        outer: list[tuple[str | None, list[Value], int]] = []
        for match in _TOKEN.finditer(self.text, self.position):
            token = match[1]
            self.blamed, self.position = match.span(1)
            if match[2]:
                arguments += map(self.known, token[1:-1].split(") ("))
                continue
            self.spend()
            if token == "(":
                if len(outer) >= MAX_DEPTH:
                    raise Malformed(f"brackets are nested more than {MAX_DEPTH} deep")
                outer.append((operator, arguments, start))
                operator, arguments, start = None, [], self.blamed
            elif token == ")":
                self.blamed = start
                if not outer:
                    if len(arguments) != 1:
                        raise Malformed(f"'assert' takes one condition, and is given {len(arguments)}")
                    return conditions("assert", arguments)[0]
                if operator is None and len(arguments) != 1:
                    raise Malformed("a bracket must begin with an operator")
                value = arguments[0] if operator is None else apply(operator, arguments)
                if isinstance(value, Term):
                    self.spend(value.work // 8)
                    value.work %= 8
                operator, arguments, start = outer.pop()
                arguments.append(value)
            elif operator is None and not arguments and token in OPERATORS:
                operator = token
            elif token in ("", "assert"):
                raise self.unclosed(outer[-1][2] if token and outer else start)
            else:
                arguments.append(self.leaf(token, leading=operator is None and not arguments))
        raise self.unclosed(start)

    def comparison(self, spelling: str) -> Condition:
        """Of two words, without its brackets."""
        operator, left, right = spelling.split()
        if (variable := self.find(left)) and variable[0] == "X" and _IS_NUMBER(right):
            self.spend()
            return Bound(operator == "<=", variable[1], self.number(right))
        self.spend(8)
        return conditions(operator, [apply(operator, [self.leaf(left, False), self.leaf(right, False)])])[0]

    def find(self, word: str) -> Variable | None:
        if word not in self.variables and self.declarations and (entry := self.declarations.variable(word)):
            self.variables[word] = entry
        return self.variables.get(word)

    def leaf(self, word: str, leading: bool) -> Value:
        if variable := self.find(word):
            return Term({variable: ONE}, ZERO)
        if word.startswith(("X_", "Y_")):
            raise Malformed(f"{_quoted(word)} is not declared")
        if _IS_NUMBER(word):
            return Term({}, self.number(word))
        if word in ("true", "false"):
            return truth(word == "true")
        if word in OPERATORS:
            raise Malformed(f"'{word}' must come first in its bracket")
        if leading:
            raise Malformed(f"the operator {_quoted(word)} is not supported")
        raise Malformed(f"{_quoted(word)} is neither a number nor a declared variable")
