"""The search for counterexamples and certificates, and the public API. Nothing in this package is trusted.

Each name is imported when it is first used, so that a command pays only for what it runs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from checker.check import check_proof as check_proof
    from checker.errors import Exit as Exit
    from checker.errors import InputError as InputError
    from checker.report import Outcome as Outcome
    from checker.report import Report as Report
    from verifier.api import verify as verify
    from verifier.batch import BatchResult as BatchResult
    from verifier.batch import run_batch as run_batch
    from verifier.gate import CheckResult as CheckResult
    from verifier.gate import GateResult as GateResult
    from verifier.gate import Status as Status
    from verifier.gate import run_gate as run_gate
    from verifier.options import Options as Options
    from verifier.result import Progress as Progress
    from verifier.result import Result as Result
    from verifier.result import Statistics as Statistics
    from verifier.result import Verdict as Verdict
    from verifier.result import Witness as Witness
    from verifier.results_file import Row as Row

_EXPORTS = {
    "checker.check": ("check_proof",),
    "checker.errors": ("Exit", "InputError"),
    "checker.report": ("Outcome", "Report"),
    "verifier.api": ("verify",),
    "verifier.batch": ("BatchResult", "run_batch"),
    "verifier.gate": ("CheckResult", "GateResult", "Status", "run_gate"),
    "verifier.options": ("Options",),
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
