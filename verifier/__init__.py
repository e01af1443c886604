"""The search for counterexamples and certificates, and the public API. Nothing in this package is trusted.

Each name is imported when it is first used, so that a command pays only for what it runs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from checker.check import check_proof as check_proof
    from checker.errors import Exit as Exit
    from checker.errors import InputError as InputError
    from checker.report import ModelRead as ModelRead
    from checker.report import Outcome as Outcome
    from checker.report import Report as Report
    from verifier.api import verify as verify
    from verifier.batch import BatchResult as BatchResult
    from verifier.batch import run_batch as run_batch
    from verifier.explain.page import explain_proof as explain_proof
    from verifier.gate import CheckResult as CheckResult
    from verifier.gate import GateResult as GateResult
    from verifier.gate import Status as Status
    from verifier.gate import run_gate as run_gate
    from verifier.inspection import Inspection as Inspection
    from verifier.inspection import inspect_model as inspect_model
    from verifier.optimum.bounds import BoundsResult as BoundsResult
    from verifier.optimum.bounds import find_bounds as find_bounds
    from verifier.optimum.radius import RadiusResult as RadiusResult
    from verifier.optimum.radius import find_radius as find_radius
    from verifier.options import Options as Options
    from verifier.requirements.conditions import all_of as all_of
    from verifier.requirements.conditions import any_of as any_of
    from verifier.requirements.forms import equivalence as equivalence
    from verifier.requirements.forms import monotonicity as monotonicity
    from verifier.requirements.forms import robustness as robustness
    from verifier.requirements.requirement import Requirement as Requirement
    from verifier.result import Progress as Progress
    from verifier.result import Result as Result
    from verifier.result import Statistics as Statistics
    from verifier.result import Verdict as Verdict
    from verifier.result import Witness as Witness
    from verifier.results_file import Row as Row

_EXPORTS = {
    "checker.check": ("check_proof",),
    "checker.errors": ("Exit", "InputError"),
    "checker.report": ("ModelRead", "Outcome", "Report"),
    "verifier.api": ("verify",),
    "verifier.batch": ("BatchResult", "run_batch"),
    "verifier.explain.page": ("explain_proof",),
    "verifier.gate": ("CheckResult", "GateResult", "Status", "run_gate"),
    "verifier.inspection": ("Inspection", "inspect_model"),
    "verifier.options": ("Options",),
    "verifier.optimum.bounds": ("BoundsResult", "find_bounds"),
    "verifier.optimum.radius": ("RadiusResult", "find_radius"),
    "verifier.requirements.conditions": ("all_of", "any_of"),
    "verifier.requirements.forms": ("equivalence", "monotonicity", "robustness"),
    "verifier.requirements.requirement": ("Requirement",),
    "verifier.result": ("Progress", "Result", "Statistics", "Verdict", "Witness"),
    "verifier.results_file": ("Row",),
}

if not TYPE_CHECKING:  # so that a type checker still reports a misspelt name
    __all__ = [name for names in _EXPORTS.values() for name in names]

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
