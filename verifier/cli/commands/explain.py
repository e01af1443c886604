"""The nnproof explain command."""

from argparse import Namespace
from pathlib import Path

from checker.cli import EXIT_CODES, finding
from checker.command import Parser, answer, importing
from checker.errors import InputError
from verifier.cli.flags import file_to_write

HELP = "check a certificate, and show it as one HTML page"

DESCRIPTION = """\
Check a certificate as check-proof does, and write a page that needs no network: the claim in
words, the outcome, what is trusted, and the proof's shape or the counterexample. A small proof
is shown whole. The page is also written if the certificate is rejected.
"""

EPILOG = EXIT_CODES


def add_arguments(parser: Parser) -> None:
    parser.add_argument("certificate", metavar="CERT.json", help="the certificate, plain or gzipped")
    parser.add_argument("--page", type=file_to_write, metavar="PATH", help="where to write (default: CERT.html)")
    parser.add_argument("--model", metavar="M", help="the ONNX model (default: the one that the certificate names)")
    parser.add_networks("in place of --model: the model of one network of the property; once for each")
    parser.add_outputs("as for check-proof")
    parser.add_argument("--property", metavar="P", help="the property (default: the one that the certificate names)")
    parser.add_threads()


def run(args: Namespace) -> int:
    if "" in (args.model, args.property) or (args.model and args.network):
        raise InputError("--model and --property need a path that is not empty, and --network replaces --model")
    with importing():
        from verifier.explain.page import explain_proof

    page = args.page or Path(args.certificate.removesuffix(".gz").removesuffix(".json") + ".html")
    report = explain_proof(
        args.certificate,
        page,
        model=args.model or args.network,
        property=args.property,
        output=args.output,
        threads=args.threads,
    )
    answer(f"{report.outcome}: {finding(report)}\npage: {page}")
    return report.exit_code()
