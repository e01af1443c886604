"""Runs nnproof as a user would, and then check-proof on its certificate.

The verifier is not imported: on Linux, a child's peak memory is never reported below its parent's.
"""

import json
from pathlib import Path
from typing import Any

from benchmarks.process import run_limited
from benchmarks.results import DECIDED, Row
from benchmarks.tool import Job, complaint
from checker.errors import Exit

# The check is part of `verify`, so it fits the limit. This much more only guards against a hang.
RECHECK_ALLOWANCE = 60


def run_nnproof(scripts: Path, recheck: bool, float32: bool, job: Job) -> Row:
    certificate = job.scratch / "cert.json"
    limit = job.instance.limit
    options = ["--emit-proof", str(certificate), "--timeout", f"{limit:g}", "--json"]
    options += ["--solver", "highs", *["--float32"] * float32]  # Gurobi's free licence forbids publishing its times
    finished = run_limited([scripts / "verify", job.model, job.property, *options], limit, job.scratch, {})
    try:
        report = json.loads(finished.stdout)
        verdict, statistics = report["verdict"], report["statistics"]
    except (ValueError, KeyError):
        return job.row(finished, None)
    row = job.row(finished, verdict)
    row.search_seconds = round(statistics["search_seconds"], 3)
    row.check_seconds = round(statistics["check_seconds"], 3)
    row.nodes, row.certificate_bytes = statistics["nodes"], statistics["certificate_bytes"]
    row.note = " ".join((report["reason"] or "").split())
    if recheck and row.verdict in DECIDED:
        finished = run_limited([scripts / "check-proof", certificate], 2 * limit + RECHECK_ALLOWANCE, job.scratch, {})
        row.recheck_seconds, row.recheck_exit = round(finished.seconds, 3), finished.exit_code
        code, outcome = _expected_recheck(report)
        row.recheck = outcome if finished.exit_code == code else "failed"
        if row.recheck == "failed":
            row.note = complaint(finished)
    return row


def _expected_recheck(report: dict[str, Any]) -> tuple[Exit, str]:
    if report["verdict"] == "unsat":
        return (Exit.EMPTY_REGION if report["empty_region"] else Exit.PROVED), "accepted"
    return (Exit.VIOLATED, "accepted") if report["witness"]["exact"] else (Exit.UNDECIDED, "unconfirmed")
