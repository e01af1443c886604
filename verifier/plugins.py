"""Finds the decision heuristic, the restart policy and the attack that a user has pinned."""

import pkgutil
import runpy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from checker.errors import InputError
from verifier.attack.pinned import ATTACKS, Guesser
from verifier.options import Options
from verifier.search.heuristics import HEURISTICS, Heuristic
from verifier.search.restarts import POLICIES, Policy


@dataclass(frozen=True)
class Plugins:
    decision: Heuristic | None
    restart: Policy | None
    attack: Guesser | None

    @staticmethod
    def of(options: Options) -> "Plugins":
        return Plugins(
            load("decision heuristic", options.decision, HEURISTICS),
            load("restart policy", options.restart, POLICIES),
            load("attack", options.attack, ATTACKS),
        )


def load(what: str, name: str | None, built_in: Mapping[str, Callable[..., Any] | None]) -> Any:
    if name is None or name in built_in:
        return name and built_in[name]
    place, _, attribute = name.rpartition(":")
    if not place or not attribute:
        raise InputError(f"there is no {what} {name!r}; give {', '.join(built_in)}, module:object or file.py:object")
    try:
        if place.endswith(".py"):
            found = attrgetter(attribute)(SimpleNamespace(**runpy.run_path(place)))
        else:
            found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot load the {what} {name!r}: {error}") from error
    if not callable(found):
        raise InputError(f"the {what} {name!r} is not a function")
    return found
