"""The check-proof command."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, NoReturn

from checker.command import Parser, answer, counted, importing, launch, positive, printable
from checker.errors import Exit, Rejected
from checker.limits import MEMORY

if TYPE_CHECKING:
    from checker.report import Report

EXIT_CODES = """\
exit codes:
  0  proved
  1  violated: the certificate holds a counterexample, and it is confirmed
  2  bad input or usage
  3  the certificate is rejected, or its counterexample is not confirmed
  4  internal error
  5  the property holds only because its input region is empty
"""


def main() -> NoReturn:
    launch("check-proof", run)


def run(arguments: list[str]) -> int:
    parser = Parser(
        prog="check-proof",
        description="Check a certificate against its model and property, in exact arithmetic.",
        epilog=EXIT_CODES,
    )
    parser.add_argument("certificate", nargs="?", metavar="CERT.json", help="the certificate, plain or gzipped")
    parser.add_argument("--self-test", action="store_true", help="test this installation; exits with 0, or else 4")
    parser.add_argument("--model", metavar="M", help="the ONNX model (default: the one that the certificate names)")
    parser.add_networks("in place of --model: the model of a network of a VNN-LIB 2.0 query; once for each")
    parser.add_outputs("as given to verify (default: the certificate's; with --model or --network, the model's own)")
    parser.add_argument("--property", metavar="P", help="the VNN-LIB property (default: likewise)")
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), default="cpu", help="where to add up the sums (default: cpu)"
    )
    parser.add_threads()
    parser.add_argument(
        "--memory",
        type=positive,
        default=MEMORY,
        metavar="MB",
        help="reject what would take more (default: %(default)s)",
    )
    parser.add_argument("--timeout", type=positive, metavar="S", help="reject what takes longer (default: no limit)")
    parser.add_json()
    args = parser.parse_args(arguments)
    if args.self_test:
        if (args.certificate, args.model, args.network, args.property, args.output) != (None,) * 5:
            parser.error("--self-test brings its own files")
        return self_test(args.device, args.threads, args.json)
    if args.certificate is None:
        parser.error("give a certificate, CERT.json, or --self-test")
    if "" in (args.model, args.property):  # an unset shell variable must not leave the choice to the certificate
        parser.error("--model and --property need a path that is not empty")
    if args.model and args.network:
        parser.error("give either --model or --network")

    with importing():
        from checker.check import check_proof

    report = check_proof(
        args.certificate,
        model=args.model or args.network,
        property=args.property,
        output=args.output,
        threads=args.threads,
        device=args.device,
        memory=args.memory,
        timeout=args.timeout,
    )
    answer(as_json(report) if args.json else as_text(report))
    return report.exit_code()


def self_test(device: str, threads: int | None, in_json: bool) -> int:
    from checker.selftest import trials

    done = [*trials(device, threads)]
    failed = [trial for trial in done if trial.found != trial.expected]
    if in_json:
        answer(json.dumps({"passed": not failed, "device": device, "trials": [trial._asdict() for trial in done]}))
    else:
        for name, expected, found in done:
            answer(f"ok      {name}: {found}" if found == expected else f"FAILED  {name}: {found}, not {expected}")
        verdict = f"failed: {len(failed)} of" if failed else "passed: all"
        answer(f"self-test {verdict} {len(done)} trials, on {device}")
    return Exit.INTERNAL_ERROR if failed else 0


def as_json(report: Report) -> str:
    return json.dumps({**vars(report), "models": [*map(vars, report.models)]}, default=str)


def as_text(report: Report) -> str:
    lines = [f"{report.outcome}: {finding(report)}"]
    models = [("model", f"{m.network}={m.path}" if m.network else m.path, m.sha256) for m in report.models]
    for label, path, digest in [*models, ("property", report.property, report.property_sha256)]:
        if path is not None:
            lines.append(f"{label:<11} {path}")
        if digest is not None:
            lines.append(f"  sha256    {digest}")
    if report.outputs:
        lines.append("outputs     " + ", ".join(map(repr, report.outputs)))
    if report.semantics == "float32" and report.property_sha256 is not None:
        from checker.statement.stated import scope

        lines += [f"{label:<11} {text}" for label, text in scope(report.errors)]
    if report.arithmetic:
        meanings = {"limbs": "limbs (integers, rounded outward)", "rationals": "rationals (unbounded, never rounded)"}
        lines.append("arithmetic  exact: " + " and ".join(meanings.get(name, name) for name in report.arithmetic))
    if report.nodes:
        size = f"{counted(report.nodes, 'node')}, {counted(report.leaves, 'leaf', 'leaves')}"
        lines.append(f"checked     {size}, in {report.seconds:.2f} s")
    return "\n".join(map(printable, lines))  # a reason or a path can quote the certificate


def finding(report: Report) -> str:
    """What a report means, in one sentence."""
    from checker.report import Outcome

    match report.outcome:
        case Outcome.PROVED if report.semantics == "float32":
            return "in float32 and over the reals, no input in the property's region makes the model violate it"
        case Outcome.PROVED:
            return "over the reals, no input in the property's region makes the model violate it"
        case Outcome.VIOLATED:
            return "over the reals, the certificate's input is in the property's region and makes the model violate it"
        case Outcome.EMPTY_REGION:
            return "no input meets the property's conditions on inputs, so nothing is shown about the model"
        case Outcome.UNCONFIRMED:
            return f"the counterexample is not confirmed: {report.reason}"
        case Outcome.REJECTED:
            return str(Rejected(str(report.rule), str(report.reason), report.node))
