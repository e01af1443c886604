"""The gate: every check of a manifest is proved, by its stored certificate or by a new one, or the gate fails."""

from verifier.gate.results import CheckResult, GateResult, Status
from verifier.gate.run import run_gate

__all__ = ["CheckResult", "GateResult", "Status", "run_gate"]
